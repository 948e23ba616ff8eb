"""`a2l`: the A2L with the addresses of the user's own image."""

from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from crankwise.cli.terminal import Document
from crankwise.codegen.emit import descriptions
from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.project.outputs import Outputs
from crankwise.trainer.config import Config


def a2l(config: Config, image: Path, result: str | None) -> Document:
    program = Outputs(config).current_program(recordings_needed=False)
    calibration, result = f"{program.name}_calibration", result or f"{program.name}_last_result"
    advice = {
        calibration: "Link the firmware into it",
        result: f"Name your static {program.name}_result with --result",
    }
    with image.open("rb") as file:
        try:
            elf = ELFFile(file)
            table: Any = elf.get_section_by_name(".symtab")
            if not table or elf["e_type"] == "ET_REL":
                raise InputError(
                    f"{image} has no addresses. Give a linked image that has not been stripped."
                )
            addresses = {}
            for name, remedy in advice.items():
                if len(symbols := table.get_symbol_by_name(name) or []) != 1:
                    raise InputError(
                        f"{image} has {len(symbols)} symbols called {name}, and needs one. {remedy}."
                    )
                addresses[name] = symbols[0]["st_value"]
            section = elf.get_section(table.get_symbol_by_name(calibration)[0]["st_shndx"])
            word = section.data()[addresses[calibration] - section["sh_addr"] :][:4]
        except ELFError as error:
            raise InputError(
                f"{image} cannot be read as ELF: {error}. Give the linker's output."
            ) from None
    if int.from_bytes(word, "little" if elf.little_endian else "big") != program.identifier:
        raise InputError(
            f"{image} holds another model than {config.build / 'model.json'}. Link it again."
        )
    text = descriptions.a2l(program, descriptions.Linked(result, addresses, not elf.little_endian))
    write_files({(path := config.build / f"{program.name}.a2l"): text})
    return {"a2l": str(path), "addresses": addresses}
