"""Made-up training cycles, so that an estimate of CA50 holds beyond the few late runs that a campaign has.

A block rings at frequencies that are fixed in hertz. A cycle that burns later is therefore much like an earlier one
shifted, and one at another speed is much like it stretched about its CA50.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats, Ints, nearest
from crankwise.codegen.graph import RPM, SAMPLES
from crankwise.codegen.program import Signal
from crankwise.trainer.config import Config
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.fitting import UNBURNT_MARGIN_DEG

PER_REAL, MOST = 4, 9000
SHIFT_DEG, STRETCH, GAIN, FADING_A_DEG = 5.0, 0.25, 0.3, 0.06
UNBURNT_SHARE, UNBURNT_SHIFT_DEG = 0.05, 75.0
NO_CLASS = -1
AT_ONCE = 256


def _originals(ca50: Floats, limits: Floats, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """CA50s that cover the range evenly and the limits twice, each with a real cycle that burns near it."""
    latest = max(ca50.max(), limits[-1]) + UNBURNT_MARGIN_DEG
    ranges = np.array([[ca50.min() - 2, latest], [limits[0] - 4, limits[-1] + 4]])[rng.integers(2, size=count)]
    targets, order = rng.uniform(*ranges.T), np.argsort(ca50)
    near = np.minimum(
        targets + SHIFT_DEG * rng.normal(size=count), ca50.max() - SHIFT_DEG * np.abs(rng.normal(size=count))
    )
    places = np.searchsorted(ca50[order], near) + rng.integers(-5, 5, count)
    return order[np.clip(places, 0, len(order) - 1)], targets


def _warped(waves: np.ndarray, rows: Ints, places: Floats) -> Floats:
    """Each row's channels at these fractional samples, about their mean."""
    below = np.floor(places).astype(np.int64)
    ends = [waves[rows[:, None], (below + side) % waves.shape[1]].astype(np.float32) for side in (0, 1)]
    found = ends[0] + (ends[1] - ends[0]) * (places - below).astype(np.float32)[:, :, None]
    return found - found.mean(axis=1, keepdims=True)


def made_up(
    config: Config,
    signal: Signal,
    span: tuple[int, int],
    real: Examples,
    inputs: dict[str, Any],
    rng: np.random.Generator,
) -> Iterator[tuple[Examples, dict[str, Any]]]:
    """Batches of examples that still lack their features, and the records to compute those from."""
    limits, burnt = np.array(config.labels.ca50_limits_deg), np.flatnonzero(np.isfinite(real.ca50))
    waves, rpm = inputs[SAMPLES].reshape(len(real), signal.samples, -1), np.maximum(inputs[RPM][:, 0], 1)
    count, per_degree = min(PER_REAL * len(real), MOST), signal.samples / config.cycle_deg
    if not len(burnt):
        return
    chosen, targets = _originals(real.ca50[burnt], limits, count, rng)
    rows, unburnt = burnt[chosen], rng.random(count) < UNBURNT_SHARE
    misfires = np.flatnonzero(real.classes == len(limits) + 1)
    if len(misfires):
        rows[unburnt] = rng.choice(misfires, unburnt.sum())
    pivots = np.nan_to_num(real.ca50[rows])
    # Without real misfires, the stretch before a combustion stands in for one.
    shifts = np.where(unburnt, 0 if len(misfires) else UNBURNT_SHIFT_DEG, targets - pivots)
    speeds = np.clip(rpm[rows] * np.exp(STRETCH * rng.normal(size=count) * ~unburnt), rpm.min(), rpm.max())
    gains = np.exp(GAIN * rng.normal(size=count) - FADING_A_DEG * shifts * ~unburnt)
    classes = np.where(unburnt, len(limits) + 1 if len(misfires) else NO_CLASS, np.searchsorted(limits, targets))
    examples = replace(real[rows], classes=classes, ca50=np.where(unburnt, np.nan, targets), real=np.zeros(count, bool))
    angles = (np.arange(*span) - signal.samples // 2) / per_degree
    for part in np.array_split(np.arange(count), 1 + count // AT_ONCE):
        sources = (angles - (pivots + shifts)[part, None]) * (rpm[rows] / speeds)[part, None] + pivots[part, None]
        found = _warped(waves, rows[part], sources * per_degree + signal.samples // 2) * gains[part, None, None]
        if not len(misfires):
            # A misfire still has its piston slap, which rings like a very faint combustion.
            quiet, own = unburnt[part], np.broadcast_to(np.arange(*span, dtype=np.float64), sources.shape)
            faint = _warped(
                waves, rng.choice(burnt, quiet.sum()), own[quiet] - per_degree * rng.uniform(0, 10, (quiet.sum(), 1))
            )
            level = found[quiet].std(axis=1, keepdims=True) / np.maximum(faint.std(axis=1, keepdims=True), 1e-9)
            found[quiet] += faint * level * rng.uniform(0, 1.5, (quiet.sum(), 1, 1))
        records = np.full((len(part), *waves.shape[1:]), signal.counts_at_zero, dtype=np.int16)
        records[:, span[0] : span[1]] = nearest(np.clip(found + signal.counts_at_zero, *signal.limits))
        yield examples[part], {SAMPLES: records.reshape(len(part), -1), RPM: nearest(speeds[part])[:, None]}
