"""One pass over the samples gives the bits of the three stages that it stands for."""

import numpy as np
import pytest

from crankwise.codegen import Program
from crankwise.codegen.emit.sweep import sweep_of
from specimens import swept_program
from support import as_inputs, assert_equivalent


def test_the_demo_takes_its_samples_in_one_pass(demo):
    assert sweep_of(Program.load(demo[0] / "build/model.json"))


@pytest.mark.parametrize(
    ("shape", "cpu"),
    [
        ({"length": 36, "steps": 3, "blocks": 28}, "cortex-r5-be"),  # the most that 32 bits hold
        ({"length": 18, "steps": 1, "blocks": 5, "bits": 10, "middle": 512}, "cortex-m4"),
        ({"length": 4, "steps": 2, "blocks": 3, "bits": 8}, "cortex-m4"),  # its probes coincide
    ],
)
def test_any_shape_gives_the_bits_of_the_reference(shape, cpu, tmp_path):
    program = swept_program(**shape)
    assert sweep_of(program)
    low, high = program.signal.limits
    near_the_ends = [low - 1, low, low + 1, high - 1, high, high + 1]
    counts = np.random.default_rng(0).choice(near_the_ends, (8, program.signal.samples))
    assert_equivalent(program, as_inputs(counts), tmp_path, cpu)


@pytest.mark.parametrize(
    "shape",
    [
        {"length": 36, "steps": 3, "blocks": 29},  # the squares could pass 32 bits
        {"length": 36, "steps": 3, "blocks": 3, "bits": 13},  # a bend could pass 16 bits
        {"length": 30, "steps": 2, "blocks": 4},  # a step would end within a pair
    ],
)
def test_other_shapes_keep_their_frames(shape):
    assert sweep_of(swept_program(**shape)) is None
