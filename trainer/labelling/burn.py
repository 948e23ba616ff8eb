"""Whether each cycle burnt, and when: CA10, CA50 and CA90 from its cumulative heat release."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from crankwise.codegen.fixed import Floats
from crankwise.trainer.labelling.combustion import JOULES_PER_BAR_CM3, setting_window, within
from crankwise.trainer.labelling.plan import PressurePlan, Span

# The window of a late burn stays open for so long after its CA50: as long as the usual window
# does for a CA50 of 45°.
AFTER_CA50_DEG = 45.0
# Each pass moves the window's end most of the way to where it settles.
FOLLOWING_PASSES = 6
# An exhaust may open this much sooner than usual, and its backflow into a misfire looks like heat.
EARLY_EXHAUST_DEG = 25.0

# A burn is unfinished where more of its heat than this is missed, since then its CA90 is.
UNFINISHED_SHARE = 0.1
# It is also unfinished where so much of its heat comes just before the exhaust opens.
LAST_STRETCH_DEG = 10.0
LAST_STRETCH_SHARE = 0.05
# Late in the stroke the large volume magnifies noise, so the heat is averaged over this.
TAIL_AVERAGE_DEG = 8.0

# No error of gamma, or of up to 12° in TDC, fakes this share of the compressed charge's energy.
PLAIN_BURN_HEAT = 1.0
# Boost raises the charge's energy but not the fuel that an idle needs, which is about twice this
# heat for each unit of swept volume.
LEAST_BURN_BAR = 1.0
# A light burn must raise the pressure by this share over that at equal volume before TDC.
LEAST_PRESSURE_GAIN = 0.05
# Here an error in TDC changes that gain most.
NEAR_TDC_DEG = (20.0, 40.0)


@dataclass(frozen=True)
class Burn:
    """Arrays with an entry for each cycle. The angles are NaN where nothing burnt."""

    ca10: Floats
    ca50: Floats
    ca90: Floats
    heat_j: Floats
    is_unfinished: np.ndarray
    """The burn went on outside the stretch that was measured, so its angles are too early."""


def find_burn(
    plan: PressurePlan, pegged: Floats, heat: Floats, angles: Floats, compression: Span
) -> Burn:
    """From absolute pressure in bar and cumulative heat in joules, both shaped (cycle, sample)."""
    window_start, window_end = plan.settings.burn_window_deg
    is_in_window = setting_window(angles, (window_start, window_end), "burn_window_deg")
    rise = _Rise.largest(heat[:, is_in_window], angles[is_in_window])
    telling_heat_j = rise.heat_j
    if plan.follows_late_burns:
        surely_closed_deg = max(window_end, plan.exhaust_opens_deg - EARLY_EXHAUST_DEG)
        is_sought = within(angles, (window_start, surely_closed_deg))
        telling_heat_j = _largest_rise_j(heat[:, is_sought])
    has_burnt = _has_burnt(plan, pegged, angles, compression, telling_heat_j)

    if plan.follows_late_burns:
        is_closed = within(angles, (window_start, plan.exhaust_opens_deg))
        for _ in range(FOLLOWING_PASSES):
            ends = np.where(has_burnt, rise.angle_at(0.5) + AFTER_CA50_DEG, window_end)
            if (ends <= window_end).all():
                break
            rise = _Rise.largest(heat[:, is_closed], angles[is_closed], np.fmax(ends, window_end))

    return Burn(
        ca10=np.where(has_burnt, rise.angle_at(0.1), np.nan),
        ca50=np.where(has_burnt, rise.angle_at(0.5), np.nan),
        ca90=np.where(has_burnt, rise.angle_at(0.9), np.nan),
        heat_j=rise.heat_j,
        is_unfinished=has_burnt & _is_unfinished(plan, heat, angles, compression, rise.heat_j),
    )


@dataclass(frozen=True)
class _Rise:
    """Each cycle's largest rise of cumulative heat."""

    angles: Floats
    burnt_share: Floats
    """Shaped (cycle, sample): 0 up to the start of the rise, and 1 at its top."""
    heat_j: Floats

    @classmethod
    def largest(cls, heat: Floats, angles: Floats, ends_deg: Floats | None = None) -> "_Rise":
        """With `ends_deg`, each cycle's rise must end by its own angle."""
        above_lowest = heat - np.minimum.accumulate(heat, axis=1)
        if ends_deg is not None:
            above_lowest[angles > ends_deg[:, None]] = 0
        top = above_lowest.argmax(axis=1)
        heat_j = above_lowest.max(axis=1)

        samples = np.arange(len(angles))
        start = np.where(samples <= top[:, None], heat, np.inf).argmin(axis=1)
        at_start = np.take_along_axis(heat, start[:, None], axis=1)
        burnt_share = (heat - at_start) / np.maximum(heat_j, 1e-30)[:, None]
        burnt_share[samples < start[:, None]] = 0
        return cls(angles, burnt_share, heat_j)

    def angle_at(self, share: float) -> Floats:
        """Where each cycle first reaches this share of its rise, between samples."""
        cycles = np.arange(len(self.heat_j))
        after = np.maximum((self.burnt_share >= share).argmax(axis=1), 1)
        below = self.burnt_share[cycles, after - 1]
        above = self.burnt_share[cycles, after]
        fraction = (share - below) / np.maximum(above - below, 1e-30)
        return self.angles[after - 1] + fraction * (self.angles[1] - self.angles[0])


def _largest_rise_j(heat: Floats) -> Floats:
    return (heat - np.minimum.accumulate(heat, axis=1)).max(axis=1)


def _has_burnt(
    plan: PressurePlan, pegged: Floats, angles: Floats, compression: Span, heat_j: Floats
) -> np.ndarray:
    charge_j = _charge_energy_j(plan, pegged, angles, compression)
    if plan.misfire_heat_is_stated:
        return heat_j > plan.settings.misfire_heat * charge_j

    least_fuel_j = LEAST_BURN_BAR * plan.geometry.swept_cm3 * JOULES_PER_BAR_CM3
    has_heat = heat_j > np.minimum(plan.settings.misfire_heat * charge_j, least_fuel_j)
    has_gain = _pressure_gain(plan, pegged, angles, compression) > LEAST_PRESSURE_GAIN
    return (heat_j > PLAIN_BURN_HEAT * charge_j) | (has_heat & has_gain)


def _charge_energy_j(
    plan: PressurePlan, pegged: Floats, angles: Floats, compression: Span
) -> Floats:
    """The internal energy that each cycle's charge would have at TDC without a burn."""
    exponent = plan.polytropic_exponent
    clearance_cm3 = plan.geometry.clearance_cm3
    is_compressing = setting_window(angles, compression, "pegging_deg")
    ratios = plan.geometry.volume_cm3(angles[is_compressing]) / clearance_cm3
    unfired_bar = (pegged[:, is_compressing] * ratios**exponent).mean(axis=1)
    return np.abs(unfired_bar) * clearance_cm3 / (exponent - 1) * JOULES_PER_BAR_CM3


def _pressure_gain(plan: PressurePlan, pegged: Floats, angles: Floats, compression: Span) -> Floats:
    """The logarithm of the pressure after TDC over that at the same volume before it.

    Only heat makes it positive, whatever gamma and the compression ratio are, or else an error in
    TDC. That error shows more near TDC than far from it, and so it can be taken out.
    """

    def gain_over(span: Span) -> Floats:
        after = pegged[:, within(angles, span)].mean(axis=1)
        before = pegged[:, within(-angles, span)].mean(axis=1)
        return np.log(np.maximum(after, 1e-9) / np.maximum(before, 1e-9))

    def tdc_sensitivity(span: Span) -> float:
        first, last = np.log(plan.geometry.volume_cm3(np.array(span)))
        return (last - first) / (span[1] - span[0])

    far_deg = (-compression[1], -compression[0])
    far_gain = gain_over(far_deg)
    magnification = tdc_sensitivity(NEAR_TDC_DEG) / tdc_sensitivity(far_deg)
    from_tdc_error = (gain_over(NEAR_TDC_DEG) - far_gain) / max(magnification - 1, 1)
    return far_gain - from_tdc_error


def _is_unfinished(
    plan: PressurePlan, heat: Floats, angles: Floats, compression: Span, heat_j: Floats
) -> np.ndarray:
    step_deg = angles[1] - angles[0]
    is_closed = within(angles, (min(compression[1], 0), plan.exhaust_opens_deg))
    averaged = uniform_filter1d(heat, max(round(TAIL_AVERAGE_DEG / step_deg), 1))[:, is_closed]
    whole_j = _largest_rise_j(averaged)
    is_cut_by_window = heat_j < (1 - UNFINISHED_SHARE) * whole_j

    last_stretch_j = averaged[:, -1] - averaged[:, -1 - round(LAST_STRETCH_DEG / step_deg)]
    is_cut_by_exhaust = last_stretch_j > LAST_STRETCH_SHARE * whole_j
    return is_cut_by_window | is_cut_by_exhaust
