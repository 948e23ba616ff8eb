"""Judges a campaign's set-up from its pressure: where TDC is, and whether the unit is bar.

Both belong to the rig, so all runs are weighed together. Labelling stops only at evidence that no
fair engine produces.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.trainer.cutting.plausibility import ADVICE
from crankwise.trainer.labelling.plan import PressurePlan, Span
from crankwise.trainer.labelling.tdc import TdcEvidence, can_peak_at
from crankwise.trainer.sources import Source

# From a throttled idle to a highly boosted engine, for the campaign's median run.
CAMPAIGN_INTAKE_BAR = (0.17, 6.5)
# A single run may be more extreme, such as an overrun with the throttle shut.
RUN_INTAKE_BAR = (0.12, 8.0)

# An uncertainty spans so many standard deviations either way, and so holds 95 % of cases.
UNCERTAINTY_SDS = 2.0
# An error of more standard deviations than these is no accident. A gentle, early burn can pass
# for compression and make TDC look late, and nothing as common makes it look early.
CERTAINLY_EARLY_SDS = 2.0
CERTAINLY_LATE_SDS = 3.0
# Labelling stops at a certain error outside these. A smaller one gets a note.
MOTORED_ERRORS_DEG = (-5.0, 5.0)
FIRED_ERRORS_DEG = (-6.5, 6.5)
# These hold for fewer fired runs than `MIN_PEERS`, whose median cannot outvote an unusual burn.
FEW_FIRED_ERRORS_DEG = (-7.0, 8.5)
MIN_PEERS = 3
# These hold for each fired run, since among many some burn will be unusual.
SINGLE_FIRED_ERRORS_DEG = (-9.0, 12.0)
# A smaller correction is less sure than the stated TDC may be.
SMALLEST_CORRECTION_DEG = 0.5
MAX_RUNS_NAMED = 5


@dataclass(frozen=True)
class SetupEvidence:
    """What one cylinder's mean cycle in one run says of the set-up."""

    source: Source
    cylinder: int
    peak_deg: float
    intake_bar: float
    """The absolute pressure at which its compression starts."""
    tdc: TdcEvidence | None
    """None where no cycle is usable, or the peak lies where no engine has it."""


@dataclass(frozen=True)
class TdcEstimate:
    """Where some runs together put TDC."""

    error_deg: float
    """How much later the true TDC is than the stated one."""
    uncertainty_deg: float
    """The true error lies within this of `error_deg`, in about 95 % of cases."""
    is_motored: bool
    """It comes from motored runs. Otherwise it comes from the compression of fired ones."""
    runs: int

    def __str__(self) -> str:
        kind = "motored" if self.is_motored else "fired"
        runs = f"1 {kind} run" if self.runs == 1 else f"{self.runs} {kind} runs"
        return (
            f"{abs(self.error_deg):.1f}° ± {self.uncertainty_deg:.1f}° "
            f"{_direction(self.error_deg)} than stated, from {runs}"
        )


@dataclass(frozen=True)
class Setup:
    """The verdict on a set-up that is fit to go on with."""

    tdc: TdcEstimate | None = None
    motored_errors_deg: dict[str, float] = field(default_factory=dict)
    """The TDC error that each motored run shows, by its name."""
    notes: list[str] = field(default_factory=list)


def judge_setup(plan: PressurePlan, evidence: Sequence[SetupEvidence]) -> Setup:
    """Raises `InputError` at a mistake, unless the checks are turned off."""
    if plan.settings.check_pressure and evidence:
        _check_peaks(plan, evidence)
        _check_tdc(plan, evidence)
        _check_unit(evidence)
    estimate = _estimate(evidence)
    if estimate is None:
        return Setup()

    motored_errors = defaultdict(list)
    for item in evidence:
        if item.tdc and item.tdc.is_motored:
            motored_errors[item.source.name].append(item.tdc.error_deg)
    return Setup(
        tdc=estimate,
        motored_errors_deg={
            name: round(float(np.mean(errors)), 2) for name, errors in motored_errors.items()
        },
        notes=_correction_notes(plan, estimate) + _disagreement_notes(evidence, estimate),
    )


def _estimate(evidence: Sequence[SetupEvidence]) -> TdcEstimate | None:
    """From the motored runs where there are any, since they are far the surer."""
    motored = [item for item in evidence if item.tdc and item.tdc.is_motored]
    return _combined(motored or evidence)


def _combined(evidence: Sequence[SetupEvidence]) -> TdcEstimate | None:
    """The weighted median, so that an odd run does not move it."""
    opinions = [item.tdc for item in evidence if item.tdc]
    if not opinions:
        return None
    errors = np.array([opinion.error_deg for opinion in opinions])
    sds = np.array([opinion.sd_deg for opinion in opinions])
    error = _weighted_median(errors, sds**-2)
    # The runs share one engine's bias, so more of them never beat the surest one.
    scatter = _weighted_median(np.abs(errors - error), sds**-2)
    return TdcEstimate(
        error_deg=round(error, 2),
        uncertainty_deg=round(UNCERTAINTY_SDS * float(np.hypot(sds.min(), scatter)), 2),
        is_motored=opinions[0].is_motored,
        runs=len({item.source.name for item in evidence if item.tdc}),
    )


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    below = np.cumsum(weights[order]) - weights[order] / 2
    return float(np.interp(weights.sum() / 2, below, values[order]))


def _check_peaks(plan: PressurePlan, evidence: Sequence[SetupEvidence]) -> None:
    misplaced = [item for item in evidence if not can_peak_at(item.peak_deg)]
    if misplaced:
        peak_deg = misplaced[0].peak_deg
        side = "after" if peak_deg > 0 else "before"
        raise InputError(
            f"{_place(misplaced[0], evidence)}: its pressure peaks {abs(peak_deg):.0f}° {side} "
            f"TDC, so TDC is not where it is said to be. {_extent(misplaced, evidence)}"
            f"Check {plan.tdc_keys} and [engine] firing_order. {ADVICE}"
        )


def _check_tdc(plan: PressurePlan, evidence: Sequence[SetupEvidence]) -> None:
    for cylinder in sorted({item.cylinder for item in evidence}):
        runs = [item for item in evidence if item.cylinder == cylinder]
        estimate = _estimate(runs)
        if estimate is None:
            continue
        sd_deg = estimate.uncertainty_deg / UNCERTAINTY_SDS
        if _is_surely_outside(_fair_errors(estimate), estimate.error_deg, sd_deg):
            nearest = min(runs, key=lambda item: _distance_deg(item, estimate))
            raise InputError(
                f"{_place(nearest, evidence)}: the pressure puts TDC {estimate}. "
                f"Check {plan.tdc_keys}, and [engine]. {ADVICE}"
            )

    odd = [item for item in evidence if item.tdc and _is_impossible_alone(item.tdc)]
    if odd:
        raise InputError(
            f"{_place(odd[0], evidence)}: its pressure puts TDC {_combined(odd[:1])}. "
            f"{_extent(odd, evidence)}Check {plan.tdc_keys}, and how it was recorded. {ADVICE}"
        )


def _fair_errors(estimate: TdcEstimate) -> Span:
    if estimate.is_motored:
        return MOTORED_ERRORS_DEG
    return FIRED_ERRORS_DEG if estimate.runs >= MIN_PEERS else FEW_FIRED_ERRORS_DEG


def _distance_deg(item: SetupEvidence, estimate: TdcEstimate) -> float:
    if item.tdc is None or item.tdc.is_motored != estimate.is_motored:
        return np.inf
    return abs(item.tdc.error_deg - estimate.error_deg)


def _is_impossible_alone(tdc: TdcEvidence) -> bool:
    fair_errors = MOTORED_ERRORS_DEG if tdc.is_motored else SINGLE_FIRED_ERRORS_DEG
    return _is_surely_outside(fair_errors, tdc.error_deg, tdc.sd_deg)


def _is_surely_outside(fair_errors: Span, error_deg: float, sd_deg: float) -> bool:
    earliest_deg = min(fair_errors[0], -CERTAINLY_EARLY_SDS * sd_deg)
    latest_deg = max(fair_errors[1], CERTAINLY_LATE_SDS * sd_deg)
    return not earliest_deg <= error_deg <= latest_deg


def _check_unit(evidence: Sequence[SetupEvidence]) -> None:
    median_run = sorted(evidence, key=lambda item: item.intake_bar)[len(evidence) // 2]
    lowest, highest = CAMPAIGN_INTAKE_BAR
    if lowest <= median_run.intake_bar <= highest:
        lowest, highest = RUN_INTAKE_BAR
    odd = [item for item in evidence if not lowest <= item.intake_bar <= highest]
    if odd:
        raise InputError(
            f"{_place(odd[0], evidence)}: its compression implies an intake pressure of "
            f"{odd[0].intake_bar:.3g} bar, so the pressure is probably not in bar, or not in the "
            f"unit that it states. {_extent(odd, evidence)}Set [data] bar_per_unit: 1 for bar, "
            f"10 for MPa, 0.01 for kPa, or the sensor's bar a volt. {ADVICE}"
        )


def _correction_notes(plan: PressurePlan, estimate: TdcEstimate) -> list[str]:
    if estimate.is_motored and abs(estimate.error_deg) >= SMALLEST_CORRECTION_DEG:
        return [
            f"The pressure puts TDC {estimate}. To follow it, set [data] tdc_offset_deg = "
            f"{plan.tdc_offset_deg + estimate.error_deg:.1f}."
        ]
    if abs(estimate.error_deg) > estimate.uncertainty_deg:
        return [
            f"The pressure puts TDC {estimate}. Each degree moves IMEP by several per cent, so "
            f"check {plan.tdc_keys}. A motored run among the files would settle it."
        ]
    return []


def _disagreement_notes(evidence: Sequence[SetupEvidence], campaign: TdcEstimate) -> list[str]:
    """Names the runs that put TDC elsewhere than the others do."""
    fired = _combined([item for item in evidence if item.tdc and not item.tdc.is_motored])
    odd = []
    for item in evidence:
        if item.tdc is None:
            continue
        usual = campaign
        if fired and fired.runs >= MIN_PEERS and not item.tdc.is_motored:
            usual = fired  # fired runs share a bias
        difference = item.tdc.error_deg - usual.error_deg
        if abs(difference) > UNCERTAINTY_SDS * item.tdc.sd_deg:
            name = _place(item, evidence, item.source.name)
            odd.append(f"{name} ({abs(difference):.1f}° {_direction(difference)})")
    if not odd:
        return []
    named = ", ".join(odd[:MAX_RUNS_NAMED])
    if len(odd) > MAX_RUNS_NAMED:
        named += f" and {len(odd) - MAX_RUNS_NAMED} more"
    return [
        f"These runs disagree with the others on where TDC is: {named}. "
        "Check whether the encoder slipped or the rig was changed."
    ]


def _direction(error_deg: float) -> str:
    return "later" if error_deg > 0 else "earlier"


def _place(item: SetupEvidence, evidence: Sequence[SetupEvidence], name: str = "") -> str:
    """The run, by its path unless it has a `name`, and its cylinder where there are several."""
    name = name or str(item.source.path)
    if all(other.cylinder == 1 for other in evidence):
        return name
    return f"{name}, cylinder {item.cylinder}"


def _extent(odd: Sequence[SetupEvidence], evidence: Sequence[SetupEvidence]) -> str:
    """A sentence that tells a mistake in one file from one in the config."""
    runs = len({item.source.name for item in evidence})
    odd_runs = len({item.source.name for item in odd})
    if runs == 1:
        return ""
    if odd_runs == 1:
        return "No other run shows that, so leave this one out unless it can be repaired. "
    return f"{odd_runs} of the {runs} runs show that. "
