"""Fused layers of any geometry give the bits of their parts, in C too."""

import numpy as np
import pytest

from crankwise.codegen.errors import InputError
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import FEATURES, Graph, any_int32
from crankwise.codegen.lowering.fusion import fused_stages
from crankwise.codegen.stages.dense import Affine
from crankwise.codegen.stages.fused import DenseLayers, SlidingLayers
from crankwise.codegen.stages.linear import Join, Rescale
from crankwise.codegen.stages.lookup import Lookup
from crankwise.codegen.stages.mix import Mix
from crankwise.codegen.stages.sliding import Conv, Pool
from crankwise.codegen.stages.window import Window
from support import assert_equivalent, model_program

INPUTS = 120
LIMIT = 32767


class RandomNetworks:
    """Runs of layers side by side, which all start from the features."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.graph = Graph({FEATURES: any_int32(INPUTS)})
        self.results = []

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def add(self, kind, source, **fields):
        name = self.graph.unused(kind.__name__.lower())
        return self.graph.add(kind(name=name, inputs=(source,), **fields))

    def mix(self, source, period):
        shift = self.pick(12, 40)
        factors = self.rng.integers(-(2**shift), 2**shift, (1, period)) >> max(shift - 29, 0)
        bias = self.rng.integers(-999, 999, period) << shift
        return self.add(
            Mix, source, factors=factors, bias=bias, shift=shift, low=-LIMIT, high=LIMIT
        )

    def weighted(self, kind, source, rows, columns, **fields):
        """With weights of 8 or 16 bits, sums of 32 or 64, and perhaps a table after it."""
        bits = self.pick(7, 10, 15)
        layer = self.add(
            kind,
            source,
            weights=self.rng.integers(1 - 2**bits, 2**bits, (rows, columns)),
            bias=self.rng.integers(-(2**20), 2**20, rows),
            shifts=bits + self.rng.integers(self.pick(1, 3), size=rows),
            low=self.pick(0, -LIMIT),
            high=LIMIT,
            **fields,
        )
        if self.pick(True, False):
            return layer
        knots = self.rng.integers(-LIMIT, LIMIT, (1, 9))
        return self.add(Lookup, layer, tables=knots, first=-(2**14), shift=12)

    def window(self, length, channels):
        taps = self.pick(1, 2, 3, 5)
        stride = self.pick(1, 1, 2, 3)
        dilation = self.pick(1, 1, 1, 2)
        before = self.pick(0, taps // 2, taps - 1)
        travel = before + length + self.pick(0, taps - 1) - (taps - 1) * dilation - 1
        geometry = {"taps": taps, "stride": stride, "dilation": dilation, "before": before}
        places = max(travel // stride + 1, 1)
        return Window(length=length, channels=channels, places=places, **geometry)

    def add_sliding(self):
        channels = self.pick(1, 2, 3)
        length = INPUTS // channels
        last = FEATURES
        if self.pick(True, False):
            transposed = np.arange(INPUTS).reshape(channels, length).T[:: self.pick(1, -1)]
            last = self.add(Join, last, columns=transposed.ravel())
        last = self.mix(last, self.pick(1, channels))

        for kind in (Conv, self.pick(Pool, Mix), self.pick(Conv, Pool)):
            window = self.window(length, channels)
            if kind is Mix:
                last = self.mix(last, channels)
                continue
            if kind is Pool:
                largest = self.pick(True, False)
                last = self.add(Pool, last, window=window, largest=largest, shift=self.pick(0, 3))
            else:
                groups = self.pick(1, 1, channels)
                columns = window.taps * channels // groups
                channels = groups * self.pick(1, 3, 14 // groups)
                last = self.weighted(Conv, last, channels, columns, window=window, groups=groups)
            length = window.places

        if self.pick(True, False):
            whole = Window(length=length, channels=channels, places=1, taps=length)
            last = self.add(Pool, last, window=whole, largest=self.pick(True, False), shift=2)
        self.results.append(last)

    def add_dense(self):
        width = self.pick(3, 20, 70)
        centres = self.rng.integers(-(2**30), 2**30, width) >> self.pick(0, 20)
        ones = np.ones(width, dtype=np.int64)
        limits = centres - 2**16, centres + 2**16 - 1
        rows = np.stack([np.arange(width), *limits, centres, ones, 2 * ones], axis=1)
        last = self.add(Rescale, FEATURES, rows=rows)
        for units in (self.pick(4, 7, 9), self.pick(1, 6)):
            last = self.weighted(Affine, last, units, width)
            width = units
        self.results.append(last)

    def records(self):
        values = self.rng.integers(-(2**31), 2**31, (6, INPUTS))
        return values >> np.array([0, 3, 6, 15, 16, 18])[:, None]


def random_networks(seed, sliding, dense):
    networks = RandomNetworks(seed)
    for _ in range(sliding):
        networks.add_sliding()
    for _ in range(dense):
        networks.add_dense()
    return networks


def test_each_run_of_layers_becomes_one_stage_with_the_same_values():
    networks = random_networks(0, sliding=30, dense=5)
    stages = fused_stages(networks.graph, networks.results)
    assert [type(stage) for stage in stages] == [SlidingLayers] * 30 + [DenseLayers] * 5

    inputs = {FEATURES: networks.records()}
    apart = graph.trace(networks.graph.stages, inputs)
    fused = graph.trace(stages, inputs)
    for name in networks.results:
        assert (fused[name] == apart[name]).all()


@pytest.mark.parametrize(("seed", "cpu"), [(1, "cortex-r5-be"), (2, "cortex-m0plus")])
def test_fused_layers_give_the_same_bits_in_c(seed, cpu, tmp_path):
    networks = random_networks(seed, sliding=4, dense=2)
    program = model_program(fused_stages(networks.graph, networks.results), INPUTS)
    assert_equivalent(program, {FEATURES: networks.records()}, tmp_path, cpu)


def test_a_layer_that_another_stage_reads_stays_visible():
    networks = random_networks(0, sliding=0, dense=1)
    hidden = next(stage.name for stage in networks.graph.stages if isinstance(stage, Affine))
    assert hidden in [stage.name for stage in fused_stages(networks.graph, [hidden])]


def test_parts_that_do_not_fuse_are_refused():
    dense = random_networks(0, sliding=0, dense=1).graph.stages
    stage = SlidingLayers(name="layers", inputs=(FEATURES,), parts=tuple(dense))
    with pytest.raises(InputError, match="parts that fuse"):
        Graph({FEATURES: any_int32(INPUTS)}).add(stage)
