"""What every stage provides: a NumPy reference, a range rule, its C and a description."""

import inspect
from abc import abstractmethod
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.ir.record import Identifier, Registered
from crankwise.codegen.ir.stage_code import StageCode
from crankwise.codegen.ir.status import Status


class Entry(NamedTuple):
    """The samples that a stage takes straight from the ADC, and the counts that it expects."""

    start: int
    stop: int
    channels: int
    middle: int
    bits: int
    cylinder: int | None = None
    """The one cylinder in whose records they matter, if not all."""


class Stage(Registered):
    """One step of a program. It reads named integer vectors and gives one, under its own name."""

    kinds = {}  # noqa: RUF012

    name: Identifier
    inputs: tuple[Identifier, ...]
    only_for: Annotated[int, Field(ge=1, le=64)] | None = None
    """The one cylinder whose model this stage is part of. For any other, the C skips it."""
    note: str = ""
    """What the output stands for in this program, and its unit. It goes into the C's comment."""

    word: ClassVar[int] = 32
    """Bits of each output element."""
    input_word: ClassVar[int] = 32
    """Bits of each input element. Samples, the only 16-bit values, arrive a frame at a time."""
    in_place: ClassVar[bool] = False
    """The C finds its first input where its output goes."""
    reads_samples_to_finish: ClassVar[bool] = False
    """A streaming stage still needs the frame once the record is whole. Else layers reuse it."""
    takes_any_calibration: ClassVar[bool] = False
    """The stage is proved for any int32 in the calibration, and so may read it unchecked."""

    @property
    def streams(self) -> bool:
        return self.input_word == 16

    @property
    def entry(self) -> Entry | None:
        """Only a stage that reads the record's own samples has one."""
        return None

    @property
    def is_late(self) -> bool:
        """Its samples may come after the verdict. So a record gets its output for the one before.

        The first record after `init` gets zeros.
        """
        return False

    @property
    def history(self) -> int:
        """How many samples a streaming stage reads before each frame."""
        return 0

    @property
    def granule(self) -> int:
        """A streaming stage needs frames that are a multiple of this."""
        return 1

    @property
    def chooses_among(self) -> tuple[int, ...]:
        """If it picks one input by the cylinder: whose each input after the first is."""
        return ()

    @property
    def statuses(self) -> tuple[Status, ...]:
        """If its output is a status: those that it can give, other than OK."""
        return ()

    @property
    def element_names(self) -> tuple[str, ...]:
        """If the output's values differ in kind, a name for each, by which the C then reads it."""
        return ()

    @property
    def most_rounds(self) -> int:
        """The most passes, in all, of loops whose count depends on the data. It bounds the time."""
        return 0

    @property
    def code_bytes(self) -> int:
        """An allowance for the stage's machine code, for choices that come before compiling."""
        return 700

    def describe(self) -> str:
        """What the stage computes, and in which number format, for the comment in the C."""
        summary = inspect.cleandoc(type(self).__doc__ or "").partition("\n\n")[0]
        return summary.replace("\n", " ")

    @abstractmethod
    def reference(self, *inputs: Ints) -> Ints:
        """The specification. Inputs and output have a row for each record."""

    @abstractmethod
    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        """Check the stage's own tables, bound every intermediate, and give the output's bounds."""

    @abstractmethod
    def emit(self, code: StageCode) -> None:
        """Add the stage's tables and kernel calls."""


class StatefulStage(Stage):
    """A stage whose output lasts from cycle to cycle, and is its state.

    `init` sets it to zeros. Each whole record then takes it one `step` further, which the C does
    in place, in `on_finish`. The proof is by induction, so it holds for any number of cycles.
    """

    per_cylinder: bool = False
    """Each cylinder has a state of its own, which only its own records change."""

    @property
    @abstractmethod
    def state_size(self) -> int:
        """How many values the state holds."""

    @abstractmethod
    def step(self, state: Ints, *inputs: Ints) -> Ints:
        """The specification: the state after one more record. All are vectors, and stay intact."""

    @abstractmethod
    def invariant(self, *inputs: Bounds) -> Bounds:
        """Bounds that the state never leaves."""

    @abstractmethod
    def step_bounds(self, proof: Proof, state: Bounds, *inputs: Bounds) -> Bounds:
        """The range rule of `step`."""

    def reference(self, *inputs: Ints) -> Ints:
        """The state after each of one cylinder's records, from `init` on."""
        states = np.zeros((len(inputs[0]) + 1, self.state_size), dtype=np.int64)
        for row, record in enumerate(zip(*inputs, strict=True)):
            states[row + 1] = self.step(states[row], *record)
        return states[1:]

    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        invariant = self.invariant(*inputs)
        at_init = Bounds.each(0, 0, self.state_size)
        proof.require(invariant.contains(at_init), "an invariant that holds after init")
        after_step = self.step_bounds(proof, invariant, *inputs)
        proof.require(invariant.contains(after_step), "an invariant that every step keeps")
        return invariant


AnyStage = Annotated[Stage, BeforeValidator(Stage.from_stored), PlainSerializer(Stage.stored)]
