"""Builds main.c around a four-cylinder study's firmware, and runs it in real time under QEMU.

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
from crankwise.sim.replay import expected_verdicts
from crankwise.trainer.config import load_config
from crankwise.trainer.progress import untracked

HERE = Path(__file__).parent
RPM = 2300
FIRST_TIME = 2**32 - 2_000_000  # so that the timer wraps during the run
EXPECTED_COLUMNS = 6  # cylinder, speed, status, class, confidence and CA50

COMPILER_FLAGS = [
    *("-mcpu=cortex-m4", "-O2", "-std=c99", "-Wall", "-Wextra", "-Werror"),
    *("-ffreestanding", "-nostdlib", "-Wl,-e,0,--no-warn-rwx-segments"),
    '-DHCCI_CALIBRATION_SECTION=__attribute__((section(".calibration")))',
]
QEMU_FLAGS = [
    *("-M", "mps2-an386", "-nographic", "-semihosting"),
    *("-monitor", "none", "-serial", "none", "-nic", "none"),
    # Every instruction takes 32 ns, or 2.6 clock cycles at 80 MHz, however quick this machine is.
    *("-icount", "shift=5,sleep=off"),
]


def c_array(ctype: str, name: str, values: np.ndarray) -> str:
    suffix = "u" if ctype.startswith("u") else ""
    return f"static const {ctype} {name}[] = {{\n{initialiser(values, suffix)}\n}};\n"


def recording_header(study: Path) -> str:
    """The fastest run, with its wheel sped up to RPM, and the reference's verdicts on it."""
    program = Program.load(study / "build/model.json")
    timed = timed_of(program.signal)
    campaign = Campaign(str(study), load_config(study), untracked)
    run, records = max(campaign.records(program), key=lambda pair: pair[0].rpm.mean())
    recorded = records.stream
    is_sampled = recorded.teeth > 0
    block_samples = timed.sampling.block_samples
    stream = replace(
        recorded,
        counts=recorded.counts[: len(recorded.counts) // block_samples * block_samples],
        teeth=(recorded.teeth[is_sampled] * min(run.rpm.mean() / RPM, 1)).astype(np.int64),
        marks=recorded.marks[is_sampled],
    )
    closing_times = np.array([firing.time for firing in timed.firings(stream)])
    deadline = timed.ticks_at_one_rpm(timed.positions_per_cycle) // RPM // program.cylinders
    parts = [
        f"#define FIRST_TIME {FIRST_TIME}u\n",
        f"#define DEADLINE {deadline}u\n",
        c_array("int16_t", "samples", stream.counts),
        c_array("uint32_t", "teeth", (stream.teeth + FIRST_TIME) % 2**32),
        c_array("uint8_t", "marks", stream.marks.astype(int)),
        c_array("uint32_t", "closes", (closing_times + FIRST_TIME) % 2**32),
        c_array("int32_t", "expected", expected_verdicts(program, stream)[:, :EXPECTED_COLUMNS]),
    ]
    return "".join(parts)


def main(study: Path, load_percent: int = 30) -> int:
    firmware = study / "build/firmware"
    out = study / "build/ecu"
    out.mkdir(exist_ok=True)
    (out / "recording.h").write_text(recording_header(study))
    image = out / "ecu.elf"
    sources = [HERE / "main.c", *sorted(firmware.glob("*.c"))]
    paths = ["-I", firmware, "-I", out, "-T", HERE / "board.ld"]
    flags = [*COMPILER_FLAGS, f"-DLOAD_PERCENT={load_percent}u"]
    subprocess.run(
        ["arm-none-eabi-gcc", *flags, *sources, *paths, "-lgcc", "-o", image], check=True
    )
    qemu = ["qemu-system-arm", *QEMU_FLAGS, "-kernel", image]
    return subprocess.run(qemu, timeout=120).returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *map(int, sys.argv[2:])))
