"""The time and memory that labelling one long run takes, in each format that is read in pieces."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import polars as pl
from nptdms import ChannelObject, TdmsWriter

from benchmarks.common import WORK, crankwise, markdown

MB = 10**6
SAMPLES_PER_CYCLE = 7200
RATE_HZ = 55_020  # that many samples a cycle at 917 rpm
SAMPLES_PER_TOOTH = 60
# A block of this many simulated cycles repeats, each time with new noise.
BLOCK_CYCLES = 20
NOISE = 0.01
BY_WHEEL = 'crank = "crank"\nwheel = "60-2"\ntdc_deg = 0'
BY_ANGLE = f"samples_per_cycle = {SAMPLES_PER_CYCLE}\nspeed_rpm = 917"

Block = dict[str, np.ndarray]


def _blocks(seed_run: Path, count: int) -> Iterator[Block]:
    cycles = dict(np.load(seed_run))
    samples = np.arange(len(cycles["pressure"]))
    has_tooth = samples // SAMPLES_PER_TOOTH % 60 < 58
    crank = has_tooth & (samples % SAMPLES_PER_TOOTH < SAMPLES_PER_TOOTH // 2)
    clean = {"crank": 5.0 * crank, "pressure": cycles["pressure"], "vibration": cycles["vibration"]}
    rng = np.random.default_rng(0)
    for number in range(count):
        noisy = {name: v + rng.normal(0, NOISE, len(samples)) for name, v in clean.items()}
        yield {"time": (number * len(samples) + samples) / RATE_HZ, **noisy}


def _write_csv(path: Path, blocks: Iterator[Block], samples: int) -> None:
    with path.open("wb") as file:
        for block in blocks:
            table = pl.DataFrame(block).with_columns(
                pl.col("time").round(7), pl.exclude("time").round(3)
            )
            table.write_csv(file, include_header=not file.tell())


def _write_tdms(path: Path, blocks: Iterator[Block], samples: int) -> None:
    """As one segment, which is the hardest to read in pieces."""
    channels = {name: np.empty(samples, np.float32) for name in ("crank", "pressure", "vibration")}
    start = 0
    for block in blocks:
        stop = start + len(block["time"])
        for name, values in channels.items():
            values[start:stop] = block[name]
        start = stop
    timing = {"wf_increment": 1 / RATE_HZ}
    with TdmsWriter(path) as writer:
        writer.write_segment([ChannelObject("run", *item, timing) for item in channels.items()])


def _write_parquet(path: Path, blocks: Iterator[Block], samples: int) -> None:
    tables = [pl.DataFrame(block).select("pressure", "vibration") for block in blocks]
    pl.concat(tables).write_parquet(path, compression="uncompressed", row_group_size=2**20)


def _write_hdf5(path: Path, blocks: Iterator[Block], samples: int) -> None:
    with h5py.File(path, "w") as file:
        start = 0
        for block in blocks:
            stop = start + len(block["time"])
            for name, values in block.items():
                file.require_dataset(name, (samples,), np.float64)[start:stop] = values
            start = stop


@dataclass(frozen=True)
class Case:
    title: str
    suffix: str
    write: Callable[[Path, Iterator[Block], int], None]
    data_keys: str
    bytes_per_sample: int
    megabytes: int


CASES = [
    Case("CSV: time, a 60-2 wheel and two channels", "csv", _write_csv, BY_WHEEL, 29, 300),
    Case("TDMS: the same as float32, in one segment", "tdms", _write_tdms, BY_WHEEL, 12, 3000),
    Case("HDF5: the same as float64, with time", "h5", _write_hdf5, BY_WHEEL, 32, 3000),
    Case("Parquet: two channels, by angle", "parquet", _write_parquet, BY_ANGLE, 16, 3000),
]


def _write(case: Case, path: Path, seed_run: Path, block_count: int) -> None:
    samples = block_count * BLOCK_CYCLES * SAMPLES_PER_CYCLE
    case.write(path, _blocks(seed_run, block_count), samples)


def measure(case: Case, megabytes: int) -> list[str]:
    """A row of the table. The file is deleted again."""
    seed = WORK / "long-run-seed"
    if not seed.exists():
        crankwise("simulate", "hcci", seed, "--runs", 1, "--cycles", BLOCK_CYCLES)
    engine = (seed / "crankwise.toml").read_text().partition("[data]")[0]
    block_bytes = case.bytes_per_sample * BLOCK_CYCLES * SAMPLES_PER_CYCLE
    block_count = megabytes * MB // block_bytes + 1
    with TemporaryDirectory(dir=WORK) as name:
        folder = Path(name)
        path = folder / f"run.{case.suffix}"
        # In another process, since a child starts with its parent's peak of memory.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(_write, case, path, seed / "runs/run_001.npz", block_count).result()
        keys = f'files = "{path.name}"\npressure = "pressure"\nsignal = "vibration"'
        (folder / "crankwise.toml").write_text(f"{engine}[data]\n{keys}\n{case.data_keys}\n")

        command = [sys.executable, "-m", "crankwise.cli", "label", name]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        labelled = pl.read_csv(folder / "build/labels.csv")["ca50"].count()
        assert labelled >= block_count * BLOCK_CYCLES - 2, "only the ends may be lost"
        return [
            case.title,
            f"{path.stat().st_size / MB:,.0f}",
            f"{labelled:,}",
            f"{usage.ru_utime + usage.ru_stime:.0f}",
            f"{usage.ru_maxrss * 1024 / MB:,.0f}",
        ]


def long_runs() -> str:
    rows = [measure(case, case.megabytes // share) for case in CASES for share in (10, 1)]
    headings = ["Simulated run", "File, MB", "Cycles", "CPU seconds", "Peak memory, MB"]
    return markdown(headings, rows)


FIGURES = [long_runs]
