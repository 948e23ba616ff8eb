"""Single-zone heat release: from cylinder pressure to CA10, CA50, CA90 and IMEP."""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import gaussian_filter1d

from crankwise.codegen.fixed import Floats
from crankwise.trainer.config import Config

GEOMETRY = ("bore_mm", "stroke_mm", "rod_mm", "compression_ratio")
JOULES_PER_BAR_CM3 = 0.1


def volume_cm3(config: Config, angles: Floats) -> tuple[Floats, float]:
    """The cylinder's volume at each angle, and its swept volume."""
    if missing := [key for key in GEOMETRY if getattr(config.engine, key) is None]:
        raise config.error(f"labels from CA50 need the engine's geometry. Add {', '.join(missing)} under [engine].")
    bore, stroke, rod, ratio = (getattr(config.engine, key) for key in GEOMETRY)
    area, crank, turn = np.pi / 4 * bore**2 / 1000, stroke / 2, np.radians(angles)
    travel = crank * (1 - np.cos(turn)) + rod - np.sqrt(rod**2 - (crank * np.sin(turn)) ** 2)
    return area * (stroke / (ratio - 1) + travel), area * stroke


def _within(config: Config, angles: Floats, key: str) -> np.ndarray:
    first, last = getattr(config.labels, key)
    inside = (angles >= first) & (angles <= last)
    if inside.sum() < 4:
        raise config.error(f"[labels] {key} holds fewer than 4 samples. Widen it, or check samples_per_cycle.")
    return inside


def peg(config: Config, pressure: Floats, angles: Floats, volume: Floats) -> Floats:
    """Removes each cycle's unknown offset, by fitting a polytrope to its compression stroke."""
    compression = _within(config, angles, "pegging_deg")
    polytrope = (volume[compression] / volume.max()) ** -config.labels.gamma
    offsets = np.polyfit(polytrope, pressure[:, compression].T, 1)[1]
    return pressure - offsets[:, None]


def released_heat(config: Config, pressure: Floats, angles: Floats, volume: Floats) -> Floats:
    """Cumulative apparent heat in joules, as internal energy plus work, so that noise is never differentiated."""
    heat = pressure * volume / (config.labels.gamma - 1) + cumulative_trapezoid(pressure, volume, initial=0)
    if config.labels.smoothing_deg:
        heat = gaussian_filter1d(heat, config.labels.smoothing_deg / (angles[1] - angles[0]), mode="nearest")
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
            angles[after - 1] + (angles[1] - angles[0]) * (share - below) / np.maximum(above - below, 1e-30)
        )
    return np.array(crossings), rise


def analyse(config: Config, pressure_bar: Floats, angles: Floats) -> dict[str, Floats]:
    """Columns with a row a cycle. The burn angles are NaN where nothing burned."""
    volume, swept = volume_cm3(config, angles)
    pressure = peg(config, pressure_bar, angles, volume)
    window = _within(config, angles, "burn_window_deg")
    heat = released_heat(config, pressure[:, window], angles[window], volume[window])
    burn, rise = _burn_angles(heat, angles[window])
    # Against the energy of the compressed charge, the test suits any engine size, boost and pressure unit.
    gamma, compression = config.labels.gamma, _within(config, angles, "pegging_deg")
    unfired_bar = (pressure[:, compression] * (volume[compression] / volume.min()) ** gamma).mean(axis=1)
    charge = np.abs(unfired_bar) * volume.min() / (gamma - 1) * JOULES_PER_BAR_CM3
    ca10, ca50, ca90 = np.where(rise > config.labels.misfire_heat * charge, burn, np.nan)
    return {
        "ca10": ca10,
        "ca50": ca50,
        "ca90": ca90,
        "imep_bar": pressure @ ((np.roll(volume, -1) - np.roll(volume, 1)) / 2) / swept,
        "heat_j": rise,
        "peak_bar": pressure.max(axis=1),
    }
