"""Fits the calibration that makes another sensor or ECU read like the bench, with no pressure.

The landmark gives the angle and the gain, since neither depends on the burn. The polarity is the
one at which the firmware's own checks know the engine again.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir.graph import Inputs
from crankwise.codegen.ir.names import ANGLE, CLASS_INDEX, RPM, SAMPLES, STATUS
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Program
from crankwise.codegen.stages.landmark import Landmark
from crankwise.codegen.stages.samples import UNIT_GAIN
from crankwise.trainer.acquisition import Records
from crankwise.trainer.checks.landmark import read_landmark

if TYPE_CHECKING:
    from crankwise.trainer.campaign.dataset import Dataset

GAIN = "gain"
LEVELS = "levels"
"""The key under `origin` that holds `bench_levels`."""

LEVEL_RECORDS = 600  # of training, for the level against speed
LEVEL_SEGMENTS = 72  # of a record, so that the burn is loud in only a few
LEAST_SPEED_SPREAD = 0.05  # of the log of the speed; less tells nothing about the slope
ANGLE_ROUNDS = 4  # the landmark reads short when it is far off, and true when it is near
SETTLED_CENTIDEG = 5
LEAST_POLARITY_LEAD = 0.25  # in the share of records with a verdict, to call one polarity right
LEAST_DECIDED = 0.7  # of the records, after calibration; a sound signal gives over 0.95
SAME_ANSWER = 0.02  # of a field's range over the records: no more than rounding

RecordsAt = Callable[[int], Sequence[Records]]
"""Each run as the firmware takes it, given the calibration's angle in hundredths of a degree."""


@dataclass(frozen=True)
class Trim:
    """How a sensor differs from the bench's."""

    gains: tuple[float, ...]
    """For each channel, the bench's signal over this one's: below 0 where it is reversed."""
    angle_centideg: int | None = None
    """How much later events come than on the bench, where that can be told."""

    def fields(self) -> dict[str, tuple[int, ...]]:
        """As the C calibration holds it."""
        fields = {GAIN: tuple(round(gain * UNIT_GAIN) for gain in self.gains)}
        if self.angle_centideg is not None:
            fields[ANGLE] = (self.angle_centideg,)
        return fields

    def reversed_in(self, channels: Sequence[int]) -> "Trim":
        gains = [-gain if channel in channels else gain for channel, gain in enumerate(self.gains)]
        return replace(self, gains=tuple(gains))


@dataclass(frozen=True)
class Fit:
    trim: Trim
    decided_before: float
    """The share of the records that get a verdict with the generated calibration."""
    decided: float
    notes: list[str]
    """On what could not be fitted."""


@dataclass(frozen=True)
class _Runs:
    """The records of all the runs, one after the other."""

    inputs: Inputs
    refused: Ints
    runs: Ints

    @classmethod
    def of(cls, runs: Sequence[Records]) -> "_Runs":
        inputs = {
            name: np.concatenate([run.inputs[name] for run in runs]) for name in runs[0].inputs
        }
        refused = np.concatenate([run.refused for run in runs])
        return cls(inputs, refused, np.repeat(range(len(runs)), [len(run.refused) for run in runs]))

    def received(self) -> Inputs:
        """The records that reach the stages."""
        return {name: rows[self.refused == 0] for name, rows in self.inputs.items()}

    def result(self, program: Program, trim: Trim | None) -> dict[str, Ints]:
        changes = trim.fields() if trim else None
        return program.run(self.inputs, changes, refused=self.refused, runs=self.runs)


def bench_levels(data: "Dataset") -> list[list[float]]:
    """For each channel, the slope and intercept of its log level against the log of the speed."""
    channels = len(data.signal.channels)
    if not channels:
        return []
    inputs = data.records.inputs(data.training_sample(LEVEL_RECORDS))
    speeds = _log_speeds(inputs)
    lines = []
    for levels in _log_levels(inputs, channels).T:
        slope = np.polyfit(speeds, levels, 1)[0] if speeds.std() > LEAST_SPEED_SPREAD else 0.0
        intercept = np.median(levels - slope * speeds)
        lines.append([round(float(slope), 4), round(float(intercept), 4)])
    return lines


def _log_speeds(inputs: Inputs) -> Floats:
    return np.log(np.maximum(inputs[RPM][:, 0], 1))


def _log_levels(inputs: Inputs, channels: int) -> Floats:
    """The mean log of the RMS of each record's segments, shaped (record, channel)."""
    counts = inputs[SAMPLES].reshape(len(inputs[SAMPLES]), -1, channels).astype(np.float32)
    powers = (counts - counts.mean(axis=1, keepdims=True)) ** 2
    segments = np.array_split(powers, min(LEVEL_SEGMENTS, powers.shape[1]), axis=1)
    segment_powers = np.array([segment.mean(axis=1) for segment in segments])
    return np.log(segment_powers + 1e-3).mean(axis=0) / 2


def fit_trim(program: Program, records_at: RecordsAt) -> Fit:
    """Raises `InputError`, in words that do not name the runs, where no calibration fits them."""
    assert program.signal
    if not program.signal.channels:
        raise InputError("the firmware takes no signal, and learns another wheel by itself.")
    if LEVELS not in program.origin:
        raise InputError("the model does not record the bench's levels. Train it again.")
    runs = _Runs.of(records_at(0))
    if runs.refused.all():
        raise InputError(f"no cycle reaches the model, since {_commonest(runs.refused)}.")
    decided_before = _decided(runs.result(program, None))
    trim = Trim(_gains_from_levels(program, runs.received()))
    _check_range(program, trim)

    notes = []
    landmark = next((stage for stage in program.checks if isinstance(stage, Landmark)), None)
    if landmark:
        trim, runs = _by_landmark(program, landmark.channel, trim, runs, records_at)
    else:
        notes.append(_note_without_landmark(program))

    trim, result, is_sure = _polarity(program, trim, runs)
    if _decided(result) < LEAST_DECIDED:
        raise InputError(
            f"no calibration fits: even with the best, {1 - _decided(result):.0%} of the cycles "
            f"get no verdict, mostly since {_commonest(result[STATUS])}. Check the sensor, its "
            "mounting and filter, and [data] tdc_deg."
        )
    if not is_sure:
        raise InputError(
            "the firmware accepts either polarity, and answers differently for each. Find it from "
            "the wiring, or with `crankwise evaluate`, and write a calibration by hand; the rest "
            f"of it is {json.dumps(trim.fields())}."
        )
    return Fit(trim, decided_before, _decided(result), notes)


def _gains_from_levels(program: Program, inputs: Inputs) -> tuple[float, ...]:
    slopes, intercepts = np.array(program.origin[LEVELS]).T
    expected = intercepts + slopes * _log_speeds(inputs)[:, None]
    shortfalls = np.median(expected - _log_levels(inputs, len(slopes)), axis=0)
    return tuple(np.exp(shortfalls).tolist())


def _by_landmark(
    program: Program, channel: int, trim: Trim, runs: _Runs, records_at: RecordsAt
) -> tuple[Trim, _Runs]:
    """The trim with the angle and this channel's gain, and the records at that angle."""
    angle = next((each for each in program.parameters if each.name == ANGLE), None)
    centideg = 0
    for _ in range(ANGLE_ROUNDS):
        reading = read_landmark(program, runs.received(), trim.fields())
        if reading is None:
            raise InputError("no cycle holds the valve landmark. Record whole cycles.")
        step = round(100 * reading.angle_deg)
        if angle is None or abs(step) <= SETTLED_CENTIDEG:
            break
        centideg = int(np.clip(centideg + step, angle.low, angle.high))
        trim = replace(trim, angle_centideg=centideg)
        runs = _Runs.of(records_at(centideg))

    assert reading
    gains = list(trim.gains)
    gains[channel] /= reading.gain
    trim = Trim(tuple(gains), centideg if angle else None)
    _check_range(program, trim)
    return trim, runs


def _note_without_landmark(program: Program) -> str:
    note = (
        "The gain comes from the signal's overall level, so these runs should be like the "
        "training runs in load and health."
    )
    if ANGLE in program.calibration:
        return f"The model has no valve landmark, so the angle is not fitted. {note}"
    return note


def _check_range(program: Program, trim: Trim) -> None:
    most = next(each.high for each in program.parameters if each.name == GAIN) / UNIT_GAIN
    gain = max(trim.gains)
    if gain > most:
        raise InputError(
            f"the signal is {gain:.3g} times weaker than the bench's, and the calibration can "
            f"make up for {most:.0f} times. Check the sensor, its amplifier and its unit."
        )


def _polarity(program: Program, trim: Trim, runs: _Runs) -> tuple[Trim, dict[str, Ints], bool]:
    """The trim with its signs, the result with it, and whether no other signs are as likely."""
    channels = range(len(trim.gains))
    reversals = [list(channels)]
    if len(channels) > 1:
        reversals += [[channel] for channel in channels]

    result = runs.result(program, trim)
    while True:
        others = [trim.reversed_in(reversal) for reversal in reversals]
        results = [runs.result(program, other) for other in others]
        best = int(np.argmax([_decided(other) for other in results]))
        if _decided(results[best]) < _decided(result) + LEAST_POLARITY_LEAD:
            break
        trim = others[best]
        result = results[best]

    is_sure = all(
        _decided(other) <= _decided(result) - LEAST_POLARITY_LEAD or _alike(program, result, other)
        for other in results
    )
    return trim, result, is_sure


def _alike(program: Program, first: dict[str, Ints], second: dict[str, Ints]) -> bool:
    """Features such as spectra do not depend on the polarity, and then it does not matter."""
    both = (first[STATUS] == Status.OK) & (second[STATUS] == Status.OK)
    if not both.any():
        return False
    for output in program.outputs:
        values = first[output.field][both]
        differences = np.abs(values - second[output.field][both])
        rounding = 0 if output.field == CLASS_INDEX else 1 + SAME_ANSWER * np.ptp(values)
        if np.quantile(differences, 0.9) > rounding:
            return False
    return True


def _decided(result: dict[str, Ints]) -> float:
    """A cylinder without a model gets no verdict whatever the signal."""
    statuses = result[STATUS]
    return float(np.mean(statuses[statuses != Status.NO_MODEL] == Status.OK))


def _commonest(statuses: Ints) -> str:
    refusals = statuses[(statuses != Status.OK) & (statuses != Status.NO_MODEL)]
    return Status(int(np.bincount(refusals).argmax())).meaning
