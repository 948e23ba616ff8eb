"""The result on the CAN bus: how its fields fill frames, and the DBC that describes them."""

from dataclasses import dataclass, field

from crankwise.codegen.emit.rendering import render, value_names
from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.fields import Output
from crankwise.codegen.ir.program import ProgramData

FRAME_BYTES = 8
HEAD_BYTES = 2  # every frame starts with the status, and the cylinder with its fault
HIGHEST_STANDARD_ID = 2**11 - 1
HIGHEST_EXTENDED_ID = 2**29 - 1
DBC_EXTENDED_FLAG = 2**31
LONGEST_DBC_STEM = 22  # characters, so that a message's name stays within the 32 that tools allow


@dataclass(frozen=True)
class Packed:
    """A field of the result in a frame, lowest byte first."""

    output: Output
    first_byte: int
    value_names: list[tuple[int, str]]

    @property
    def byte_count(self) -> int:
        return self.output.bits // 8

    @property
    def limits(self) -> tuple[float, float]:
        """In physical units. The integer that stands for no value is not among them."""
        lowest = -(2 ** (self.output.bits - 1))
        highest = -lowest - 1
        if self.output.absent == lowest:
            lowest += 1
        meaning = self.output.meaning
        return meaning.physical(lowest), meaning.physical(highest)


@dataclass
class Frame:
    name: str
    dbc_id: int
    fields: list[Packed] = field(default_factory=list)
    used_bytes: int = HEAD_BYTES


def frames(program: ProgramData) -> list[Frame]:
    """The result's fields in order, in as many frames as they need, with rising identifiers."""
    is_extended = program.can_id > HIGHEST_STANDARD_ID
    first_id = program.can_id + (DBC_EXTENDED_FLAG if is_extended else 0)
    stem = program.name[:LONGEST_DBC_STEM]
    packed = [Frame(f"{program.name[:24]}_verdict", first_id)]
    for output in program.outputs:
        if packed[-1].used_bytes + output.bits // 8 > FRAME_BYTES:
            packed.append(Frame(f"{stem}_verdict{len(packed)}", first_id + len(packed)))
        frame = packed[-1]
        frame.fields.append(Packed(output, frame.used_bytes, value_names(program, output)))
        frame.used_bytes += output.bits // 8
    highest_id = HIGHEST_EXTENDED_ID if is_extended else HIGHEST_STANDARD_ID
    if program.can_id + len(packed) - 1 > highest_id:
        raise InputError(
            f"[firmware] can_id = {program.can_id:#x} leaves no room for the result's "
            f"{len(packed)} frames below {highest_id + 1:#x}. Lower it."
        )
    return packed


def dbc(program: ProgramData) -> str:
    return render("dbc", program, frames=frames(program))
