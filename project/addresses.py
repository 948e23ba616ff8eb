"""`a2l`: the A2L with the addresses of the user's own image."""

from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from crankwise.codegen.emit import descriptions
from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.codegen.program import Program
from crankwise.project.campaign import Campaign
from crankwise.project.outputs import Outputs
from crankwise.project.results import LinkedA2l
from crankwise.project.staleness import current_program

MODEL_ID_BYTES = 4  # the calibration starts with it


def a2l(campaign: Campaign, image: Path, result_symbol: str | None) -> LinkedA2l:
    outputs = Outputs(campaign)
    program = current_program(campaign)
    with image.open("rb") as file:
        try:
            linked, model_id = _read_image(ELFFile(file), image, program, result_symbol)
        except ELFError as error:
            raise InputError(
                f"{image} cannot be read as ELF: {error}. Give the linker's output."
            ) from None
    if model_id != program.identifier:
        raise InputError(f"{image} holds another model than {outputs.model}. Link it again.")

    path = outputs.linked_a2l(program.name)
    write_files({path: descriptions.a2l(program, linked)})
    return LinkedA2l(a2l=path, addresses=dict(linked.addresses))


def _read_image(
    elf: ELFFile, image: Path, program: Program, result_symbol: str | None
) -> tuple[descriptions.Linked, int]:
    """Where the calibration and the result lie, and the id of the model that is linked in."""
    symbols: Any = elf.get_section_by_name(".symtab")
    if not symbols or elf["e_type"] == "ET_REL":
        raise InputError(
            f"{image} has no addresses. Give a linked image that has not been stripped."
        )

    def only_symbol(name: str, remedy: str) -> Any:
        matches = symbols.get_symbol_by_name(name) or []
        if len(matches) != 1:
            raise InputError(
                f"{image} has {len(matches)} symbols called {name}, and needs one. {remedy}."
            )
        return matches[0]

    calibration = only_symbol(f"{program.name}_calibration", "Link the firmware into it")
    result = only_symbol(
        result_symbol or f"{program.name}_last_result",
        f"Name your static {program.name}_result with --result",
    )
    addresses = {symbol.name: symbol["st_value"] for symbol in (calibration, result)}

    section = elf.get_section(calibration["st_shndx"])
    start = calibration["st_value"] - section["sh_addr"]
    id_bytes = section.data()[start : start + MODEL_ID_BYTES]
    model_id = int.from_bytes(id_bytes, "little" if elf.little_endian else "big")
    return descriptions.Linked(result.name, addresses, not elf.little_endian), model_id
