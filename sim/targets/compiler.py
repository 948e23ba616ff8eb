"""Runs a C compiler: the one in the `ziglang` package, or the user's own gcc or clang."""

import hashlib
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.resources import as_file, files
from pathlib import Path
from typing import NamedTuple

from crankwise.codegen.errors import InputError
from crankwise.sim.targets.cpus import Cpu

# Called directly, since starting Python for `-m ziglang` takes a sixth of a small build's time.
ZIG = str(files("ziglang") / "zig")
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
SHOWN_ERROR_LINES = 12
# What Windows and macOS call the machines that gcc knows by other names.
GCC_MACHINE_NAMES = {"amd64": "x86_64", "arm64": "aarch64"}
USE_THE_VECTORS = "Build the runner in firmware/vectors with it instead."
REMEMBERED_BUILDS = 64

_recent_builds: dict[bytes, bytes] = {}


class FirmwareFault(Exception):
    """The firmware does not compile, or it crashes or hangs."""


class UsersCompiler(NamedTuple):
    command: list[str]
    is_cross: bool
    """It builds for the target's CPU, and not for this machine."""


def _run(command: Sequence[str | Path], folder: Path | None = None) -> str:
    words = [str(word) for word in command]
    process = subprocess.run(words, capture_output=True, text=True, errors="replace", cwd=folder)
    if process.returncode:
        first_errors = process.stderr.splitlines()[:SHOWN_ERROR_LINES]
        raise FirmwareFault("it does not compile:\n" + "\n".join(first_errors))
    return process.stdout


def _split_command(text: str) -> list[str]:
    """The program and its options. A path with spaces needs no quotes when it stands alone."""
    if shutil.which(text):
        return [text]
    return shlex.split(text, posix=sys.platform != "win32") or [""]


def _is_this_machine(triple: str) -> bool:
    architecture = triple.partition("-")[0].lower()
    machine = platform.machine().lower()
    return architecture in (machine, GCC_MACHINE_NAMES.get(machine))


def _family(triple: str) -> str:
    """The same for all spellings of one architecture, such as `thumbv7em`, `arm` and `armeb`."""
    return triple.lower().replace("thumb", "arm")[:3]


def users_compiler(text: str, cpu: Cpu) -> UsersCompiler:
    """The gcc or clang that `--cc` names, with its options."""
    program, *options = _split_command(text)
    location = shutil.which(program)
    if not location:
        raise InputError(
            f"--cc: there is no program {program!r}. Give its path, or put it on the PATH."
        )
    executable = str(Path(location).absolute())
    try:
        triple = _run([executable, *options, "-dumpmachine"]).strip()
    except FirmwareFault:
        raise InputError(f"--cc: {text} does not take gcc's options. {USE_THE_VECTORS}") from None

    if _is_this_machine(triple):
        return UsersCompiler([executable, "-O2", *options], is_cross=False)
    if _family(triple) != _family(cpu.triple):
        raise InputError(
            f"--cc builds for {triple}, which is neither this machine nor {cpu.name}. "
            + USE_THE_VECTORS
        )
    if not any(option.startswith(("-mcpu", "-march")) for option in options):
        options.insert(0, f"-mcpu={cpu.name}")
    return UsersCompiler([executable, "-O2", *options], is_cross=True)


def _fingerprint(arguments: Sequence[str | Path]) -> bytes:
    """The same for builds of the same flags, sources and headers, wherever those lie."""
    digest = hashlib.sha256()
    for argument in arguments:
        if isinstance(argument, str):
            digest.update(repr(argument).encode())
            continue
        folder = argument if argument.is_dir() else argument.parent
        for path in [argument, *sorted(folder.glob("*.h"))]:
            if path.is_file():
                digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.digest()


def compile_c(
    arguments: Sequence[str | Path], output: Path, cc: Sequence[str] | None = None
) -> Path:
    """Build `output` from flags, which are text, and from files and folders, which are paths.

    `cc` is a `UsersCompiler.command`. Our own compiler's recent outputs are reused, since `verify`
    and `bench` ask for the same ones.
    """
    if cc:
        _run([cc[0], "-std=c99", *cc[1:], *arguments, "-o", output], output.parent)
        return output
    key = _fingerprint(arguments)
    known = _recent_builds.get(key)
    if known:
        output.write_bytes(known)
        return output
    _run([ZIG, "cc", *COMMON_FLAGS, *arguments, "-o", output], output.parent)
    if len(_recent_builds) >= REMEMBERED_BUILDS:
        _recent_builds.clear()
    _recent_builds[key] = output.read_bytes()
    return output


def compile_image(
    cpu: Cpu, arguments: Sequence[str | Path], output: Path, cc: Sequence[str] | None = None
) -> Path:
    """Build a bare-metal ELF image that the emulator can load."""
    if cc:
        target = ["-ffreestanding", "-nostdlib"]
        libraries = ["-lgcc"]
    else:
        target = ["-target", cpu.triple, f"-mcpu={cpu.mcpu}"]
        libraries = []
    with as_file(files(__package__) / "image.ld") as script:
        flags: list[str | Path] = [*target, "-DHARNESS_EMULATED", "-T", script, *IMAGE_FLAGS]
        return compile_c([*flags, *arguments, *libraries], output, cc)
