"""Which of a four-stroke engine's two revolutions fires: from pressure, a cam, or the look of the vibration."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.trainer.cutting.plan import CuttingPlan
from crankwise.trainer.cutting.run import Clocked
from crankwise.trainer.cutting.wheel import edges

BINS = 72
LIKENESS = 0.6  # the least correlation with a template, in what differs between the revolutions
LEAST_CONTRAST = 0.15  # RMS of that difference; for the signal, in natural logarithms of power

Templates = Mapping[str, Any]


class Unclear(Exception):
    """The message says why."""


def _folded(clocked: Clocked, values: Floats, tdc: float) -> Floats:
    """The mean in each 10 degrees, from this TDC on."""
    cycles = max(len(values) // clocked.samples, 1)
    mean = np.resize(values, (cycles, clocked.samples)).mean(axis=0)
    bins = ((np.arange(clocked.samples) - tdc) % clocked.samples * BINS / clocked.samples).astype(
        np.int64
    ) % BINS
    return np.bincount(bins, mean, BINS) / np.maximum(np.bincount(bins, minlength=BINS), 1)


def profiles(clocked: Clocked, tdc: float) -> dict[str, Floats]:
    found = {}
    if clocked.cam is not None:
        found["cam"] = _folded(
            clocked, (clocked.cam - clocked.cam.mean()) / (clocked.cam.std() or 1), tdc
        )
    if clocked.signals:
        power = _folded(clocked, (clocked.signals[0] - clocked.signals[0].mean()) ** 2, tdc)
        logs = np.log(power + 1e-3 * power.mean() + 1e-300)
        found["signal"] = logs - logs.mean()
    return found


def likeness(profile: Floats, template: Any) -> float:
    """From 1, where the revolutions are as in the template, to -1, where they are exchanged. 0 tells nothing."""
    ours, theirs = (np.asarray(p) - np.roll(p, BINS // 2) for p in (profile, template))
    if min(ours.std(), theirs.std()) < LEAST_CONTRAST:
        return 0.0
    return float(np.corrcoef(ours, theirs)[0, 1])


def firing_tdc(
    plan: CuttingPlan, clocked: Clocked, templates: Templates | None
) -> tuple[float, bool]:
    """The sample of one of cylinder 1's firing TDCs, and whether the config alone left that open.

    Without `templates`, a recording that has no other evidence is taken as it comes.
    """
    assert clocked.tdc is not None
    tdc, half = clocked.tdc, clocked.samples / 2
    if plan.engine.strokes == 2:
        return tdc, False
    if clocked.pressures:
        lead = 0.0
        for cylinder, pressure in clocked.pressures.items():
            mean = _folded(
                clocked, pressure, tdc + plan.engine.firing_deg[cylinder] / 720 * clocked.samples
            )
            lead += np.abs(mean - np.median(mean))[
                np.arange(-3, 3) + np.array([[0], [BINS // 2]])
            ].sum(axis=1) @ [
                1,
                -1,
            ]
        return tdc + half * (lead < 0), True
    if clocked.cam is not None and plan.data.cam_deg is not None:
        offsets = np.cos(
            2 * np.pi * ((edges(clocked.cam) - tdc) / clocked.samples - plan.data.cam_deg / 720)
        )
        if not len(offsets) or np.abs(offsets.mean()) < 0.5:
            raise Unclear("the cam does not rise once a cycle near cam_deg")
        return tdc + half * (offsets.mean() < 0), True
    if templates is None:
        return tdc, clocked.crank is not None
    own = profiles(clocked, tdc)
    scores = [
        likeness(own[key], templates[key])
        for key in ("cam", "signal")
        if key in own and key in templates
    ]
    clear = [score for score in scores if abs(score) >= LIKENESS]
    if not clear:
        raise Unclear("its two revolutions look alike, or unlike those that were learnt")
    return tdc + half * (clear[0] < 0), True
