"""Each model stage's range rule is sound.

On random tables and inputs, its outputs stay within its bounds, and NumPy's 64 bits give what
unbounded integers do.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.graph import FEATURES, Graph
from crankwise.codegen.ir.ranges import Bounds, exact
from crankwise.codegen.stages.dense import Affine
from crankwise.codegen.stages.distances import Distance, Nearest, Quadratic
from crankwise.codegen.stages.linear import Join, Rescale
from crankwise.codegen.stages.lookup import Lookup, Multiply
from crankwise.codegen.stages.trees import LEAF, Trees
from crankwise.codegen.stages.verdict import Decide, OneVsOneVote
from support import assert_equivalent, model_program

WIDTH = 6


def random_stage(kind, rng, source=FEATURES, name="stage"):
    def table(*shape, bits=31):
        peak = 2 ** int(rng.integers(1, bits + 1))
        return rng.integers(1 - peak, peak, shape)

    def number(highest):
        return int(rng.integers(highest + 1))

    low, high = np.sort(table(2, 3), axis=0)
    fields = {
        Join: lambda: {},
        Rescale: lambda: {
            "rows": np.stack([[5, 0, 5], low, high, table(3), table(3), rng.integers(20, 63, 3)], 1)
        },
        Affine: lambda: {
            "weights": table(3, WIDTH),
            "bias": table(3, bits=62),
            "shifts": rng.integers(0, 1 + number(40), 3) + number(20),
            "low": int(low[0]),
            "high": int(high[0]),
        },
        Lookup: lambda: {
            "tables": table(rng.choice([1, WIDTH]), 9),
            "first": int(table(1)[0]),
            "shift": number(27),
            "halving": bool(number(1)),
        },
        Multiply: lambda: {"shift": number(62)},
        Distance: lambda: {"points": table(4, WIDTH), "shift": number(40)},
        Nearest: lambda: {
            "points": table(7, WIDTH),
            "labels": rng.integers(0, 3, 7),
            "classes": 3,
            "k": 1 + number(6),
            "weighted": bool(number(1)),
            "boost": number(20),
        },
        Quadratic: lambda: {
            "bias": np.abs(table(2, bits=62)),
            "drop": number(8),
            "shift": number(30),
        },
        Trees: lambda: {
            "columns": [number(5), LEAF, number(5), LEAF, LEAF, LEAF],
            "thresholds": table(6),
            "links": [2, 0, 2, 1, 2, 1],
            "leaves": table(3, 2),
            "roots": [0, 5],
            "outputs": [0, 1],
            "bias": table(3),
            "form": rng.choice(["table", "inline"]),
        },
        OneVsOneVote: lambda: {"classes": 4},
        Decide: lambda: {
            "classes": rng.permutation(WIDTH),
            "confidence": rng.choice(["share", "softmax"]),
            "unit": 2 ** number(26),
        },
    }[kind]()
    return kind(name=name, inputs=(source,) * (2 if kind in (Join, Multiply) else 1), **fields)


def provable(kind, rng):
    """A random stage that the proof accepts, and the bounds of its input and output."""
    for _ in range(500):
        peak = 2 ** int(rng.integers(1, 32))
        low, high = np.sort(rng.integers(-peak, peak, (2, WIDTH)), axis=0)
        graph = Graph({FEATURES: Bounds(exact(low), exact(high))})
        try:
            return graph, graph.add(random_stage(kind, rng)), low, high
        except InputError:
            continue
    raise AssertionError("the proof accepts nothing")


KINDS = [
    Join,
    Rescale,
    Affine,
    Lookup,
    Multiply,
    Distance,
    Nearest,
    Quadratic,
    Trees,
    OneVsOneVote,
    Decide,
]


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 2**32))
def test_outputs_stay_within_their_bounds(kind, seed):
    rng = np.random.default_rng(seed)
    graph, name, low, high = provable(kind, rng)
    corners = np.where(np.arange(2**WIDTH)[:, None] >> np.arange(WIDTH) & 1, low, high)
    x, (stage,) = np.vstack([corners, rng.integers(low, high + 1, (200, WIDTH))]), graph.stages
    found, bounds = stage.reference(*[x] * len(stage.inputs)), graph.bounds(name)
    assert (bounds.low <= found).all() and (found <= bounds.high).all()
    if kind in (Rescale, Multiply, Quadratic):
        assert (found == stage.reference(*[exact(x)] * len(stage.inputs))).all()
    if kind is Affine:
        sums = (
            exact(x) @ exact(stage.weights.T) + exact(stage.bias) + (1 << exact(stage.shifts)) // 2
        )
        assert (found == np.clip(sums >> exact(stage.shifts), stage.low, stage.high)).all()


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m0plus"])
def test_random_stages_that_are_proved_give_the_same_bits_in_c(cpu, tmp_path):
    rng, stages = np.random.default_rng(0), []
    for number, kind in enumerate(KINDS * 4):
        graph, _, low, high = provable(kind, rng)
        rows = np.stack([np.arange(WIDTH), low, high, 0 * low, 0 * low + 1, 0 * low], axis=1)
        stages.append(Rescale(name=f"clamp{number}", inputs=(FEATURES,), rows=rows))
        inputs = (stages[-1].name,) * len(graph.stages[0].inputs)
        stages.append(
            graph.stages[0].model_copy(update={"name": f"stage{number}", "inputs": inputs})
        )
    x = rng.integers(-(2**31), 2**31, (150, WIDTH)) >> rng.integers(0, 31, (150, 1))
    assert_equivalent(model_program(stages, WIDTH), {FEATURES: x}, tmp_path, cpu)
