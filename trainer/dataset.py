"""The labelled cycles of a config, split into training and test, with the ADC that will see them."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from crankwise.codegen.acquisition import ByAngle, Windows
from crankwise.codegen.acquisition.timed import ROUGHNESS, Stream, Timed, interpolator, timed_of
from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir.graph import CYLINDER, RPM, SAMPLES, STATUS
from crankwise.codegen.ir.ranges import Proof
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Signal
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.config.labels import MISFIRE
from crankwise.trainer.cutting import Run
from crankwise.trainer.features import phasing, span_of
from crankwise.trainer.labelling.labels import Labelled, Labeller, class_names, label_all
from crankwise.trainer.labelling.plan import label_plan
from crankwise.trainer.learning.split import hold_out
from crankwise.trainer.progress import Track
from crankwise.trainer.sources import Source, config_sources

MIN_MISFIRES = 10
GAIN_HEADROOM = 1.5
SPEED_MARGIN = 1.25
MAX_STEP = 100  # of the ADC's samples to one of a record's
UNUSED = -1


@dataclass(frozen=True)
class Dataset:
    """Arrays have an entry for each row of `labelled.table`."""

    labelled: Labelled
    signal: Signal
    classes: list[str]
    truth: Ints
    """Class indices, or UNUSED."""
    runs: Ints
    train: np.ndarray
    test: np.ndarray
    held_out: str
    """What the test set is made of, in words."""
    notes: list[str]


def stream_of(run: Run, signal: Signal) -> Stream:
    assert run.in_time
    counts = signal.counts(run.in_time.values[None]).reshape(run.in_time.values.shape)
    return Stream(counts, 0, run.in_time.teeth, run.in_time.marks)


def firmware_inputs(run: Run, signal: Signal) -> dict[str, Any]:
    """With a timed front end, the samples that the firmware uses and the speed are the ones that it will compute."""
    assert run.signal is not None
    inputs = {
        SAMPLES: signal.counts(run.signal),
        RPM: run.rpm_at_start,
        CYLINDER: run.cylinders[:, None],
    }
    if timed := timed_of(signal):
        assert run.in_time and run.rpm is not None
        firings, inputs[STATUS] = (
            list(timed.firings(stream_of(run, signal))),
            np.full((run.count, 1), Status.TOOTH_FAULT),
        )
        inputs[ROUGHNESS] = np.zeros((run.count, 1), dtype=np.int64)
        cycles = timed.ticks_at_one_rpm(timed.positions * timed.revolutions) / run.rpm
        ends, records = (
            run.in_time.tdcs + (timed.stop / timed.samples - 0.5) * cycles,
            inputs[SAMPLES].reshape(run.signal.shape),
        )
        for cylinder in np.unique(run.cylinders):
            rows = np.flatnonzero(run.cylinders == cylinder)
            for firing in (firing for firing in firings if firing.cylinder == cylinder):
                row = rows[
                    min(
                        int(np.searchsorted(ends[rows] + cycles[rows] / 4, firing.time)),
                        len(rows) - 1,
                    )
                ]
                if abs(ends[row] - firing.time) < cycles[row] / 4:
                    inputs[STATUS][row], inputs[ROUGHNESS][row] = firing.status, firing.roughness
                    if firing.samples is not None:
                        records[row, timed.start : timed.stop], inputs[RPM][row] = (
                            firing.samples,
                            firing.rpm,
                        )
    return inputs


def records(config: Config, signal: Signal, every: int = 1) -> Iterator[tuple[Run, dict[str, Any]]]:
    """Each run, or each `every`-th, as the firmware's inputs, a file at a time."""
    labeller = Labeller(
        label_plan(config.changed(labels={"check_pressure": False})), config_sources(config)
    )  # labelling has checked it
    for source in labeller.sources[::every]:
        run = labeller.cut(source, with_signal=True)
        yield run, firmware_inputs(run, signal)


class _Survey:
    """Remembers the little of each run's signal that choosing the gain and spotting copies needs."""

    def __init__(self) -> None:
        self.first: Run | None = None
        self.extremes: list[Floats] = []
        self.originals: list[int] = []
        """For each run, the first run with the same records, which is most often itself."""
        self._seen: dict[bytes, int] = {}

    def __call__(self, run: Run, rows: pl.DataFrame) -> None:
        assert run.signal is not None
        self.first = self.first or replace(run, signal=None, pressure_bar=None, in_time=None)
        if len(run.angles) != len(self.first.angles):
            raise InputError(
                f"{run.source.path} has {len(run.angles)} samples a record, and {self.first.source.path} has "
                f"{len(self.first.angles)}. One model needs records of one length."
            )
        self.extremes.append(np.stack([run.signal.min(axis=1), run.signal.max(axis=1)], axis=1))
        # Whether the signal rises or falls from sample to sample survives another format, gain or offset.
        rises = np.diff(run.signal[:, :: 1 + len(run.angles) // 257, 0], axis=1) > 0
        prints = (
            {row.tobytes() for row in np.packbits(rises[rises.any(axis=1)], axis=1)}
            if rises.shape[1] > 48
            else set()
        )
        number, earlier = (
            len(self.originals),
            Counter(self._seen[mark] for mark in prints if mark in self._seen),
        )
        copied = [
            other
            for other, count in earlier.items()
            if 2 * count > min(run.count, len(self.extremes[other]))
        ]
        self.originals.append(self.originals[copied[0]] if copied else number)
        self._seen |= dict.fromkeys(prints - self._seen.keys(), number)


def _copies(sources: list[Source], originals: list[int], notes: list[str]) -> None:
    pairs = [
        (sources[first], source)
        for source, first in zip(sources, originals, strict=True)
        if sources[first] != source
    ]
    for first, copy in pairs:
        if first.held_out != copy.held_out:
            raise InputError(
                f"{copy.path} holds the same cycles as {first.path}, so the test would be on training data. "
                "Leave one of them out."
            )
    if pairs:
        notes.append(
            f"{len(pairs)} files repeat another's cycles, as {pairs[0][1].name} does {pairs[0][0].name}. Each counts "
            "as the same run, so it is never on both sides of the split."
        )


def load_dataset(config: Config, track: Track) -> Dataset:
    if config.labels.source == "ca50" and not config.labels.ca50_limits_deg:
        raise SettingError(
            "training needs [labels] classes and ca50_limits_deg. Run `crankwise label`, and choose limits for "
            "your engine from IMEP against CA50."
        )
    data = config.data
    if (
        not data.signal
        and not data.window_samples
        and (data.layout == "continuous" or config.labels.source == "ca50")
    ):
        raise SettingError("training needs the vibration. Name its channel as [data] signal.")
    survey = _Survey()
    labelled = label_all(label_plan(config), config_sources(config), track, survey)
    table, notes = labelled.table, list(labelled.notes)
    numbers = {source.name: number for number, source in enumerate(labelled.sources)}
    runs = table["file"].replace_strict(numbers, return_dtype=pl.Int64).to_numpy()
    given_test = np.array([source.held_out for source in labelled.sources])[runs]
    _copies(labelled.sources, survey.originals, notes)
    runs = np.array(survey.originals)[runs]
    classes = _learnable_classes(config, table, given_test, notes)
    truth = np.array(
        [classes.index(label) if label in classes else UNUSED for label in table["label"]]
    )
    used = truth != UNUSED
    test, held_out = given_test & used, "the test files"
    if not config.data.test_files:
        split = hold_out(runs[used], truth[used], config.training.test_share, config.training.seed)
        test[used], held_out = split.test, "unseen runs"
        if split.in_blocks:
            held_out = "contiguous blocks of runs that training also saw"
            names = ", ".join(classes[index] for index in split.in_blocks)
            notes.append(
                f"Too few runs hold {names} to hold out whole runs, so the scores may flatter. Record more runs."
            )
    train = used & ~test
    if len(set(truth[train])) < 2 or not test.any():
        raise SettingError(
            f"{used.sum()} labelled cycles are too few for a training and a test set. Record more."
        )
    for index in sorted(set(range(len(classes))) - set(truth[train])):
        notes.append(
            f"No training cycle is {classes[index]}, so the model never gives that verdict."
        )
    signal = _fit_signal(config, survey, train, notes)
    if config.target.wheel:
        signal = signal.model_copy(
            update={"acquisition": _timed(config, signal, table["rpm"].to_numpy()[train])}
        )
    return Dataset(labelled, signal, classes, truth, runs, train, test, held_out, notes)


def _learnable_classes(
    config: Config, table: pl.DataFrame, given_test: np.ndarray, notes: list[str]
) -> list[str]:
    classes, labels = class_names(label_plan(config), table), table["label"].filter(~given_test)
    if config.by_ca50 and MISFIRE in classes and (labels == MISFIRE).sum() < MIN_MISFIRES:
        classes.remove(MISFIRE)
        count = (table["label"] == MISFIRE).sum()
        notes.append(
            f"{count} misfires are left out: a class of their own needs {MIN_MISFIRES} to learn from."
        )
    if unlabelled := (table["label"].is_null() & table["excluded"].is_null()).sum():
        notes.append(f"{unlabelled} cycles have no label and are left out; labels.csv lists them.")
    present = [name for name in classes if (labels == name).any()]
    if len(present) < 2:
        found = f"only one class ({present[0]!r})" if present else "no class"
        advice = (
            "Check ca50_limits_deg against labels.csv"
            if config.labels.source == "ca50"
            else "Check [labels]"
        )
        raise SettingError(
            f"the recordings hold {found}, and training needs two. {advice}, or add recordings."
        )
    return classes


def _fit_signal(config: Config, survey: _Survey, train: np.ndarray, notes: list[str]) -> Signal:
    assert survey.first
    data, samples = config.data, len(survey.first.angles)
    names, units = zip(*survey.first.channels, strict=True)
    rate_hz = survey.first.sample_rate_hz
    signal = Signal(
        samples=samples,
        channels=names,
        units=units,
        counts_per_unit=(1.0,) * len(names),
        counts_at_zero=data.counts_at_zero,
        adc_bits=data.adc_bits,
        cycle_deg=config.cycle_deg,
        firing_deg=tuple(angle for _, angle in sorted(config.firing_deg.items())),
        acquisition=Windows(sample_rate_hz=rate_hz) if rate_hz else ByAngle(),
    )
    extremes = np.concatenate(survey.extremes)
    room = np.array(signal.limits)[:, None] - data.counts_at_zero
    # For each cycle and channel, the gain that would just reach the ADC's limits is 1 / need.
    need = (extremes / room).max(axis=1)
    for name in np.array(names)[np.ptp(extremes[train], axis=1).max(axis=0) == 0]:
        raise SettingError(
            f"the signal {str(name)!r} never changes. Check the sensor, and [data] signal."
        )
    gains = [_two_digits(1 / (GAIN_HEADROOM * most)) for most in need[train].max(axis=0)]
    if data.counts_per_unit:
        gains = np.broadcast_to(data.counts_per_unit, len(names)).tolist()
    if clipped := int((need * gains > 1).any(axis=1).sum()):
        notes.append(
            f"{clipped} cycles clip the ECU's ADC at counts_per_unit = {', '.join(f'{g:g}' for g in gains)}."
        )
    return signal.model_copy(update={"counts_per_unit": tuple(gains)})


def _timed(config: Config, signal: Signal, speeds: Floats) -> Timed:
    target, features = config.target, config.features
    assert target.sample_rate_hz and target.wheel
    if "phasing" in features.set and "window_deg" not in features.model_fields_set:
        config = config.changed(features={"window_deg": phasing.WINDOW_DEG})
    (start, stop), lowest = (
        span_of(config, signal.samples),
        max(1, int(speeds.min() / SPEED_MARGIN)),
    )
    timed = Timed(
        sample_rate_hz=target.sample_rate_hz,
        ticks_per_sample=config.ticks_per_sample,
        positions=target.wheel.positions,
        missing=len(target.wheel.missing),
        revolutions=config.cycle_deg // 360,
        tdc_deg=tuple(
            (config.target_tdc_deg + delay) % config.cycle_deg for delay in signal.firing_deg
        ),
        samples=signal.samples,
        start=start,
        stop=stop,
        lowest_rpm=lowest,
        highest_rpm=min(math.ceil(speeds.max() * SPEED_MARGIN), 65535),
        block_samples=target.block_samples,
        taps=interpolator(
            min(target.sample_rate_hz * config.cycle_deg / signal.samples / (6 * lowest), MAX_STEP)
        ),
    )
    try:
        timed.prove(proof := Proof(), signal, [(start, stop)])
        proof.require(timed.taps.shape[1] < 6 * MAX_STEP, "more samples a cycle")
    except InputError as error:
        cause = str(error).partition(": ")[2]
        raise SettingError(
            f"[target] does not suit {lowest} rpm: {cause}. Lower sample_rate_hz or timer_hz."
        ) from None
    return timed


def _two_digits(value: float) -> float:
    exponent = math.floor(math.log10(value)) - 1
    return float(f"{math.floor(value / 10.0**exponent)}e{exponent}")
