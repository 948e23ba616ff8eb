"""What a combustion analyser reports for each cycle of one cylinder."""

from dataclasses import dataclass

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.trainer.labelling import combustion, filters
from crankwise.trainer.labelling.burn import find_burn
from crankwise.trainer.labelling.columns import COLUMNS
from crankwise.trainer.labelling.peak import peak_deg
from crankwise.trainer.labelling.plan import PressurePlan

# The columns that come from the pressure: all but the speed.
INDICATED = [name for name in COLUMNS if name != "rpm"]

# The compression and expansion strokes.
HIGH_PRESSURE_DEG = (-180.0, 180.0)
# Knock rings in here, and the cylinder's own valves do not.
KNOCK_WINDOW_DEG = (-40.0, 70.0)
LATEST_SPARK_DEG = 5.0  # from here on every swing counts as knock, whenever the burn starts
# The steepest rise and the peak lie in here, clear of the valves' noise. It reaches well beyond
# the knock window, so that the filters have settled there.
NEAR_TDC_DEG = (-90.0, 110.0)


@dataclass(frozen=True)
class Indicated:
    """The analysis of some cycles."""

    columns: dict[str, Floats]
    """By their names in `labels.csv`, with a value for each cycle, or NaN."""
    is_unfinished: np.ndarray
    """For each cycle, whether its burn went on outside the stretch that was measured."""
    pegged_bar: Floats
    """Shaped (cycle, sample)."""
    heat_j: Floats
    """Cumulative, and shaped (cycle, sample). It is 0 as compression ends, and NaN in the
    exhaust and intake strokes."""
    no_knock_reason: str | None
    """Why `knock_bar` is NaN, where it is."""


def indicate(
    plan: PressurePlan,
    pressure_bar: Floats,
    angles: Floats,
    rpm: Floats | None = None,
    recorded_rate_hz: float | None = None,
) -> Indicated:
    """Analyse one cylinder's cycles.

    `pressure_bar` is shaped (cycle, sample) and may have any offset. `angles` are each sample's
    degrees after firing TDC, and `rpm` has each cycle's speed. `recorded_rate_hz` is for pressure
    that was sampled in time and then brought to crank angle.
    """
    compression = combustion.compression_deg(plan, pressure_bar.mean(axis=0), angles)
    pegged = combustion.pegged_pressure(plan, pressure_bar, angles, compression)

    is_high = combustion.within(angles, HIGH_PRESSURE_DEG)
    high_angles = angles[is_high]
    high_bar = pegged[:, is_high]
    high_heat = combustion.released_heat(plan, high_bar, high_angles, rpm)
    burn = find_burn(plan, high_bar, high_heat, high_angles, compression)

    heat = np.full(pegged.shape, np.nan)
    is_compressing = combustion.setting_window(high_angles, compression, "pegging_deg")
    heat[:, is_high] = high_heat - high_heat[:, is_compressing].mean(axis=1, keepdims=True)

    is_near_tdc = combustion.within(angles, NEAR_TDC_DEG)
    near_angles = angles[is_near_tdc]
    near_bar = pegged[:, is_near_tdc]
    smooth_bar = filters.pressure_without_ringing(
        plan, near_bar, near_angles, rpm, KNOCK_WINDOW_DEG
    )
    step_deg = angles[1] - angles[0]

    volume = plan.geometry.volume_cm3(angles)
    swept_shares = (np.roll(volume, -1) - np.roll(volume, 1)) / 2 / plan.geometry.swept_cm3
    net_imep = (pegged * swept_shares).sum(axis=1)
    gross_imep = (high_bar * swept_shares[is_high]).sum(axis=1)

    burn_starts_deg = np.fmin(burn.ca10, LATEST_SPARK_DEG)
    knock, no_knock_reason = _knock_bar(
        plan, near_bar, near_angles, rpm, recorded_rate_hz, burn_starts_deg
    )
    columns = {
        "ca10": burn.ca10,
        "ca50": burn.ca50,
        "ca90": burn.ca90,
        "burn_duration_deg": burn.ca90 - burn.ca10,
        "heat_j": burn.heat_j,
        "imep_bar": net_imep,
        "imep_gross_bar": gross_imep,
        "pmep_bar": net_imep - gross_imep,
        "peak_bar": pegged.max(axis=1),
        "peak_deg": peak_deg(near_bar, smooth_bar, near_angles),
        "max_rise_bar_deg": np.diff(smooth_bar).max(axis=1) / step_deg,
        "knock_bar": knock,
    }
    return Indicated(columns, burn.is_unfinished, pegged, heat, no_knock_reason)


def _knock_bar(
    plan: PressurePlan,
    pressure_bar: Floats,
    angles: Floats,
    rpm: Floats | None,
    recorded_rate_hz: float | None,
    burn_starts_deg: Floats,
) -> tuple[Floats, str | None]:
    """Each cycle's amplitude of ringing, and the reason if any cycle has none."""
    amplitudes = np.full(len(pressure_bar), np.nan)
    if rpm is None:
        return amplitudes, "its filter needs the speed. Set [data] speed or speed_rpm"

    rates_hz = np.minimum(filters.sample_rates_hz(angles, rpm), recorded_rate_hz or np.inf)
    mode_hz = filters.first_mode_hz(plan)
    needed_hz = filters.MIN_SAMPLES_PER_RING * mode_hz
    is_fine = rates_hz >= needed_hz
    if is_fine.any():
        amplitudes[is_fine] = filters.ringing_amplitude(
            plan,
            pressure_bar[is_fine],
            angles,
            rpm[is_fine],
            KNOCK_WINDOW_DEG,
            burn_starts_deg[is_fine],
        )
    if is_fine.all():
        return amplitudes, None
    which = "the slower cycles' pressure" if is_fine.any() else "the pressure"
    reason = (
        f"{which} is sampled too coarsely: at {rates_hz.min() / 1000:.1f} kHz, where this "
        f"bore's ringing at {mode_hz / 1000:.1f} kHz needs {needed_hz / 1000:.1f} kHz"
    )
    if recorded_rate_hz and recorded_rate_hz >= needed_hz:
        reason += ". The recording itself is fine enough, so raise [data] samples_per_cycle"
    return amplitudes, reason
