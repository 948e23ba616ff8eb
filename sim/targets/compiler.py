"""Builds a firmware folder and its harness with the C compiler from the `ziglang` package."""

import subprocess
import sys
from collections.abc import Sequence
from importlib.resources import as_file, files
from pathlib import Path

import jinja2

from crankwise.codegen.errors import InputError
from crankwise.codegen.program import Program
from crankwise.sim.targets.cpus import Cpu

COMMON_FLAGS = ("-std=c99", "-O2", "-g0", "-ffreestanding", "-fno-sanitize=undefined", "-fno-stack-protector")
IMAGE_FLAGS = (
    "-fomit-frame-pointer",
    "-fno-unwind-tables",
    "-fno-pic",
    "-ffunction-sections",
    "-fdata-sections",
    "-Wl,--gc-sections",
    "-g",
)


class FirmwareFault(Exception):
    """The firmware does not compile, or it crashes or hangs."""


def compile_c(arguments: Sequence[str | Path], output: Path) -> Path:
    command = [sys.executable, "-m", "ziglang", "cc", *COMMON_FLAGS, *map(str, arguments), "-o", str(output)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=output.parent)
    if done.returncode:
        raise FirmwareFault("it does not compile:\n" + "\n".join(done.stderr.splitlines()[:12]))
    return output


def compile_image(cpu: Cpu, arguments: Sequence[str | Path], output: Path) -> Path:
    with as_file(files(__package__) / "image.ld") as script:
        target = ["-target", cpu.triple, f"-mcpu={cpu.mcpu}", "-DHARNESS_EMULATED", "-T", str(script)]
        return compile_c([*target, *IMAGE_FLAGS, *arguments], output)


def stage_sizes(program: Program) -> list[int]:
    bounds = program.prove().bounds
    return [len(bounds[stage.name]) for stage in program.stages]


def harnessed(program: Program, firmware: Path, scratch: Path, traced: bool, plain: bool) -> list[str | Path]:
    """Compiler arguments for the firmware as it is on disk, with a harness that is written to `scratch`."""
    source = firmware.resolve() / f"{program.name}.c"
    if not source.is_file():
        raise InputError(f"{source} is missing. Generate the firmware first.")
    upper = program.name.upper()
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), trim_blocks=True, lstrip_blocks=True)
    harness = templates.get_template("harness.c.j2").render(
        program=program, name=program.name, NAME=upper, sizes=stage_sizes(program)
    )
    (scratch / "harness.c").write_text(harness)
    arguments: list[str | Path] = ["-iquote", source.parent, source, scratch / "harness.c"]
    if traced:
        (scratch / "harness-probe.h").write_text(
            "#include <stdint.h>\n"
            "void harness__probe(uint32_t stage, const void *values, uint32_t count, uint32_t bytes);\n"
            f"#define {upper}_PROBE(stage, values, count) harness__probe(stage, values, count, sizeof *(values))\n"
        )
        arguments += ["-include", scratch / "harness-probe.h"]
    return [*arguments, f"-D{upper}_PLAIN"] if plain else arguments
