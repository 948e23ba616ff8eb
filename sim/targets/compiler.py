"""Builds a firmware folder and its harness with the C compiler from the `ziglang` package."""

import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.resources import as_file, files
from pathlib import Path

import jinja2

from crankwise.codegen.errors import InputError
from crankwise.codegen.program import Program
from crankwise.sim.targets.cpus import Cpu

COMMON_FLAGS = (
    "-std=c99",
    "-O2",
    "-g0",
    "-ffreestanding",
    "-fno-sanitize=undefined",
    "-fno-stack-protector",
)
IMAGE_FLAGS = (
    "-fomit-frame-pointer",
    "-fno-unwind-tables",
    "-fno-pic",
    "-fno-jump-tables",  # the bound on time follows only direct branches
    "-ffunction-sections",
    "-fdata-sections",
    "-Wl,--gc-sections",
    "-g",
)


class FirmwareFault(Exception):
    """The firmware does not compile, or it crashes or hangs."""


def _run(command: Sequence[str | Path], folder: Path | None = None) -> str:
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", cwd=folder
    )
    if done.returncode:
        raise FirmwareFault("it does not compile:\n" + "\n".join(done.stderr.splitlines()[:12]))
    return done.stdout


def own_compiler(text: str, cpu: Cpu) -> tuple[list[str], bool]:
    """A user's gcc or clang with its options, and whether it builds for the target's CPU and not for this machine."""
    program, *options = (
        [text] if shutil.which(text) else shlex.split(text, posix=sys.platform != "win32") or [""]
    )
    if not (found := shutil.which(program)):
        raise InputError(
            f"--cc: there is no program {program!r}. Give its path, or put it on the PATH."
        )
    command, advice = (
        [str(Path(found).absolute()), *options],
        "Build the runner in firmware/vectors with it instead.",
    )
    try:
        machine = _run([*command, "-dumpmachine"]).strip()
    except FirmwareFault:
        raise InputError(f"--cc: {text} does not take gcc's options. {advice}") from None
    family = machine.partition("-")[0].lower()
    if {"amd64": "x86_64", "arm64": "aarch64"}.get(
        own := platform.machine().lower(), own
    ) == family or own == family:
        return [command[0], "-O2", *options], False
    if family[:3].replace("thu", "arm") != cpu.triple[:3].replace("thu", "arm"):
        raise InputError(
            f"--cc builds for {machine}, which is neither this machine nor {cpu.name}. {advice}"
        )
    chosen = any(option.startswith(("-mcpu", "-march")) for option in options)
    return [command[0], "-O2", *[f"-mcpu={cpu.name}"] * (not chosen), *options], True


def compile_c(
    arguments: Sequence[str | Path], output: Path, cc: Sequence[str] | None = None
) -> Path:
    command = (
        [cc[0], "-std=c99", *cc[1:]]
        if cc
        else [sys.executable, "-m", "ziglang", "cc", *COMMON_FLAGS]
    )
    _run([*command, *arguments, "-o", output], output.parent)
    return output


def compile_image(
    cpu: Cpu, arguments: Sequence[str | Path], output: Path, cc: Sequence[str] | None = None
) -> Path:
    with as_file(files(__package__) / "image.ld") as script:
        target = (
            ["-ffreestanding", "-nostdlib"] if cc else ["-target", cpu.triple, f"-mcpu={cpu.mcpu}"]
        )
        flags = [*target, "-DHARNESS_EMULATED", "-T", str(script), *IMAGE_FLAGS]
        return compile_c([*flags, *arguments, *["-lgcc"] * bool(cc)], output, cc)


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
