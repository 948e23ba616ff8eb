"""What a stage sees while it writes its C."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crankwise.codegen.c_text import designated, initialiser, literal
from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.layout import AFTER_FINISH, ARRAYS, BEGIN, HISTORY, Layout, Slot
from crankwise.codegen.ir.names import CYLINDER, FEATURES
from crankwise.codegen.ir.ranges import Bounds

SHORTEST_SHARED_BYTES = 256  # of a table that points into another; shorter ones read better alone
PHASES = ("begin", "feed", "block", "frame", "finish")
"""When a stage's C runs: as a record begins, as samples arrive, on a full frame, and at the end."""


def function_name(stage: str, phase: str) -> str:
    """Before the program's name replaces `cw`. `bench` finds a stage's instructions by it."""
    return f"cw_stage_{stage}_{phase}"


@dataclass(frozen=True)
class Constant:
    """A table or a struct in flash."""

    name: str
    ctype: str
    suffix: str
    """What follows the name in its declaration, such as an array's length."""
    body: str


@dataclass
class Constants:
    """The kernels and the constants that the parts of one program ask for."""

    kernels: set[str] = field(default_factory=lambda: {"arith"})
    by_content: dict[tuple[str, ...], Constant] = field(default_factory=dict)
    """So that equal constants are stored once."""
    table_bytes: int = 0
    word_tables: dict[str, bytes] = field(default_factory=dict)
    """The content of each table of int32_t."""

    def _declare(self, name: str, ctype: str, suffix: str, body: str) -> str:
        constant = Constant(f"cw_table_{name}", ctype, suffix, body)
        return self.by_content.setdefault((ctype, suffix, body), constant).name

    def table(self, name: str, values: np.ndarray, bits: int, signed: bool = True) -> str:
        """Store an array of integers, and give its name in C."""
        word = f"int{bits}" if signed else f"uint{bits}"
        if values.min() < np.iinfo(word).min or values.max() > np.iinfo(word).max:
            raise InputError(f"the program is malformed: {name} does not fit {word}_t")
        if word == "int32":
            stretch = self._stretch_of_another(values)
            if stretch:
                return stretch
        suffix = f"[{values.size}]"
        if signed and bits < 32:
            suffix += " CW_ALIGNED"  # the tuned kernels load whole words
        known = len(self.by_content)
        table = self._declare(name, f"{word}_t", suffix, initialiser(values, "" if signed else "u"))
        if len(self.by_content) > known:
            self.table_bytes += values.size * bits // 8
            if word == "int32":
                self.word_tables[table] = values.astype(np.int32).tobytes()
        return table

    def _stretch_of_another(self, values: np.ndarray) -> str | None:
        """A pointer into a longer table of words that holds these, as one spectrum's bins do."""
        wanted = values.astype(np.int32).tobytes()
        for table, words in self.word_tables.items():
            start = words.find(wanted)
            if SHORTEST_SHARED_BYTES <= len(wanted) < len(words) and start >= 0 and start % 4 == 0:
                return f"(&{table}[{start // 4}])"
        return None

    def structs(
        self, ctype: str, name: str, rows: Sequence[Mapping[str, Any]], row_bytes: int
    ) -> str:
        """Store an array of structs, one a line, and give its name in C."""
        lines = []
        for row in rows:
            fields = ", ".join(f".{key} = {literal(value)}" for key, value in row.items())
            lines.append(f"    {{{fields}}},")
        known = len(self.by_content)
        array = self._declare(name, ctype, f"[{len(rows)}]", "\n".join(lines))
        if len(self.by_content) > known:
            self.table_bytes += len(rows) * row_bytes
        return array

    def struct(self, ctype: str, name: str, fields: Mapping[str, Any]) -> str:
        """Store a struct, and give its name in C. A field's value is an integer, or C as text."""
        return self._declare(name, ctype, "", designated(fields))


@dataclass
class StageCode:
    """Gives a stage C expressions for its inputs and output, and collects its statements."""

    name: str
    inputs: tuple[str, ...]
    step: int
    """The stage's place in the program."""
    layout: Layout
    bounds: Mapping[str, Bounds]
    constants: Constants
    statements: dict[str, list[str]] = field(default_factory=dict)
    """By phase."""
    definitions: list[str] = field(default_factory=list)
    scratch_bytes: int = 0

    position = "state->position"
    """The number of the current frame's first sample."""

    @property
    def size(self) -> int:
        """How many values the stage gives."""
        return len(self.bounds[self.name])

    @property
    def frame_length(self) -> int:
        return self.layout.frame

    @property
    def framed_samples(self) -> int:
        """How many samples of a record pass through the frames."""
        start, stop = self.layout.span
        return stop - start

    @property
    def count(self) -> str:
        """The samples in the current frame: a constant where all frames are full."""
        return "state->filled" if self.framed_samples % self.frame_length else "CW_FRAME"

    @property
    def output(self) -> str:
        """A pointer to the stage's output."""
        return self._pointer(self.name)

    def output_at(self, index: int | str) -> str:
        return self.layout.slots[self.name].at(index)

    def input(self, number: int = 0) -> str:
        """A pointer to one of the stage's inputs."""
        name = self.inputs[number]
        if name == FEATURES:
            return FEATURES  # an argument, since `predict` takes the caller's own
        if name == CYLINDER:
            return "&state->cylinder"
        return self.layout.settings.get(name) or self._pointer(name)

    def input_at(self, number: int, index: int = 0) -> str:
        """One element of an input."""
        name = self.inputs[number]
        if name == CYLINDER:
            return "state->cylinder"
        if name == FEATURES or name in self.layout.settings:
            return f"{self.input(number)}[{index}]"
        return self.layout.slots[name].at(index)

    def input_bounds(self, number: int = 0) -> Bounds:
        return self.bounds[self.inputs[number]]

    def frame_at(self, name: str, index: int | str) -> str:
        """A pointer into a channel's frame. Negative indices reach into the previous frame."""
        overlap = self.layout.overlap[name]
        if isinstance(index, int):
            index += overlap
        elif overlap:
            index = f"{overlap}u + {index}"
        return "&" + self.layout.slots[name].at(index)

    def _pointer(self, name: str) -> str:
        if name in self.layout.overlap:
            return self.frame_at(name, 0)
        return "&" + self.layout.slots[name].at()

    def scratch(self, size: int, bits: int = 32, name: str = "scratch") -> str:
        """A pointer to room that lasts for this stage's `finish` only."""
        return "&" + self._room(size, bits, name, self.step, self.step).at()

    def scratch_to_share(self, content: Hashable, size: int, bits: int, name: str) -> str:
        """Like `scratch`, but later stages can have it too. `content` says what it will hold."""
        slot = self._room(size, bits, name, self.step, self.step)
        self.layout.shared[content] = slot
        return "&" + slot.at()

    def shared_scratch(self, content: Hashable) -> str | None:
        """A pointer to room that an earlier stage has filled with this content, if there is any."""
        slot = self.layout.shared.get(content)
        if slot is None:
            return None
        slot.last = self.step
        return "&" + slot.at()

    def lasting(self, size: int, bits: int = 32, name: str = "running") -> Slot:
        """Room that lasts from `begin` to this stage's `finish`."""
        return self._room(size, bits, name, BEGIN, self.step)

    def while_receiving(self, size: int, bits: int = 32, name: str = "scratch") -> str:
        """A pointer to room that lasts from `begin` to the last sample, and no longer."""
        return "&" + self._room(size, bits, name, BEGIN, BEGIN).at()

    def until_next_record(self, size: int, name: str) -> str:
        """A pointer to room that lasts from `begin` through all of `finish`, and on after it."""
        return "&" + self._room(size, 32, name, BEGIN, AFTER_FINISH).at()

    def in_history(self, size: int, name: str) -> str:
        """A pointer to room that `init` sets to zeros, and that nothing else shares."""
        self.scratch_bytes += 4 * size
        return "&" + self.layout.reserve(Slot(f"{self.name}_{name}", HISTORY, size)).at()

    def _room(self, size: int, bits: int, name: str, first_step: int, last_step: int) -> Slot:
        self.scratch_bytes += size * bits // 8
        slot = Slot(f"{self.name}_{name}", ARRAYS[bits], size, first_step, last_step)
        return self.layout.reserve(slot)

    def use(self, *kernels: str) -> None:
        """Include `firmware_c/cw_<kernel>.h`."""
        self.constants.kernels.update(kernels)

    def table(self, name: str, values: np.ndarray, bits: int, signed: bool = True) -> str:
        """Store an array in flash, and give its name in C."""
        return self.constants.table(f"{self.name}_{name}", values, bits, signed)

    def constant(self, ctype: str, name: str, fields: Mapping[str, Any]) -> str:
        """Store a kernel's parameter struct in flash, and give its name in C."""
        return self.constants.struct(ctype, f"{self.name}_{name}", fields)

    def define(self, functions: str) -> None:
        """C that stands before the stage's own functions."""
        self.definitions.append(functions)

    def on_begin(self, *lines: str) -> None:
        self._add("begin", lines)

    def on_feed(self, *lines: str) -> None:
        """For a stage that picks its own samples: `block` holds `count`, from number `first` on."""
        self._add("feed", lines)

    def on_block(self, *lines: str) -> None:
        """For a stage that reads the ADC: `block` holds the next `count` samples of its span."""
        self._add("block", lines)

    def on_frame(self, *lines: str) -> None:
        self._add("frame", lines)

    def on_finish(self, *lines: str) -> None:
        self._add("finish", lines)

    def _add(self, phase: str, lines: Sequence[str]) -> None:
        if lines:
            self.statements.setdefault(phase, []).extend(lines)
