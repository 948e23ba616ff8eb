import numpy as np
import pytest

from crankwise.trainer.learning.selection import RANKERS, select

RUNS = np.arange(900) // 30


def noisy(*informative):
    """These columns first, then twelve of noise, on scales that mean nothing."""
    X = np.column_stack([*informative, np.random.default_rng(1).normal(size=(900, 12))])
    return X * np.geomspace(1e-2, 1e4, X.shape[1])[::-1] - 5


@pytest.mark.parametrize("method", [*RANKERS, "combined"])
def test_every_ranker_finds_the_informative_features(method):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=900)
    X = noisy(*((y == c) * 2 + rng.normal(size=900) for c in range(3)), np.zeros(900))
    assert select(method, 3, X, y, RUNS, 0).tolist() == [0, 1, 2]


def test_mrmr_passes_over_a_copy_that_anova_takes():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=900)
    strong, weak = 3 * (y // 2) + rng.normal(size=900), 2 * (y % 2) + rng.normal(size=900)
    X = noisy(strong, strong + 0.01 * rng.normal(size=900), weak)
    assert select("anova", 2, X, y, RUNS, 0).tolist() == [0, 1] and 2 in select(
        "mrmr", 2, X, y, RUNS, 0
    )


def test_relieff_sees_features_that_only_matter_together():
    a, b = np.random.default_rng(0).normal(size=(2, 900))
    assert select("relieff", 2, noisy(a, b), (a * b > 0) * 1, RUNS, 0).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_ppfs_finds_a_known_markov_blanket(seed):
    """Parents, a child and its other parent are in. A grandparent and a grandchild are out."""
    rng = np.random.default_rng(seed)
    grandparent, parent, spouse, *noise = rng.normal(size=(7, 900))
    middle = grandparent + noise[0]
    y = (middle + 1.4 * parent + noise[1] > 0) * 1
    child = 1.5 * y + spouse + 0.6 * noise[2]
    X = noisy(middle, parent, child, spouse, grandparent, child + noise[3])
    assert select("ppfs", None, X, y, RUNS, seed).tolist() == [0, 1, 2, 3]
