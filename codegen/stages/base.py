"""What every stage provides: a NumPy reference, a range rule and its C."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.ranges import Bounds, Proof

if TYPE_CHECKING:
    from crankwise.codegen.emit.stage_code import StageCode

MAX_SAMPLES = 65536


def _table(dimensions: int) -> PlainValidator:
    def validate(values: Any) -> Ints:
        array = np.asarray(values)
        if array.dtype.kind != "i" or array.ndim != dimensions or array.size == 0:
            raise ValueError(f"expected a table of integers in {dimensions} dimensions")
        return array.astype(np.int64)

    return PlainValidator(validate)


_AS_LISTS = PlainSerializer(lambda array: array.tolist())
Vector = Annotated[Ints, _table(1), _AS_LISTS]
Matrix = Annotated[Ints, _table(2), _AS_LISTS]
Identifier = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Shift = Annotated[int, Field(ge=0, le=62)]
Count = Annotated[int, Field(ge=1, le=MAX_SAMPLES)]
Position = Annotated[int, Field(ge=0, le=MAX_SAMPLES)]


class Record(BaseModel):
    """Immutable data that is stored in `model.json`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Stage(Record):
    """One step of a program. It reads named integer vectors and gives one, under its own name."""

    name: Identifier
    inputs: tuple[Identifier, ...]
    only_for: Annotated[int, Field(ge=1, le=64)] | None = None
    """The one cylinder whose model this stage is part of. For any other, the C skips it."""

    word: ClassVar[int] = 32
    """Bits of each output element."""
    input_word: ClassVar[int] = 32
    """Bits of each input element. Samples, the only 16-bit values, arrive a frame at a time."""
    in_place: ClassVar[bool] = False
    """The C finds its first input where its output goes."""

    @property
    def streams(self) -> bool:
        return self.input_word == 16

    @property
    def history(self) -> int:
        """How many samples a streaming stage reads before each frame."""
        return 0

    @property
    def granule(self) -> int:
        """A streaming stage needs frames that are a multiple of this."""
        return 1

    @property
    def most_rounds(self) -> int:
        """The most passes, in all, of loops whose count depends on the data. The bound on time relies on it."""
        return 0

    @property
    def code_bytes(self) -> int:
        """An allowance for the stage's machine code, for choices that come before compiling."""
        return 700

    @abstractmethod
    def reference(self, *inputs: Ints) -> Ints:
        """The specification. Inputs and output have a row for each record."""

    @abstractmethod
    def bounds(self, proof: Proof, *inputs: Bounds) -> Bounds:
        """Check the stage's own tables, bound every intermediate, and give the output's bounds."""

    @abstractmethod
    def emit(self, code: "StageCode") -> None:
        """Add the stage's tables and kernel calls."""
