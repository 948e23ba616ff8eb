"""What calibration and bus tools read: the A2L and the DBC."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from crankwise.codegen.emit.rendering import render
from crankwise.codegen.fixed import INT32_MAX, INT32_MIN
from crankwise.codegen.program import Output, Program, Quantity

EXTENDED_FRAME = 1 << 31


@dataclass(frozen=True)
class Linked:
    """Where a linked image has the calibration and the user's result. Without one, addresses are 0."""

    result: str
    addresses: dict[str, int] = field(default_factory=dict)
    big_endian: bool = False


@dataclass(frozen=True)
class Entry:
    symbol: str
    field: str
    offset: int
    meaning: Quantity
    low: int = INT32_MIN
    high: int = INT32_MAX
    bits: int = 32
    calibrated: bool = False


def entries(program: Program, result: str) -> Iterator[Entry]:
    """Each word of the two structs, at the offset that natural alignment gives it. Words have scales of their own."""
    offset = 4  # after the model's identifier
    for own in program.parameters:
        for index in range(len(own.values)):
            meaning = program.features[own.features[index]] if own.features else own.meaning
            meaning = meaning.model_copy(
                update={"name": own.meaning.name + f": {meaning.name}" * bool(own.features)}
            )
            yield Entry(
                f"{program.name}_calibration",
                f"{own.name}[{index}]",
                offset,
                meaning,
                own.low,
                own.high,
                32,
                True,
            )
            offset += 4
    features = program.features * program.reports_features
    yield from (
        Entry(result, f"features[{n}]", 4 * n, meaning) for n, meaning in enumerate(features)
    )
    offset = 4 * len(features)
    for output in program.outputs:
        size, half = output.bits // 8, 1 << output.bits - 1
        offset += -offset % size
        yield Entry(result, output.field, offset, output.meaning, -half, half - 1, output.bits)
        offset += size


def a2l(program: Program, linked: Linked | None = None) -> str:
    linked = linked or Linked(f"{program.name}_last_result")
    return render("a2l", program, linked=linked, entries=list(entries(program, linked.result)))


def packed(program: Program) -> list[tuple[Output, int]]:
    """The fields that fit the CAN frame after the status and the cylinder, each with its first byte."""
    starts = accumulate((output.bits // 8 for output in program.outputs), initial=2)
    return [
        (own, first)
        for own, first in zip(program.outputs, starts, strict=False)
        if first + own.bits // 8 <= 8
    ]


def dbc(program: Program) -> str:
    identifier = program.can_id + EXTENDED_FRAME * (program.can_id > 0x7FF)
    return render("dbc", program, packed=packed(program), identifier=identifier)
