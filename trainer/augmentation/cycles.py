"""Makes the synthetic cycles of one cylinder."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from crankwise.codegen.acquisition.timed import CRANK_SPEED, timed_of
from crankwise.codegen.fixed import Floats, Ints, nearest
from crankwise.codegen.ir.graph import RPM, SAMPLES
from crankwise.codegen.program import Signal
from crankwise.trainer.augmentation.background import Backgrounds
from crankwise.trainer.augmentation.crankshaft import Crankshaft
from crankwise.trainer.augmentation.pressure import ANGLES, DurationTrend, with_shifted_burn
from crankwise.trainer.augmentation.response import Response, at_fitted_angles
from crankwise.trainer.augmentation.ringing import with_ringing
from crankwise.trainer.features.channel import Span
from crankwise.trainer.labelling.plan import PressurePlan

SYNTHETIC_PER_REAL = 6
FEWEST_SYNTHETIC = 4000
MOST_SYNTHETIC = 14_000
FITTED_CYCLES = 1000  # enough for the response
BATCH = 256

# The shares of each kind of synthetic cycle. The rest burn where the campaign's own cycles do.
MISFIRE_SHARE = 0.13
EVEN_SHARE = 0.25  # spread over the whole trained range, and about the class limits
TOO_EARLY_SHARE = 0.14
TOO_LATE_SHARE = 0.08
# Whatever their kind, the last ones knock unless they are too late to. The signal check learns
# from the first ones what is sound, so that it still refuses heavy knock.
KNOCKING_SHARE = 0.25

BEYOND_RANGE_DEG = 30  # how far past the trained range an estimate is taught to stay at its end
EARLIEST_CA50_DEG = -45  # any earlier, and the burn would start before the pressure curve does
NUDGE_DEG = 2.0  # the scatter about a real cycle's CA50
ABOUT_LIMITS_DEG = 4.0
DONOR_SCATTER_DEG = 5.0  # how far from the wanted CA50 the real burn may lie that is shifted there
MISFIRE_HEAT = 0.05  # the most that a misfire releases, as a share of a burn's heat
QUIETEST_OF = 4
MOST_GAIN = 1.6  # times either way; a knock sensor lies within about 30 % of its rating

# Standard deviations of logarithms, from what engines and sensors do.
DURATION_SCATTER = 0.1  # the coefficient of variation of burn duration in a lean engine
HEAT_SCATTER = 0.15
TUNING_SCATTER = 0.02  # 100 K softens aluminium by 4 %, which lowers resonances by 2 %


@dataclass(frozen=True)
class RealCycles:
    """One cylinder's training cycles."""

    inputs: dict[str, Any]
    """As the firmware takes them."""
    pressure: np.ndarray
    """In bar, at `ANGLES`."""
    ca50: Floats
    """NaN for a misfire."""
    ca10: Floats
    ca90: Floats
    heat_j: Floats
    runs: Ints

    @property
    def duration_deg(self) -> Floats:
        return self.ca90 - self.ca10


@dataclass(frozen=True)
class SyntheticBatch:
    hosts: Ints
    """For each synthetic cycle, the real one whose valves and noise it has."""
    ca50: Floats
    """NaN for a misfire."""
    ca10: Floats
    ca90: Floats
    inputs: dict[str, Any]


@dataclass(frozen=True)
class Wanted:
    """Where the synthetic burns are to lie, in degrees after TDC."""

    trained_range: tuple[float, float]
    class_limits: tuple[float, ...]
    seed: int


def synthetic_cycles(
    plan: PressurePlan, signal: Signal, span: Span, real: RealCycles, wanted: Wanted
) -> Iterator[SyntheticBatch]:
    """Only the samples in `span` are changed, since the features take no others."""
    if np.isnan(real.ca50).all():
        return
    rng = np.random.default_rng(wanted.seed)
    count = min(max(SYNTHETIC_PER_REAL * len(real.ca50), FEWEST_SYNTHETIC), MOST_SYNTHETIC)
    waves = real.inputs[SAMPLES].reshape(len(real.ca50), signal.samples, -1)
    rpm = np.maximum(real.inputs[RPM][:, 0], 1)
    speeds = rpm / rpm.max()

    angles = (np.arange(signal.samples) - signal.samples // 2) * signal.cycle_deg / signal.samples
    changed = slice(*np.clip(np.searchsorted(angles, ANGLES[[0, -1]]), *span))
    some = slice(None, None, 1 + len(waves) // FITTED_CYCLES)
    fitted_waves = at_fitted_angles(waves[some], angles)
    response = Response.fitted(real.pressure[some], speeds[some], fitted_waves)
    caused = np.concatenate(
        [
            response.to(real.pressure[batch], speeds[batch], angles[changed])
            for batch in _batches(len(waves))
        ]
    )

    timed = timed_of(signal)
    crankshaft = None
    if timed and timed.crank:
        crankshaft = Crankshaft(
            plan, timed.crank, real.pressure, real.inputs[CRANK_SPEED], rpm, real.runs
        )

    backgrounds = Backgrounds(waves[:, changed] - signal.counts_at_zero - caused, real.runs)
    hosts = _quiet_hosts(speeds, caused.std(axis=1).sum(axis=1), count, rng)
    burns = _drawn_burns(real, rpm, hosts, wanted, rng)
    gain = MOST_GAIN ** rng.uniform(-1, 1, count)
    tuning = rng.lognormal(0, TUNING_SCATTER, count)

    for batch in _batches(count):
        host = hosts[batch]
        donor = burns.donors[batch]
        ca50 = burns.ca50[batch]
        stretch = burns.stretch[batch]
        pressure = with_shifted_burn(
            plan, real.pressure[donor], real.ca50[donor], ca50, stretch, burns.heat[batch]
        )
        vibration = response.to(pressure, speeds[host] * tuning[batch], angles[changed])
        records = waves[host]
        heard = (backgrounds.like(host, rng) + vibration) * gain[batch, None, None]
        knocking = burns.knocks[batch]
        heard[knocking] = with_ringing(
            heard[knocking], angles[changed], ca50[knocking], rpm[host][knocking], rng
        )
        records[:, changed] = nearest(np.clip(heard + signal.counts_at_zero, *signal.limits))

        inputs = {name: rows[host] for name, rows in real.inputs.items() if name != SAMPLES}
        inputs[SAMPLES] = records.reshape(len(batch), -1)
        if crankshaft:
            inputs[CRANK_SPEED] = crankshaft.speeds_with(pressure, host, rng)
        ca50 = np.where(burns.is_misfire[batch], np.nan, ca50)
        ca10 = ca50 + stretch * (real.ca10[donor] - real.ca50[donor])
        ca90 = ca50 + stretch * (real.ca90[donor] - real.ca50[donor])
        yield SyntheticBatch(host, ca50, ca10, ca90, inputs)


@dataclass(frozen=True)
class _Burns:
    """Arrays have an entry for each synthetic cycle."""

    donors: Ints
    """The real cycle whose burn is shifted."""
    ca50: Floats
    stretch: Floats
    """The duration over the donor's."""
    heat: Floats
    """Likewise, and next to none for a misfire."""
    is_misfire: np.ndarray
    knocks: np.ndarray


def _drawn_burns(
    real: RealCycles, rpm: Floats, hosts: Ints, wanted: Wanted, rng: np.random.Generator
) -> _Burns:
    """One for each host. `rpm` is that of each real cycle."""
    count = len(hosts)
    burning = np.flatnonzero(np.isfinite(real.ca50))
    chosen, ca50 = _choose_burns(real.ca50[burning], wanted, count, rng)
    donors = burning[chosen]
    is_misfire = rng.random(count) < MISFIRE_SHARE

    trend = DurationTrend.fitted(
        real.duration_deg[burning], real.ca50[burning], rpm[burning], real.heat_j[burning]
    )
    # Nothing shows how long a burn lasts past the trained range. So there, every other one is any
    # real burn, at its own duration.
    low, high = wanted.trained_range
    keeps_duration = ((ca50 < low) | (ca50 > high)) & (rng.random(count) < 0.5)
    donors[keeps_duration] = rng.choice(burning, keeps_duration.sum())
    lasts_as_at = np.where(keeps_duration, real.ca50[donors], ca50)
    stretch = trend.stretch(real.ca50[donors], lasts_as_at, rpm[hosts] / rpm[donors])
    stretch *= rng.lognormal(0, DURATION_SCATTER, count)

    heat = rng.lognormal(0, HEAT_SCATTER, count)
    heat[is_misfire] *= MISFIRE_HEAT * rng.random(is_misfire.sum())
    is_among_last = np.arange(count) >= (1 - KNOCKING_SHARE) * count
    knocks = is_among_last & ~is_misfire & (ca50 < high)
    return _Burns(donors, ca50, stretch, heat, is_misfire, knocks)


def _batches(count: int) -> list[Ints]:
    return np.array_split(np.arange(count), 1 + count // BATCH)


def _quiet_hosts(speeds: Floats, loudness: Floats, count: int, rng: np.random.Generator) -> Ints:
    """At all speeds, cycles with a faint burn, of which an imperfect fit leaves least behind."""
    by_speed = np.argsort(speeds, kind="stable")
    reach = 1 + len(speeds) // 15
    centres = rng.integers(len(speeds), size=(count, 1))
    places = centres + rng.integers(-reach, reach, (count, QUIETEST_OF))
    candidates = by_speed[np.clip(places, 0, len(speeds) - 1)]
    return candidates[np.arange(count), loudness[candidates].argmin(axis=1)]


def _choose_burns(
    real_ca50: Floats, wanted: Wanted, count: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """For each synthetic cycle, the real burn that is shifted, and the CA50 that it gets."""
    low, high = wanted.trained_range
    limits = wanted.class_limits
    about_limits = (low, high)
    if limits:
        about_limits = (limits[0] - ABOUT_LIMITS_DEG, limits[-1] + ABOUT_LIMITS_DEG)
    ranges = np.array(
        [
            (low, high),
            about_limits,
            (max(low - BEYOND_RANGE_DEG, min(EARLIEST_CA50_DEG, low)), low),
            (high, high + BEYOND_RANGE_DEG),
        ]
    )
    shares = np.array([EVEN_SHARE / 2, EVEN_SHARE / 2, TOO_EARLY_SHARE, TOO_LATE_SHARE])
    drawn_ranges = ranges[rng.choice(len(ranges), count, p=shares / shares.sum())]
    spread_ca50 = rng.uniform(drawn_ranges[:, 0], drawn_ranges[:, 1])

    # A burn's shape changes with its phasing, so the donor is a cycle that burns near the target.
    scatter = DONOR_SCATTER_DEG * rng.normal(size=count)
    earliest_ca50 = min(real_ca50.min() + DONOR_SCATTER_DEG, np.median(real_ca50))
    earliest_donors = earliest_ca50 - np.abs(scatter)
    latest_donors = real_ca50.max() - DONOR_SCATTER_DEG * np.abs(rng.normal(size=count))
    donor_ca50 = np.clip(spread_ca50 + scatter, earliest_donors, latest_donors)
    by_ca50 = np.argsort(real_ca50)
    places = np.searchsorted(real_ca50[by_ca50], donor_ca50) + rng.integers(-5, 5, count)
    near_donors = by_ca50[np.clip(places, 0, len(by_ca50) - 1)]

    any_donors = rng.integers(len(real_ca50), size=count)
    nudged_ca50 = real_ca50[any_donors] + NUDGE_DEG * rng.normal(size=count)
    is_spread = rng.random(count) < shares.sum()
    donors = np.where(is_spread, near_donors, any_donors)
    return donors, np.where(is_spread, spread_ca50, nudged_ca50)
