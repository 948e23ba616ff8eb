"""Builds main.c around a four-cylinder study's firmware, and runs it under QEMU at the top of the speed range.

python examples/ecu/run.py STUDY [LOAD_PERCENT]
"""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from crankwise.codegen import Program
from crankwise.codegen.acquisition.timed import timed_of
from crankwise.codegen.c_text import initialiser
from crankwise.project.campaign import Campaign
from crankwise.sim.replay import replay_of
from crankwise.trainer.config import load_config
from crankwise.trainer.progress import untracked

HERE = Path(__file__).parent
RPM = 2300
FIRST_TIME = 2**32 - 2_000_000  # so that the timer wraps during the run


def recording_header(study: Path) -> str:
    """The fastest run, with its wheel sped up to RPM, and the reference's verdicts on it."""
    program = Program.load(study / "build/model.json")
    timed = timed_of(program.signal)
    campaign = Campaign(str(study), load_config(study), untracked)
    run, records = max(campaign.records(program), key=lambda pair: pair[0].rpm.mean())
    stream = records.stream
    inside = stream.teeth > 0
    teeth = (stream.teeth[inside] * min(run.rpm.mean() / RPM, 1)).astype(np.int64)
    counts = stream.counts[
        : len(stream.counts) // timed.sampling.block_samples * timed.sampling.block_samples
    ]
    stream = replace(stream, counts=counts, teeth=teeth, marks=stream.marks[inside])
    arrays = {
        "int16_t samples": (counts, ""),
        "uint32_t teeth": ((teeth + FIRST_TIME) % 2**32, "u"),
        "uint8_t marks": (stream.marks.astype(int), "u"),
        "uint32_t closes": (
            (np.array([firing.time for firing in timed.firings(stream)]) + FIRST_TIME) % 2**32,
            "u",
        ),
        "int32_t expected": (replay_of(program, stream).verdicts[:, :6], ""),
    }
    deadline = timed.ticks_at_one_rpm(timed.positions_per_cycle) // RPM // program.cylinders
    tables = (
        f"static const {name}[] = {{\n{initialiser(*values)}\n}};\n"
        for name, values in arrays.items()
    )
    return f"#define FIRST_TIME {FIRST_TIME}u\n#define DEADLINE {deadline}u\n" + "".join(tables)


def main(study: Path, load_percent: int = 30) -> int:
    out, firmware = study / "build/ecu", study / "build/firmware"
    out.mkdir(exist_ok=True)
    (out / "recording.h").write_text(recording_header(study))
    flags = "-mcpu=cortex-m4 -O2 -std=c99 -Wall -Wextra -Werror -ffreestanding -nostdlib -Wl,-e,0,--no-warn-rwx-segments"
    placed = '-DHCCI_CALIBRATION_SECTION=__attribute__((section(".calibration")))'
    sources = [
        HERE / "main.c",
        *sorted(firmware.glob("*.c")),
        "-I",
        firmware,
        "-I",
        out,
        "-T",
        HERE / "board.ld",
    ]
    options = [*flags.split(), placed, f"-DLOAD_PERCENT={load_percent}u"]
    subprocess.run(
        ["arm-none-eabi-gcc", *options, *sources, "-lgcc", "-o", out / "ecu.elf"], check=True
    )
    # Every instruction takes 32 ns, which is 2.6 clock cycles at 80 MHz, and time does not depend on this machine.
    board = "-M mps2-an386 -nographic -monitor none -serial none -nic none -semihosting -icount shift=5,sleep=off"
    return subprocess.run(
        ["qemu-system-arm", *board.split(), "-kernel", out / "ecu.elf"], timeout=120
    ).returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *map(int, sys.argv[2:])))
