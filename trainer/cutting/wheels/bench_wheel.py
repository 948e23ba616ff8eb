"""Whether a recording's teeth are the bench's, and timed as finely.

A model of the crank's speed learns the bench's wheel with its machining errors. On another wheel,
the other flank of its teeth or coarser times, it answers wrongly with full confidence.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.trainer.config.section import Plan
from crankwise.trainer.cutting.wheels.crank import Crank

BENCH_WHEEL = "bench_wheel"
"""The key under a program's `origin` that holds a `BenchWheel`."""

# Differences of this order between neighbouring teeth leave little of the crank's smooth motion.
ORDER = 4
DEVIATION_PER_MEDIAN = 1.48  # of normal noise: its standard deviation over its median size
# Times the worst training run. Unseen runs of a real engine reach 1.2, and another wheel 4.
MARGIN = 2.5
HARMLESS_JITTER_DEG = 0.005  # finer than a bench that samples its crank sensor achieves
HARMLESS_DISTANCE_DEG = 0.01  # well below any wheel's machining errors
DECIMALS = 5


@dataclass(frozen=True)
class ToothErrors:
    """What one recording shows of its teeth, in degrees."""

    pattern_deg: Floats
    """What repeats in every turn, for each position of the wheel. It is NaN near a gap."""
    jitter_deg: float
    """The standard deviation of the rest."""
    turns: int
    is_high_in_gaps: bool | None

    @classmethod
    def of(cls, crank: Crank) -> Self | None:
        """None where the wheel has too few teeth in a row."""
        wheel = crank.wheel
        is_decoded = np.isfinite(crank.edge_angles)
        positions = np.round(crank.edge_angles[is_decoded] / wheel.pitch_deg).astype(np.int64)
        positions -= positions.min() // wheel.positions * wheel.positions
        turns = int(positions.max()) // wheel.positions + 1
        times = np.full(turns * wheel.positions + ORDER, np.nan)
        times[positions] = crank.edges[is_decoded]

        seconds_a_degree = (times[ORDER:] - times[:-ORDER]) / (ORDER * wheel.pitch_deg)
        noise_gain = math.sqrt(math.comb(2 * ORDER, ORDER))
        errors_deg = np.diff(times, ORDER) / seconds_a_degree / noise_gain
        if np.isnan(errors_deg).all():
            return None
        by_turn = errors_deg.reshape(turns, wheel.positions)
        pattern_deg = _column_medians(by_turn)
        return cls(pattern_deg, _spread(by_turn - pattern_deg), turns, crank.is_high_in_gaps)


class BenchWheel(Plan):
    """What the training runs showed of their teeth."""

    pattern_deg: tuple[float | None, ...]
    worst_distance_deg: float
    """Of any run's own pattern from that."""
    worst_jitter_deg: float
    is_high_in_gaps: bool | None
    """None where the runs do not show it, or differ."""

    @classmethod
    def of(cls, runs: Sequence[ToothErrors]) -> Self | None:
        if not runs:
            return None
        pattern_deg = _column_medians(np.array([run.pattern_deg for run in runs]))
        distances_deg = [_spread(run.pattern_deg - pattern_deg) for run in runs]
        jitters_deg = [run.jitter_deg for run in runs]
        levels = {run.is_high_in_gaps for run in runs}
        shared_level = levels.pop() if len(levels) == 1 else None
        return cls(
            pattern_deg=tuple(_as_stored(error) for error in pattern_deg.tolist()),
            worst_distance_deg=round(max(distances_deg), DECIMALS),
            worst_jitter_deg=round(max(jitters_deg), DECIMALS),
            is_high_in_gaps=shared_level,
        )

    def refusal(self, errors: ToothErrors) -> str | None:
        """Why no verdict on this recording could be trusted, if that is so."""
        if {self.is_high_in_gaps, errors.is_high_in_gaps} == {True, False}:
            return (
                "its crank signal is upside down against the training runs', so its edges are the "
                "other flank of the teeth. Negate that channel."
            )
        if errors.jitter_deg > max(MARGIN * self.worst_jitter_deg, HARMLESS_JITTER_DEG):
            return (
                f"its tooth times scatter by {errors.jitter_deg:.2g}°, and the training runs' by "
                f"at most {self.worst_jitter_deg:.2g}°. The model would take that for the burn. "
                "Record the crank signal as fast and as cleanly, or train on such recordings."
            )
        return None

    def is_another_wheel(self, errors: ToothErrors) -> bool:
        distance_deg = _spread(errors.pattern_deg - np.array(self.pattern_deg, dtype=float))
        # A short recording shows its pattern less surely.
        usual_deg = max(self.worst_distance_deg, errors.jitter_deg / math.sqrt(errors.turns))
        return distance_deg > max(MARGIN * usual_deg, HARMLESS_DISTANCE_DEG)


def _as_stored(error_deg: float) -> float | None:
    """JSON has no NaN."""
    return None if math.isnan(error_deg) else round(error_deg, DECIMALS)


def _column_medians(rows: Floats) -> Floats:
    """Of the values that are not NaN. A column with none gives NaN."""
    medians = np.full(rows.shape[1], np.nan)
    has_values = np.isfinite(rows).any(axis=0)
    medians[has_values] = np.nanmedian(rows[:, has_values], axis=0)
    return medians


def _spread(errors: Floats) -> float:
    """Their standard deviation about 0, which a few misfires or faulty teeth do not move."""
    known = errors[np.isfinite(errors)]
    return DEVIATION_PER_MEDIAN * float(np.median(np.abs(known))) if len(known) else 0.0
