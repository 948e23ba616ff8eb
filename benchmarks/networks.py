"""A convolutional and a dense network on each kind of CPU, beside CMSIS-NN."""

import math
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import markdown
from crankwise.codegen import convert
from crankwise.codegen.ir.graph import FEATURES
from crankwise.sim import timing
from tests.onnx_graphs import Sketch

TYPICAL_ROWS = 500


class Network(NamedTuple):
    name: str
    model: Any
    record_shape: tuple[int, ...]
    cmsis_nn_instructions: int


class RandomLayers(Sketch):
    def __init__(self) -> None:
        super().__init__()
        self.rng = np.random.default_rng(0)

    def layer(self, operator: str, x: str, shape: tuple[int, ...], **attributes: Any) -> str:
        """With weights that keep the activations' size through a ReLU."""
        weights = self.rng.normal(size=shape) * math.sqrt(2 / math.prod(shape[1:]))
        return self.add(operator, x, weights, self.rng.normal(0, 0.1, shape[0]), **attributes)

    def dense(self, x: str, inputs: int, outputs: int) -> str:
        return self.layer("Gemm", x, (outputs, inputs), transB=1)


def convolutional() -> Network:
    net = RandomLayers()
    x = "x"
    for shape in ((16, 4, 7), (32, 16, 5), (32, 32, 3)):
        x = net.add("Relu", net.layer("Conv", x, shape, strides=[2]))
    scores = net.dense(net.add("Flatten", x), 960, 4)
    return Network("CNN", net.model((4, 256), scores), (4, 256), 836_782)


def dense() -> Network:
    net = RandomLayers()
    first = net.add("Relu", net.dense("x", 128, 64))
    second = net.add("Relu", net.dense(first, 64, 64))
    return Network("Dense", net.model((128,), net.dense(second, 64, 4)), (128,), 30_549)


def _row(network: Network) -> list[str]:
    rows = np.random.default_rng(1).normal(size=(TYPICAL_ROWS, *network.record_shape))
    program = convert(network.model, rows, weight_bits=8, min_agreement=0.95)
    inputs = {FEATURES: program.quantize(rows[:1])}
    with tempfile.TemporaryDirectory() as folder:
        firmware = program.save(Path(folder))
        m4, m0plus, rv32 = (
            timing.measure(program, firmware, inputs, cpu)
            for cpu in ("cortex-m4", "cortex-m0plus", "rv32imc")
        )
    return [
        network.name,
        f"{program.origin['agreement']:.1%}",
        f"{m4.instructions[0]:,}",
        f"{network.cmsis_nn_instructions:,}",
        f"{network.cmsis_nn_instructions / m4.instructions[0]:.2f}",
        f"{m4.flash_bytes:,}",
        f"{m4.state_bytes + m4.stack_bytes:,}",
        f"{m0plus.instructions[0]:,}",
        f"{rv32.instructions[0]:,}",
    ]


def beside_cmsis_nn() -> str:
    headings = ["Network", "Agreement", "M4 instructions", "CMSIS-NN's", "Times as fast"]
    headings += ["Flash, B", "RAM, B", "M0+ instructions", "RV32 instructions"]
    return markdown(headings, [_row(convolutional()), _row(dense())])


FIGURES = [beside_cmsis_nn]
