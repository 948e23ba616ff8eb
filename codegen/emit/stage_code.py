"""What a stage sees while it writes its C."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crankwise.codegen.emit.memory import Memory, Slot
from crankwise.codegen.emit.text import initialiser, literal
from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.graph import FEATURES
from crankwise.codegen.ir.ranges import Bounds
from crankwise.codegen.stages import Stage

PHASES = ("begin", "block", "frame", "finish")
_PARAMETERS = {"block": [("const int16_t *", "block"), ("uint32_t ", "count")]}


@dataclass
class Shared:
    """What all the stages of one program contribute to."""

    memory: Memory
    bounds: dict[str, Bounds]
    kernels: set[str] = field(default_factory=lambda: {"arith"})
    tables: dict[tuple[str, str], str] = field(default_factory=dict)
    """Each constant's name, by its declaration and its value, so that equal ones are stored once."""

    def declare(self, name: str, declaration: str, value: str) -> str:
        return self.tables.setdefault((declaration, value), f"cw_table_{name}")

    def table(self, name: str, values: np.ndarray, bits: int, signed: bool = True) -> str:
        ctype = f"{'' if signed else 'u'}int{bits}"
        if not np.iinfo(ctype).min <= values.min() <= values.max() <= np.iinfo(ctype).max:
            raise InputError(f"the program is malformed: {name} does not fit {ctype}_t")
        declaration = (
            f"{ctype}_t {{}}[{values.size}]{' CW_ALIGNED' if bits < 32 and signed else ''}"
        )
        return self.declare(name, declaration, initialiser(values, "" if signed else "u"))


@dataclass(frozen=True)
class Function:
    name: str
    parameters: list[tuple[str, str]]
    lines: list[str]

    @property
    def call(self) -> str:
        return f"{self.name}({', '.join(name for _, name in self.parameters)});"


def function_name(stage: str, phase: str) -> str:
    """Before the program's name replaces `cw`. `bench` finds a stage's instructions by it."""
    return f"cw_stage_{stage}_{phase}"


class StageCode:
    """Gives a stage C expressions for its inputs and output, and collects its tables and statements."""

    position = "state->position"
    """The number of the current frame's first sample."""

    def __init__(self, stage: Stage, step: int, shared: Shared) -> None:
        self.stage, self.step = stage, step
        self.size = len(shared.bounds[stage.name])
        self.frame_length = shared.memory.frame
        self._shared, self._memory = shared, shared.memory
        self._lines: dict[str, list[str]] = {phase: [] for phase in PHASES}
        self.definitions: list[str] = []
        self.table_bytes, self.state_bytes = (
            0,
            self._memory.slots[stage.name].size * stage.word // 8,
        )
        if stage.in_place and self.input() != self.output:
            self.on_finish(f"cw_copy({self.output}, {self.input()}, {len(self.input_bounds())}u);")
        stage.emit(self)

    @property
    def count(self) -> str:
        """The samples in the current frame: a constant where all frames are full."""
        start, stop = self._memory.span
        return "state->filled" if (stop - start) % self.frame_length else f"{self.frame_length}u"

    @property
    def output(self) -> str:
        return self._pointer(self.stage.name)

    def output_at(self, index: int | str) -> str:
        return self._memory.slots[self.stage.name].at(index)

    def input(self, index: int = 0) -> str:
        name = self.stage.inputs[index]
        if name in self._memory.parameters:
            return f"state->calibration->{name}"
        return FEATURES if name == FEATURES else self._pointer(name)

    def input_bounds(self, index: int = 0) -> Bounds:
        return self._shared.bounds[self.stage.inputs[index]]

    def frame_at(self, name: str, index: int | str) -> str:
        """A pointer into a channel's frame. Negative indices reach its history."""
        history = self._memory.history[name]
        return "&" + self._memory.slots[name].at(
            history + index if isinstance(index, int) else f"{history}u + {index}"
        )

    def _pointer(self, name: str) -> str:
        return (
            self.frame_at(name, 0)
            if name in self._memory.history
            else "&" + self._memory.slots[name].at()
        )

    def scratch(self, size: int, bits: int = 32) -> str:
        """Room that lasts for this stage's `finish` only."""
        self.state_bytes += size * bits // 8
        return "&" + self._memory.place(Slot(bits, size, self.step, self.step)).at()

    def lasting(self, size: int, bits: int = 32) -> Slot:
        """Room that lasts from `begin` to this stage's `finish`."""
        self.state_bytes += size * bits // 8
        return self._memory.place(Slot(bits, size, -1, self.step))

    def use(self, *kernels: str) -> None:
        self._shared.kernels.update(kernels)

    def table(self, name: str, values: np.ndarray, bits: int, signed: bool = True) -> str:
        known = len(self._shared.tables)
        table = self._shared.table(f"{self.stage.name}_{name}", values, bits, signed)
        self.table_bytes += values.size * bits // 8 * (len(self._shared.tables) - known)
        return table

    def constant(self, ctype: str, name: str, fields: Sequence[Any]) -> str:
        return self._shared.declare(
            f"{self.stage.name}_{name}", f"{ctype} {{}}", "    " + ", ".join(map(literal, fields))
        )

    def define(self, functions: str) -> None:
        """C that stands before the stage's own functions."""
        self.definitions.append(functions)

    def on_begin(self, *lines: str) -> None:
        self._lines["begin"] += lines

    def on_block(self, *lines: str) -> None:
        self._lines["block"] += lines

    def on_frame(self, *lines: str) -> None:
        self._lines["frame"] += lines

    def on_finish(self, *lines: str) -> None:
        self._lines["finish"] += lines

    def function(self, phase: str) -> Function | None:
        if not self._lines[phase]:
            return None
        parameters = [("cw_state *", "state"), *_PARAMETERS.get(phase, [])]
        if FEATURES in self.stage.inputs:
            parameters.append(("const int32_t *", FEATURES))
        return Function(function_name(self.stage.name, phase), parameters, self._lines[phase])
