"""The A2L, which describes the calibration and the result to calibration tools."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from crankwise.codegen.emit.rendering import render, value_names
from crankwise.codegen.fixed import INT32_MAX, INT32_MIN
from crankwise.codegen.ir.names import CLASS_INDEX
from crankwise.codegen.ir.program import ProgramData
from crankwise.codegen.ir.record import Quantity

WORD_BYTES = 4


@dataclass(frozen=True)
class Linked:
    """Where a linked image has the calibration and the user's result. Others are at address 0."""

    result: str
    addresses: dict[str, int] = field(default_factory=dict)
    big_endian: bool = False

    def address_of(self, entry: "Entry") -> int:
        return self.addresses[entry.symbol] + entry.offset if entry.symbol in self.addresses else 0


@dataclass(frozen=True)
class Entry:
    """One integer of a struct, at the offset that natural alignment gives it."""

    symbol: str
    field: str
    offset: int
    meaning: Quantity
    low: int = INT32_MIN
    high: int = INT32_MAX
    bits: int = 32
    value_names: Sequence[tuple[int, str]] = ()

    @property
    def key(self) -> str:
        return f"{self.symbol}.{self.field}"

    @property
    def is_enumeration(self) -> bool:
        return self.field == CLASS_INDEX

    @property
    def limits(self) -> str:
        return f"{self.meaning.physical(self.low)!r} {self.meaning.physical(self.high)!r}"


def characteristics(program: ProgramData) -> Iterator[Entry]:
    """Each word of the calibration on its own, since words may differ in scale."""
    symbol = f"{program.name}_calibration"
    offset = WORD_BYTES  # after the model's identifier
    for parameter in program.parameters:
        for index in range(len(parameter.values)):
            meaning = parameter.meaning
            if parameter.features:
                feature = program.features[parameter.features[index]]
                meaning = feature.model_copy(update={"name": f"{meaning.name}: {feature.name}"})
            element = f"{parameter.name}[{index}]"
            yield Entry(symbol, element, offset, meaning, parameter.low, parameter.high)
            offset += WORD_BYTES


def measurements(program: ProgramData, symbol: str) -> Iterator[Entry]:
    """Each integer of the result that is called `symbol`."""
    offset = 0
    if program.reports_features:
        for number, feature in enumerate(program.features):
            yield Entry(symbol, f"features[{number}]", offset, feature)
            offset += WORD_BYTES
    for output in program.outputs:
        size = output.bits // 8
        half_range = 2 ** (output.bits - 1)
        offset += -offset % size
        yield Entry(
            symbol,
            output.field,
            offset,
            output.meaning,
            low=-half_range,
            high=half_range - 1,
            bits=output.bits,
            value_names=value_names(program, output),
        )
        offset += size


def a2l(program: ProgramData, linked: Linked | None = None) -> str:
    linked = linked or Linked(f"{program.name}_last_result")
    return render(
        "a2l",
        program,
        linked=linked,
        characteristics=list(characteristics(program)),
        measurements=list(measurements(program, linked.result)),
    )
