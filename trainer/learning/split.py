"""Chooses the test set. Cycles of one run resemble each other, so runs stay whole wherever they can."""

from dataclasses import dataclass

import numpy as np

from crankwise.codegen.fixed import Ints

TRIALS = 2000
FAIR_SHARES = (0.05, 0.67)


@dataclass(frozen=True)
class Split:
    test: np.ndarray
    in_blocks: list[int]
    """The classes that had too few runs, so that the runs which hold them were cut into contiguous blocks."""


def _best_choice(
    units: Ints, classes: Ints, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, list[int]]:
    """The units that hold out nearest to the share of every class, and the classes for which that is not fair."""
    _, units = np.unique(units, return_inverse=True)
    counts = np.zeros((units.max() + 1, classes.max() + 1))
    np.add.at(counts, (units, classes), 1)
    splittable = counts.sum(axis=0) > 1
    # Each trial holds out about the share of the units that each class dominates, relative to its size.
    strata = (counts / np.maximum(counts.sum(axis=0), 1)).argmax(axis=1)
    trials = np.zeros((TRIALS, len(counts)), dtype=bool)
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        ranks = rng.permuted(np.tile(np.arange(len(members)), (TRIALS, 1)), axis=1)
        trials[:, members] = ranks < np.floor(share * len(members) + rng.random((TRIALS, 1)))
    shares = trials @ counts / np.maximum(counts.sum(axis=0), 1)
    unfair = np.where(
        splittable,
        (shares < min(FAIR_SHARES[0], share / 2)) | (shares > FAIR_SHARES[1]),
        shares > 0,
    )
    best = (10 * unfair + np.abs(shares - share) * splittable).sum(axis=1).argmin()
    return trials[best][units], np.flatnonzero(unfair[best] & splittable).tolist()


def hold_out(runs: Ints, classes: Ints, share: float, seed: int) -> Split:
    """`runs` numbers each cycle's run, whose cycles are in order. Only labels are looked at."""
    rng = np.random.default_rng(seed)
    _, runs, lengths = np.unique(runs, return_inverse=True, return_counts=True)
    progress = (
        np.argsort(np.argsort(runs, kind="stable")) - (np.cumsum(lengths) - lengths)[runs]
    ) / lengths[runs]
    blocks = np.ones(len(lengths), dtype=np.int64)
    in_blocks: set[int] = set()
    while True:
        units = np.cumsum(blocks)[runs] - blocks[runs] + (progress * blocks[runs]).astype(np.int64)
        test, unfair = _best_choice(units, classes, share, rng)
        cut = np.unique(runs[np.isin(classes, unfair)])
        if not unfair or (blocks[cut] >= np.minimum(lengths[cut], 2000)).all():
            return Split(test, sorted(in_blocks))
        in_blocks.update(unfair)
        blocks[cut] = np.where(blocks[cut] == 1, round(1 / share), 2 * blocks[cut])
