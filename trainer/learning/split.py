"""Chooses the test set. A run's cycles resemble each other, so runs stay whole where they can."""

from dataclasses import dataclass

import numpy as np

from crankwise.codegen.fixed import Floats, Ints

RANDOM_CHOICES = 2000  # of which the best is kept
LEAST_FAIR_SHARE = 0.05  # of a class, in the test set
MOST_FAIR_SHARE = 0.67
UNFAIR_PENALTY = 10  # outweighs any distance from the wanted share
MOST_BLOCKS = 2000  # into which a run is cut


@dataclass(frozen=True)
class Split:
    test: np.ndarray
    """For each cycle, whether it is held out."""
    in_blocks: list[int]
    """The classes with too few runs. The runs that hold them were cut into contiguous blocks."""


def progress_in_run(runs: Ints) -> Floats:
    """For each cycle, how far through its run it is, from 0 up to 1."""
    _, numbers, lengths = np.unique(runs, return_inverse=True, return_counts=True)
    places = np.argsort(np.argsort(numbers, kind="stable"))
    run_starts = np.cumsum(lengths) - lengths
    return (places - run_starts[numbers]) / lengths[numbers]


def hold_out(
    runs: Ints, classes: Ints, share: float, seed: int, groups: Ints | None = None
) -> Split:
    """Hold out about `share` of every class. Only labels are looked at.

    `runs` and `classes` have an entry for each cycle, and a run's cycles are in order. Where
    there is only one class, `groups` can cut a quantity into stretches to hold out evenly.
    """
    if groups is None:
        groups = classes
    rng = np.random.default_rng(seed)
    _, runs, lengths = np.unique(runs, return_inverse=True, return_counts=True)
    progress = progress_in_run(runs)
    block_counts = np.ones(len(lengths), dtype=np.int64)
    in_blocks: set[int] = set()
    while True:
        first_blocks = np.cumsum(block_counts) - block_counts
        blocks = first_blocks[runs] + (progress * block_counts[runs]).astype(np.int64)
        test, unfair_classes = _best_choice(blocks, classes, groups, share, rng)
        to_cut = np.unique(runs[np.isin(classes, unfair_classes)])
        cannot_cut_more = (block_counts[to_cut] >= np.minimum(lengths[to_cut], MOST_BLOCKS)).all()
        if not unfair_classes or cannot_cut_more:
            return Split(test, sorted(in_blocks))
        in_blocks.update(unfair_classes)
        is_whole = block_counts[to_cut] == 1
        block_counts[to_cut] = np.where(is_whole, round(1 / share), 2 * block_counts[to_cut])


def _best_choice(
    blocks: Ints, classes: Ints, groups: Ints, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, list[int]]:
    """The cycles of the best choice of whole blocks, and the classes that it splits unfairly."""
    _, blocks = np.unique(blocks, return_inverse=True)
    counts = _counts(blocks, classes)
    class_sizes = np.maximum(counts.sum(axis=0), 1)

    # A block's stratum is the class of which it holds the largest part.
    strata = (counts / class_sizes).argmax(axis=1)
    choices = np.zeros((RANDOM_CHOICES, len(counts)), dtype=bool)
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        ranks = rng.permuted(np.tile(np.arange(len(members)), (RANDOM_CHOICES, 1)), axis=1)
        held_counts = np.floor(share * len(members) + rng.random((RANDOM_CHOICES, 1)))
        choices[:, members] = ranks < held_counts

    held_shares = choices @ counts / class_sizes
    is_splittable = class_sizes > 1
    too_few = held_shares < min(LEAST_FAIR_SHARE, share / 2)
    too_many = held_shares > MOST_FAIR_SHARE
    # A class of one cycle belongs in training.
    is_unfair = np.where(is_splittable, too_few | too_many, held_shares > 0)
    unevenness = _unevenness(choices, _counts(blocks, groups), share)
    best = (UNFAIR_PENALTY * is_unfair.sum(axis=1) + unevenness).argmin()
    return choices[best][blocks], np.flatnonzero(is_unfair[best] & is_splittable).tolist()


def _counts(blocks: Ints, groups: Ints) -> Floats:
    """Of cycles, shaped (block, group)."""
    counts = np.zeros((blocks.max() + 1, groups.max() + 1))
    np.add.at(counts, (blocks, groups), 1)
    return counts


def _unevenness(choices: np.ndarray, counts: Floats, share: float) -> Floats:
    """For each choice of blocks, how far it is from holding out `share` of every group."""
    sizes = np.maximum(counts.sum(axis=0), 1)
    distances = np.abs(choices @ counts / sizes - share)
    return (distances * (sizes > 1)).sum(axis=1)
