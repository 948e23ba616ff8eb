"""From a trigger wheel's or an encoder's signal to crank angle."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal

from crankwise.codegen.fixed import Floats, Ints

TOLERANCE = 0.45  # of a tooth: an inductive sensor gives the tooth after the gap up to 0.4 late


@dataclass(frozen=True)
class Crank:
    """The teeth that can be trusted. Angles count from a first tooth after the gap."""

    times: Floats
    angles: Floats
    doubtful: np.ndarray
    """For each interval between them: teeth are lost or spurious there."""
    edges: Floats
    """The time of every edge, trusted or not."""

    def time_at(self, angles: Floats) -> Floats:
        return np.interp(angles, self.angles, self.times)

    def resample(
        self,
        values: Floats,
        rate_hz: float,
        start_s: float,
        first_deg: float,
        step: float,
        count: int,
    ) -> Floats:
        """Interpolated at least as finely as it was recorded, then filtered down, so that nothing aliases."""
        slowest = np.percentile(np.diff(self.times) / np.diff(self.angles), 99.5)
        finer = max(1, math.ceil(1.25 * slowest * step * rate_hz))
        places = (
            self.time_at(first_deg + np.arange(count * finer) * step / finer) - start_s
        ) * rate_hz
        fine = ndimage.map_coordinates(values, [places], order=5, mode="nearest")
        return (
            fine
            if finer == 1
            else signal.resample_poly(fine, 1, finer, window=("kaiser", 9.0), padtype="edge")
        )


def edges(values: Floats, falling: bool = False) -> Floats:
    """Where the signal rises through its middle, in samples. Hysteresis keeps noise from counting twice."""
    values = -values if falling else values
    low, high = np.percentile(values, [2, 98])
    if high - low < 0.25 * np.ptp(values):  # a short pulse, such as an index
        low, high = values.min(), values.max()
    middle, margin = (low + high) / 2, (high - low) / 8
    decided = np.flatnonzero(np.abs(values - middle) > margin)
    above = values[decided] > middle
    crossings = np.flatnonzero((values[:-1] <= middle) & (values[1:] > middle))
    before = crossings[np.searchsorted(crossings, decided[1:][above[1:] & ~above[:-1]]) - 1]
    return before + (middle - values[before]) / (values[before + 1] - values[before])


def _lengths(times: Floats) -> Floats:
    """Each interval in teeth, at the speed of its neighbours."""
    intervals = np.diff(times)
    return intervals / ndimage.median_filter(intervals, 9, mode="mirror")


def guess_wheel(times: Floats) -> tuple[int, int] | None:
    """The positions and missing teeth that these edges suggest."""
    if len(times) < 20 or len(gaps := np.flatnonzero((lengths := _lengths(times)) > 1.55)) < 3:
        return None
    missing = round(float(np.median(lengths[gaps]))) - 1
    return int(np.median(np.diff(gaps))) + missing, missing


def decode(times: Floats, positions: int, missing: int, index_times: Floats | None) -> Crank | None:
    """None where no whole revolution looks like this wheel."""
    teeth = positions - missing
    if len(times) <= teeth:
        return None
    lengths = _lengths(times)
    if index_times is None:
        marks = np.flatnonzero(np.abs(lengths - missing - 1) < TOLERANCE + 0.1) + 1
    else:
        # An index may come a hair after the pulse that it marks.
        marks = np.unique(np.searchsorted(times, index_times - 0.25 * np.median(np.diff(times))))
        marks = marks[marks < len(times)]
    strays = np.abs(lengths - 1) > TOLERANCE
    if index_times is None:
        strays[marks - 1] = False
    faults = np.append(0, np.cumsum(strays))
    sound = (np.diff(marks) == teeth) & (faults[marks[1:]] == faults[marks[:-1]])
    if not sound.any():
        return None
    starts = marks[:-1][sound]
    durations = times[starts + teeth] - times[starts]
    # Across a doubtful stretch, count revolutions by the speed on either side.
    skipped = np.round(
        (times[starts[1:]] - times[starts[:-1] + teeth]) / ((durations[1:] + durations[:-1]) / 2)
    )
    turns = np.append(0, np.cumsum(skipped.astype(np.int64) + 1))
    numbers = np.append(
        starts[:, None] + np.arange(teeth + 1),
        _loose_ends(starts[0], starts[-1] + teeth, teeth, faults, marks),
    )
    numbers = np.unique(numbers)
    own = np.maximum(np.searchsorted(starts, numbers, side="right") - 1, 0)
    later, tooth = np.divmod(numbers - starts[own], teeth)
    angles = 360.0 * (turns[own] + later + tooth / positions)
    doubtful = (
        (np.diff(numbers) > 1)
        | (faults[numbers[1:]] > faults[numbers[:-1]])
        | (np.diff(angles) > 180)
    )
    return Crank(times[numbers], angles, doubtful, times)


def _loose_ends(first: int, last: int, teeth: int, faults: Ints, marks: Ints) -> Ints:
    """The part revolutions before the first whole one and after the last, as far as they are sound."""
    before = np.arange(max(first - teeth + 1, *marks[marks < first][-1:], 0), first)
    after = np.arange(last + 1, min(last + teeth, *marks[marks > last][:1], len(faults)))
    return np.concatenate(
        [before[faults[before] == faults[first]], after[faults[after] == faults[last]]]
    )
