"""What the firmware's answers on new runs say as a whole, where a user should act on it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.names import LANDMARK_ANGLE, STATUS
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Program
from crankwise.project.estimates import estimates_of
from crankwise.trainer.results import LEAST_COVERAGE

NOTABLE_SHARE = 0.1  # of the records; a sound signal gives a tenth of that
NOTABLE_SHIFT_DEG = 1.0  # of the landmark: a few of an estimate's usual deviations
CHANCE_SHIFT_DEG = 1.5  # of one run's valve, at three times its usual scatter
CALIBRATE = (
    "If the sensor, its amplifier or the wheel has changed, run `crankwise calibrate`, and give "
    "its file as --calibration."
)
# Another gain, polarity or angle gives these.
CURED_BY_CALIBRATION = (
    Status.FLAT_SIGNAL,
    Status.STUCK_SIGNAL,
    Status.UNFAMILIAR_SIGNAL,
    Status.LANDMARK_MOVED,
    Status.LANDMARK_CHANGED,
)

Answers = dict[str, Ints]
"""One run's statuses, result fields and readouts."""


def notes_on_answers(program: Program, runs: Sequence[Answers]) -> list[str]:
    return _on_withheld(runs) + _on_landmark(runs) + _on_bounds(program, runs)


def notes_on_coverage(program: Program, coverages: Mapping[str, float | None]) -> list[str]:
    """For each estimate whose errors are larger than its deviations say."""
    notes = []
    for estimate in estimates_of(program):
        coverage = coverages.get(estimate.name)
        if coverage is not None and coverage < LEAST_COVERAGE:
            notes.append(
                f"Only {coverage:.0%} of the errors in {estimate.title} lie within two stated "
                "deviations, where about 95% should. So these runs differ from the training runs "
                "in a way that the firmware does not notice. Calibrate, or train on such runs too."
            )
    return notes


def _on_withheld(runs: Sequence[Answers]) -> list[str]:
    statuses = np.concatenate([run[STATUS] for run in runs])
    statuses = statuses[statuses != Status.NO_MODEL]
    refusals = statuses[statuses != Status.OK]
    if len(refusals) <= NOTABLE_SHARE * len(statuses):
        return []
    commonest = Status(int(np.bincount(refusals).argmax()))
    note = f"{len(refusals)} of {len(statuses)} get no decision, mostly since {commonest.meaning}."
    return [f"{note} {CALIBRATE}" if commonest in CURED_BY_CALIBRATION else note]


def _on_landmark(runs: Sequence[Answers]) -> list[str]:
    """The firmware is slow to refuse a shifted angle, and meanwhile takes it for a shifted burn."""
    shifts_deg = []
    for run in runs:
        decided_rows = np.flatnonzero(run[STATUS] == Status.OK)
        if LANDMARK_ANGLE in run and len(decided_rows):
            shifts_deg.append(run[LANDMARK_ANGLE][decided_rows[-1]] / 100)
    if not shifts_deg:
        return []
    shift_deg = float(np.median(shifts_deg))
    if abs(shift_deg) < max(NOTABLE_SHIFT_DEG, CHANCE_SHIFT_DEG / math.sqrt(len(shifts_deg))):
        return []
    direction = "later" if shift_deg > 0 else "earlier"
    return [
        f"The valve landmark comes {abs(shift_deg):.1f}° {direction} than on the bench. Unless "
        f"the valve itself has moved, every burn reads about that much {direction} too. {CALIBRATE}"
    ]


def _on_bounds(program: Program, runs: Sequence[Answers]) -> list[str]:
    is_decided = np.concatenate([run[STATUS] for run in runs]) == Status.OK
    notes = []
    for estimate, described in zip(program.estimates, estimates_of(program), strict=True):
        if estimate.bound is None:
            continue
        bounds = np.concatenate([run[estimate.bound.field] for run in runs])[is_decided]
        count = np.count_nonzero(bounds)
        if count > NOTABLE_SHARE * len(bounds):
            notes.append(
                f"{described.title} is only a bound in {count} of {len(bounds)} verdicts: the "
                "truth may lie past the trained range."
            )
    return notes
