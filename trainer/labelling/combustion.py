"""Single-zone heat release: from cylinder pressure to CA10, CA50, CA90 and IMEP."""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d

from crankwise.codegen.fixed import Floats
from crankwise.trainer.config import SettingError
from crankwise.trainer.labelling.plan import PressurePlan

JOULES_PER_BAR_CM3 = 0.1
AT_BDC = (-180.0, -170.0)


def _within(angles: Floats, span: tuple[float, float], key: str) -> np.ndarray:
    inside = (angles >= span[0]) & (angles <= span[1])
    if inside.sum() < 4:
        raise SettingError(
            f"[labels] {key} holds fewer than 4 samples. Widen it, or check samples_per_cycle."
        )
    return inside


def pegged_pressure(plan: PressurePlan, pressure: Floats, angles: Floats) -> Floats:
    """Removes each cycle's unknown offset, by a polytrope fitted to its compression or by a known pressure."""
    labels = plan.settings
    volume = plan.geometry.volume_cm3(angles)
    if labels.pegging == "fixed":
        known = _within(angles, labels.pegging_deg or AT_BDC, "pegging_deg")
        return pressure - pressure[:, known].mean(axis=1, keepdims=True) + labels.pegging_bar
    if labels.pegging == "none":
        return pressure
    compression = _within(angles, plan.compression_deg, "pegging_deg")
    polytrope = (volume[compression] / volume.max()) ** -plan.polytropic_exponent
    return pressure - np.polyfit(polytrope, pressure[:, compression].T, 1)[1][:, None]


def released_heat(plan: PressurePlan, pressure: Floats, angles: Floats) -> Floats:
    """Cumulative apparent heat in joules, as internal energy plus work, so that noise is never differentiated."""
    volume = plan.geometry.volume_cm3(angles)
    product = pressure * volume
    energy = product / (plan.polytropic_exponent - 1)
    if plan.settings.gamma == "temperature":
        # Brunt's fit of gamma to temperature, with the charge's temperature where compression starts.
        start = _within(angles, plan.compression_deg, "pegging_deg").argmax()
        per_kelvin = np.maximum(product[:, start : start + 8].mean(axis=1, keepdims=True), 1e-9)
        per_kelvin /= plan.settings.charge_temperature_k
        kelvin = np.arange(0.0, 3001, 10)
        stored = cumulative_trapezoid(
            1 / (0.338 - 6e-5 * kelvin + 1e-8 * kelvin**2), kelvin, initial=0
        )
        energy = per_kelvin * make_interp_spline(kelvin, stored, k=1)(product / per_kelvin)
    heat = energy + cumulative_trapezoid(pressure, volume, initial=0)
    if plan.settings.smoothing_deg:
        heat = gaussian_filter1d(
            heat, plan.settings.smoothing_deg / (angles[1] - angles[0]), mode="nearest"
        )
    return heat * JOULES_PER_BAR_CM3


def _burn_angles(heat: Floats, angles: Floats) -> tuple[Floats, Floats]:
    """CA10, CA50 and CA90 within each cycle's largest rise of heat, and that rise."""
    rows, places = np.arange(len(heat)), np.arange(heat.shape[1])
    floor = np.minimum.accumulate(heat, axis=1)
    end = (heat - floor).argmax(axis=1)
    rise = (heat - floor)[rows, end]
    start = np.where(places <= end[:, None], heat, np.inf).argmin(axis=1)
    burnt = (heat - floor[rows, end][:, None]) / np.maximum(rise, 1e-30)[:, None]
    crossings = []
    for share in (0.1, 0.5, 0.9):
        after = np.maximum(((burnt >= share) & (places >= start[:, None])).argmax(axis=1), 1)
        below, above = burnt[rows, after - 1], burnt[rows, after]
        crossings.append(
            angles[after - 1]
            + (angles[1] - angles[0]) * (share - below) / np.maximum(above - below, 1e-30)
        )
    return np.array(crossings), rise


def analyse(plan: PressurePlan, pressure_bar: Floats, angles: Floats) -> dict[str, Floats]:
    """Columns with a row a cycle. The burn angles are NaN where nothing burned."""
    volume = plan.geometry.volume_cm3(angles)
    swept = plan.geometry.swept_cm3
    pressure = pegged_pressure(plan, pressure_bar, angles)
    window = _within(angles, plan.settings.burn_window_deg, "burn_window_deg")
    closed = (angles >= min(plan.compression_deg[0], angles[window][0])) & (
        angles <= angles[window][-1]
    )
    heat = released_heat(plan, pressure[:, closed], angles[closed])
    burn, rise = _burn_angles(heat[:, window[closed]], angles[window])
    # Against the energy of the compressed charge, the test suits any engine size, boost and pressure unit.
    gamma, compression = (
        plan.polytropic_exponent,
        _within(angles, plan.compression_deg, "pegging_deg"),
    )
    unfired_bar = (pressure[:, compression] * (volume[compression] / volume.min()) ** gamma).mean(
        axis=1
    )
    charge = np.abs(unfired_bar) * volume.min() / (gamma - 1) * JOULES_PER_BAR_CM3
    ca10, ca50, ca90 = np.where(rise > plan.settings.misfire_heat * charge, burn, np.nan)
    return {
        "ca10": ca10,
        "ca50": ca50,
        "ca90": ca90,
        "imep_bar": pressure @ ((np.roll(volume, -1) - np.roll(volume, 1)) / 2) / swept,
        "heat_j": rise,
        "peak_bar": pressure.max(axis=1),
    }
