"""The C harness through which the host and the emulator call the firmware."""

from pathlib import Path

import jinja2

from crankwise.codegen.errors import InputError
from crankwise.codegen.program import Program


def reported_words(program: Program) -> int:
    return 1 + len(program.outputs) + len(program.features) * program.reports_features


def stage_sizes(program: Program) -> list[int]:
    bounds = program.prove().bounds
    return [len(bounds[stage.name]) for stage in program.stages]


def harnessed(
    program: Program, firmware: Path, scratch: Path, traced: bool, plain: bool
) -> list[str | Path]:
    """Compiler arguments for the firmware as it is on disk, with a harness that is written to `scratch`."""
    source = firmware.resolve() / f"{program.name}.c"
    if not source.is_file():
        raise InputError(f"{source} is missing. Generate the firmware first.")
    upper = program.name.upper()
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), trim_blocks=True, lstrip_blocks=True
    )
    harness = templates.get_template("harness.c.j2").render(
        program=program,
        name=program.name,
        NAME=upper,
        sizes=stage_sizes(program),
        traced=traced,
        timed=program.signal and program.signal.timed,
        reported=reported_words(program),
    )
    (scratch / "harness.c").write_text(harness)
    arguments: list[str | Path] = ["-iquote", source.parent, source, scratch / "harness.c"]
    if traced:
        (scratch / "harness-probe.h").write_text(
            "#include <stdint.h>\n"
            "void harness__probe(uint32_t stage, const void *values, uint32_t count, uint32_t bytes);\n"
            f"#define {upper}_PROBE(stage, values, count) harness__probe(stage, values, count, sizeof *(values))\n"
        )
        arguments += [
            "-include",
            scratch / "harness-probe.h",
            source.with_stem(f"{program.name}_self_test"),
        ]
    return [*arguments, f"-D{upper}_PLAIN"] if plain else arguments
