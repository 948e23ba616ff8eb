"""The C harness through which the host and the emulator call the firmware."""

from pathlib import Path

import jinja2

from crankwise.codegen.acquisition.timed import timed_of
from crankwise.codegen.errors import InputError
from crankwise.codegen.program import Program

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), trim_blocks=True, lstrip_blocks=True
)
_PROBE = """#include <stdint.h>
void harness__probe(uint32_t stage, const void *values, uint32_t count, uint32_t bytes);
#define {NAME}_PROBE(stage, values, count) harness__probe(stage, values, count, sizeof *(values))
"""


def reported_words(program: Program) -> int:
    """The status, the result's fields, and its features if it has them."""
    features = len(program.features) if program.reports_features else 0
    return 1 + len(program.outputs) + features


def stage_sizes(program: Program) -> list[int]:
    bounds = program.prove().bounds
    return [len(bounds[stage.name]) for stage in program.stages]


def harnessed(
    program: Program, firmware: Path, scratch: Path, traced: bool, plain: bool
) -> list[str | Path]:
    """Compiler arguments for the firmware as it is on disk, with a harness written to `scratch`.

    A `traced` build records every stage's output, and a `plain` one has no tuned kernels.
    """
    source = firmware.resolve() / f"{program.name}.c"
    if not source.is_file():
        raise InputError(f"{source} is missing. Generate the firmware first.")
    upper_name = program.name.upper()
    harness = _TEMPLATES.get_template("harness.c.j2").render(
        program=program,
        name=program.name,
        NAME=upper_name,
        sizes=stage_sizes(program),
        traced=traced,
        timed=timed_of(program.signal),
        reported=reported_words(program),
    )
    (scratch / "harness.c").write_text(harness)
    arguments: list[str | Path] = ["-iquote", source.parent, source, scratch / "harness.c"]
    if traced:
        probe = scratch / "harness-probe.h"
        probe.write_text(_PROBE.format(NAME=upper_name))
        arguments += ["-include", probe, source.with_stem(f"{program.name}_self_test")]
    if plain:
        arguments.append(f"-D{upper_name}_PLAIN")
    return arguments
