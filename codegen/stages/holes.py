"""Whether a value lies in a stretch that training left out."""

from typing import ClassVar, Literal

import numpy as np

from crankwise.codegen.c_text import if_block
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages.base import Stage, StageCode


class InHole(Stage):
    """In how many holes a value lies, and a zero to compare that with.

    The inputs are the value, and the start and the end of each hole. A hole holds neither.
    """

    kind: Literal["in_hole"] = "in_hole"
    takes_any_calibration: ClassVar[bool] = True
    COUNT: ClassVar[int] = 0
    ZERO: ClassVar[int] = 1

    @property
    def code_bytes(self) -> int:
        return 100

    def reference(self, *inputs: Ints) -> Ints:
        value, edges = inputs
        count = ((value > edges[:, 0::2]) & (value < edges[:, 1::2])).sum(axis=1)
        return np.column_stack([count, np.zeros_like(count)])

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        value, edges = inputs
        proof.require(len(value) == 1 and len(edges) % 2 == 0, "a value, and edges in pairs")
        return Bounds.of((0, len(edges) // 2), (0, 0))

    def emit(self, code: StageCode) -> None:
        count = code.output_at(self.COUNT)
        code.on_finish(
            f"const int32_t value = {code.input_at(0)};",
            "",
            f"{count} = 0;",
            f"{code.output_at(self.ZERO)} = 0;",
        )
        for start in range(0, len(code.input_bounds(1)), 2):
            is_inside = (
                f"(value > {code.input_at(1, start)}) && (value < {code.input_at(1, start + 1)})"
            )
            code.on_finish(*if_block(is_inside, [f"{count} += 1;"]))
