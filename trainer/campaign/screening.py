"""Finds training cycles whose sensor was dead or heard something else than this engine.

A few of them would teach the model nonsense, and widen every limit of its checks. All is judged
against medians, so that it holds while fewer than a quarter of the cycles are bad.
"""

import numpy as np
from scipy.ndimage import median_filter

from crankwise.codegen.fixed import Floats, Ints

DEAD = "the signal is dead"
IMPLAUSIBLE = "the signal is unlike that of the other runs"

# Valves and pistons keep a running engine's level within a few times of its usual one.
DEAD_LEVEL = 1 / 10  # of the lower quartile of the levels
WILD_LEVEL = 30  # times the upper quartile
# The correlation of a cycle's envelope with the median one.
REPEATING_LIKENESS = 0.7  # a campaign whose typical cycle has less has no pattern to go by
LEAST_LIKENESS = 0.4  # as a share of the typical cycle's
SMOOTHED_CYCLES = 7  # one faint cycle proves nothing, but a fault lasts
FEWEST_CYCLES = 20


def implausible_cycles(
    levels: Floats, profiles: Floats, groups: Ints, sequences: Ints
) -> np.ndarray:
    """For each cycle, why it is left out, or None.

    `levels` and `profiles` are the survey's. Each cycle is compared with those of its group,
    and `sequences` is the same for cycles that follow each other.
    """
    reasons = np.full(len(levels), None, dtype=object)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        if len(rows) < FEWEST_CYCLES:
            continue
        for channel in range(levels.shape[1]):
            is_unlike = _is_unlike(profiles[rows, :, channel], sequences[rows])
            level = levels[rows, channel]
            quiet, loud = np.quantile(level, [0.25, 0.75])
            reasons[rows[is_unlike | (level > WILD_LEVEL * loud)]] = IMPLAUSIBLE
            reasons[rows[level < DEAD_LEVEL * quiet]] = DEAD
    return reasons


def _is_unlike(profiles: Floats, sequences: Ints) -> np.ndarray:
    """Whether each cycle lacks the pattern of loud and quiet angles that the others share."""
    shapes = _unit_rows(profiles)
    likeness = shapes @ _unit_rows(np.median(shapes, axis=0)[None])[0]
    typical = np.median(likeness)
    if typical < REPEATING_LIKENESS:
        return np.zeros(len(profiles), dtype=bool)
    for sequence in np.unique(sequences):
        rows = sequences == sequence
        likeness[rows] = median_filter(likeness[rows], SMOOTHED_CYCLES, mode="mirror")
    return likeness < LEAST_LIKENESS * typical


def _unit_rows(rows: Floats) -> Floats:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
