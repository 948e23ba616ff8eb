"""The single-zone analysis of cylinder pressure: pegging, and apparent heat release.

Pressure is in bar and shaped (cycle, sample). Angles are degrees after firing TDC, at even steps.
"""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import make_interp_spline

from crankwise.codegen.fixed import Floats
from crankwise.trainer.config import SettingError
from crankwise.trainer.labelling.filters import smoothed_heat
from crankwise.trainer.labelling.plan import PressurePlan, Span

JOULES_PER_BAR_CM3 = 0.1
BDC_DEG = -180.0
MIN_WINDOW_SAMPLES = 4

# Where `pegging = "fixed"` knows the pressure, unless the config says: the open intake, at BDC.
FIXED_PEGGING_DEG = (-180.0, -170.0)

# An Atkinson or Miller cycle closes its intake as late as this.
LATEST_INTAKE_CLOSING_DEG = -55.0
# The search for a late closing looks at the pressure up to here, before all but the earliest burns.
CLOSING_SEARCH_END_DEG = -40.0
CLOSING_SEARCH_STEP_DEG = 2.0
# A late closing is believed where it stands out of the noise by so many standard deviations,
LATE_CLOSING_SDS = 5.0
# and explains so many times the misfit that it leaves.
LATE_CLOSING_GAIN = 3.0
# A valve throttles the flow well before it seats, so the polytrope is pure only a little later.
SETTLING_DEG = 6.0
# The least stretch of compression that gives a steady offset.
SHORTEST_PEGGING_DEG = 20.0

# Brunt's fit of gamma to temperature, as the coefficients of 1, T and T squared.
BRUNT_GAMMA = (1.338, -6e-5, 1e-8)
BRUNT_KELVIN = np.arange(0.0, 3001.0, 10.0)
# The charge's temperature is tied to so many samples at the start of the compression.
CHARGE_SAMPLES = 8


def within(angles: Floats, span: Span) -> np.ndarray:
    """Whether each angle lies in the span."""
    return (angles >= span[0]) & (angles <= span[1])


def setting_window(angles: Floats, span: Span, key: str) -> np.ndarray:
    """`within`, for a span that the user can set as `[labels] key`."""
    is_inside = within(angles, span)
    if is_inside.sum() < MIN_WINDOW_SAMPLES:
        raise SettingError(
            f"[labels] {key} holds fewer than {MIN_WINDOW_SAMPLES} samples. "
            "Widen it, or check samples_per_cycle."
        )
    return is_inside


def late_intake_closing_deg(plan: PressurePlan, mean: Floats, angles: Floats) -> float | None:
    """Where a mean cycle's compression starts, if that is after the usual pegging window does.

    The pressure is level while the intake is open, and then follows a polytrope.
    """
    usual_start = plan.compression_deg[0]
    is_searched = within(angles, (usual_start, CLOSING_SEARCH_END_DEG))
    if is_searched.sum() < 2 * MIN_WINDOW_SAMPLES:
        return None
    closings = np.arange(usual_start, LATEST_INTAKE_CLOSING_DEG, CLOSING_SEARCH_STEP_DEG)
    if not len(closings):
        return None
    trapped = plan.geometry.volume_cm3(np.maximum(angles[is_searched], closings[:, None]))
    shapes = trapped**-plan.polytropic_exponent
    shapes -= shapes.mean(axis=1, keepdims=True)
    pressure = mean[is_searched] - mean[is_searched].mean()
    scales = shapes @ pressure / (shapes**2).sum(axis=1)
    misfits = pressure - scales[:, None] * shapes
    squared_errors = (misfits**2).sum(axis=1)
    best = squared_errors.argmin()
    improvement = squared_errors[0] - squared_errors[best]

    # Noise changes from sample to sample and a wrong shape does not, which tells them apart.
    noise_variance = np.mean(np.diff(misfits[best]) ** 2) / 2
    shape_error = squared_errors[best] - len(pressure) * noise_variance
    shape_error -= 2 * np.sqrt(len(pressure)) * noise_variance  # what chance alone can leave
    if improvement <= max(LATE_CLOSING_SDS**2 * noise_variance, LATE_CLOSING_GAIN * shape_error):
        return None
    return float(closings[best])


def compression_deg(plan: PressurePlan, mean: Floats, angles: Floats) -> Span:
    """A stretch of a mean cycle after its intake has closed, and before its burn."""
    if plan.compression_is_stated:
        return plan.compression_deg
    closing = late_intake_closing_deg(plan, mean, angles)
    if closing is None:
        return plan.compression_deg
    start = closing + SETTLING_DEG
    return start, max(plan.compression_deg[1], start + SHORTEST_PEGGING_DEG)


def pegged_pressure(
    plan: PressurePlan, pressure: Floats, angles: Floats, compression: Span | None = None
) -> Floats:
    """Absolute pressure: each cycle less its sensor's unknown offset.

    `compression` is the result of `compression_deg`, which is found here if it is not given.
    """
    settings = plan.settings
    if settings.pegging == "none":
        return pressure
    if settings.pegging == "fixed":
        is_known = setting_window(angles, settings.pegging_deg or FIXED_PEGGING_DEG, "pegging_deg")
        offsets = pressure[:, is_known].mean(axis=1) - settings.pegging_bar
        return pressure - offsets[:, None]

    compression = compression or compression_deg(plan, pressure.mean(axis=0), angles)
    is_compressing = setting_window(angles, compression, "pegging_deg")
    volume = plan.geometry.volume_cm3(angles[is_compressing])
    polytrope = (volume / plan.geometry.largest_cm3) ** -plan.polytropic_exponent
    _, offsets = np.polyfit(polytrope, pressure[:, is_compressing].T, 1)
    return pressure - offsets[:, None]


def intake_bar(plan: PressurePlan, mean: Floats, angles: Floats) -> float:
    """The absolute pressure at which a mean cycle's compression starts, from its slope alone."""
    closing = late_intake_closing_deg(plan, mean, angles)
    trapped_cm3 = plan.geometry.volume_cm3(np.array(closing or BDC_DEG))
    is_compressing = setting_window(angles, compression_deg(plan, mean, angles), "pegging_deg")
    volume = plan.geometry.volume_cm3(angles[is_compressing])
    polytrope = (volume / trapped_cm3) ** -plan.polytropic_exponent
    scale, _ = np.polyfit(polytrope, mean[is_compressing], 1)
    return float(scale)


def released_heat(
    plan: PressurePlan, pegged: Floats, angles: Floats, rpm: Floats | None = None
) -> Floats:
    """Cumulative apparent heat in joules, from an arbitrary zero, without the chamber's ringing.

    It is internal energy plus work, so that noise is never differentiated. `angles` should hold
    the compression stroke. `rpm` has each cycle's speed, if that is known.
    """
    volume = plan.geometry.volume_cm3(angles)
    if plan.settings.gamma == "temperature":
        energy = _energy_by_temperature(plan, pegged * volume, angles)
    else:
        energy = pegged * volume / (plan.polytropic_exponent - 1)
    work = cumulative_trapezoid(pegged, volume, initial=0)
    return smoothed_heat(plan, energy + work, angles, rpm) * JOULES_PER_BAR_CM3


def _energy_by_temperature(plan: PressurePlan, pv: Floats, angles: Floats) -> Floats:
    """Internal energy, in the unit of `pv`, of a gas whose gamma falls as it gets hotter."""
    start = setting_window(angles, plan.compression_deg, "pegging_deg").argmax()
    charge_pv = pv[:, start : start + CHARGE_SAMPLES].mean(axis=1, keepdims=True)
    pv_per_kelvin = np.maximum(charge_pv, 1e-9) / plan.settings.charge_temperature_k

    gamma = np.polynomial.polynomial.polyval(BRUNT_KELVIN, BRUNT_GAMMA)
    stored = cumulative_trapezoid(1 / (gamma - 1), BRUNT_KELVIN, initial=0)
    return pv_per_kelvin * make_interp_spline(BRUNT_KELVIN, stored, k=1)(pv / pv_per_kelvin)
