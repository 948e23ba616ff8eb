"""The building blocks of what `model.json` stores."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
)

from crankwise.codegen.fixed import Ints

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
Positive = Annotated[float, Field(gt=0)]


class Record(BaseModel):
    """Immutable data that is stored in `model.json`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Quantity(Record):
    """What an integer means: physical value = integer * scale + offset."""

    name: str
    unit: str = ""
    scale: Positive = 1.0
    offset: float = 0.0

    def physical(self, integers: Any) -> Any:
        return integers * self.scale + self.offset


class Registered(Record):
    """One of a family of records, such as the stages, told apart by the field `kind`.

    Defining a subclass with a `kind` registers it, inside this package or outside.
    """

    kinds: ClassVar[dict[str, type["Registered"]]]
    """Each family's base class gives this a dictionary of its own."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        if "kind" not in cls.model_fields:
            return
        kind = cls.model_fields["kind"].default
        earlier = cls.kinds.get(kind, cls)
        # A notebook may well define the same class again.
        if earlier.__name__ != cls.__name__:
            raise TypeError(f"{cls.__name__} needs its own kind: {earlier.__name__} has {kind!r}")
        cls.kinds[kind] = cls

    @classmethod
    def from_stored(cls, fields: Any) -> Any:
        """The record of whichever class the stored `kind` names."""
        if not isinstance(fields, dict):
            return fields
        kind = str(fields.get("kind"))
        if kind not in cls.kinds:
            raise ValueError(f"the kind {kind!r} is unknown: import the module that defines it")
        return cls.kinds[kind].model_validate(fields)

    def stored(self, info: SerializationInfo) -> dict[str, Any]:
        """All the subclass's fields, where pydantic would store only those of the base class."""
        return self.model_dump(mode=info.mode)
