"""Assembles the firmware folder: the header, the source, the tables and their kernels."""

import re
from pathlib import Path
from typing import Any

from crankwise.codegen import c_text
from crankwise.codegen.emit import can, descriptions, vectors
from crankwise.codegen.emit.known_answer import known_answer
from crankwise.codegen.emit.memory import copied_parameters
from crankwise.codegen.emit.rendering import kernel_file, render
from crankwise.codegen.emit.source import Source
from crankwise.codegen.files import write_files
from crankwise.codegen.ir.layout import HISTORY
from crankwise.codegen.ir.names import numbered_names
from crankwise.codegen.ir.program import ProgramData
from crankwise.codegen.ir.record import Quantity
from crankwise.codegen.ir.signal import AcquisitionCode
from crankwise.codegen.ir.stage_code import Constants
from crankwise.codegen.ir.status import Status
from crankwise.codegen.stages.debounce import Debounce
from crankwise.firmware_c import kernel_sources

ENTRY_BYTES = 600  # the public functions and the compiler's helpers
GUIDE = "{}_guide.md"
CMAKE = "CMakeLists.txt"


def estimated_flash_bytes(program: ProgramData) -> int:
    """The tables, exactly, and a generous allowance for code. `bench` measures the real size."""
    code_bytes = sum(stage.code_bytes for stage in program.stages)
    return ENTRY_BYTES + code_bytes + Source(program).constants.table_bytes


def memory_by_stage(program: ProgramData) -> tuple[dict[str, int], dict[str, int]]:
    """The bytes of each stage's tables, and of its part of the state, which stages may share."""
    source = Source(program)
    return source.table_bytes, {stage.name: source.state_bytes(stage) for stage in program.stages}


def _acquisition_code(program: ProgramData, constants: Constants) -> AcquisitionCode:
    if program.signal:
        return program.signal.acquisition.emit(constants)
    return AcquisitionCode(guide="guide_features.md.j2")


def _debounce_stage(program: ProgramData) -> Debounce | None:
    return next((stage for stage in program.monitors if isinstance(stage, Debounce)), None)


def _shared_scale(program: ProgramData) -> Quantity | None:
    """The first input, if the caller's inputs differ only in their number, as a waveform's do."""
    if program.signal:
        return None
    first = program.features[0]
    names = numbered_names(len(program.features))
    alike = [first.model_copy(update={"name": name}) for name in names]
    return first if list(program.features) == alike else None


def firmware_files(program: ProgramData) -> dict[str, str]:
    """The text of every C file in the firmware folder. The overflow proof runs first."""
    source = Source(program)
    acquisition = _acquisition_code(program, source.constants)
    context = {
        **acquisition.context,
        "acquisition": acquisition,
        "source": source,
        "slots": source.layout.slots,
        "history_words": source.layout.length_of(HISTORY),
        "copied_parameters": copied_parameters(program),
        "class_names": c_text.constant_names(program.classes),
        "debounce": _debounce_stage(program),
        "frames": can.frames(program),
        "shared_scale": _shared_scale(program),
    }
    name = program.name
    files = {
        f"{name}.h": render("header.h", program, **context),
        f"{name}.c": render("source.c", program, **context),
        f"{name}_tables.h": render("tables.h", program, **context),
        f"{name}_can.c": render("can.c", program, **context),
        f"{name}_self_test.c": render(
            "self_test.c", program, known=known_answer(program), **context
        ),
    }
    kernels = kernel_sources([*source.constants.kernels, *acquisition.kernels])
    for kernel, text in sorted(kernels.items()):
        files[f"{name}_{kernel}.h"] = kernel_file(text, name)
    return files


def possible_statuses(program: ProgramData) -> list[Status]:
    """Those that this program's calls can give."""
    statuses = {Status.OK, Status.NOT_INITIALISED, Status.BAD_CALIBRATION, Status.SELF_TEST_FAILED}
    if program.signal:
        statuses.update(program.signal.acquisition.statuses)
    if program.checks:
        statuses.update(program.checks[-1].statuses)
    if program.cylinders > 1:
        statuses.add(Status.NO_SUCH_CYLINDER)
    if program.unmodelled:
        statuses.add(Status.NO_MODEL)
    return sorted(statuses)


def guide(program: ProgramData, costs: dict[str, Any] | None = None) -> str:
    """The text of `<name>_guide.md`. `costs` has the `timing` and `memory` that were measured."""
    acquisition = _acquisition_code(program, Constants())
    return render(
        "guide.md",
        program,
        **acquisition.context,
        acquisition=acquisition,
        costs=costs,
        debounce=_debounce_stage(program),
        frames=can.frames(program),
        possible_statuses=possible_statuses(program),
    )


def generated_for(path: Path) -> str | None:
    """The name of the model that crankwise generated this file for, if it did."""
    if not path.is_file():
        return None
    with path.open(encoding="ascii", errors="replace") as file:
        banner = re.search(r"Generated by crankwise for the model (\w+)\.", file.readline(200))
    return banner[1] if banner else None


def save_firmware(program: ProgramData, folder: Path, alone: bool = False) -> Path:
    """Write the files, and delete those that this model (with `alone`, any model) no longer has."""
    name = program.name

    def is_replaceable(owner: str | None) -> bool:
        return owner is not None and (alone or owner == name)

    texts = firmware_files(program)
    texts[GUIDE.format(name)] = guide(program)
    texts[f"{name}.a2l"] = descriptions.a2l(program)
    texts[f"{name}.dbc"] = can.dbc(program)
    # The folder may be a project's own, or another model's too.
    if not (folder / CMAKE).exists() or is_replaceable(generated_for(folder / CMAKE)):
        texts[CMAKE] = render(CMAKE, program)
    files = {folder / file: text for file, text in texts.items()}
    runner = vectors.runner_path(program, folder)
    # Vectors that `verify` made from recordings are better than these, so they stay.
    if not vectors.has_vectors(program, folder):
        files[runner] = vectors.runner_source(program, vectors.made_up_records(program), 0)
    write_files(files)
    for path in {*folder.iterdir(), *folder.glob("vectors/*")} - {*files, runner}:
        owner = generated_for(path)
        if is_replaceable(owner) and path.name.startswith(str(owner)):
            path.unlink()
    return folder
