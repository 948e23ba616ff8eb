"""Where each value lives in the firmware's state."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass, field

ARRAYS = {64: "sums", 32: "work", 16: "frames"}
"""The workspace has an array for each word size."""
HISTORY = "history"
"""The array that lasts from cycle to cycle."""
BEGIN = -1
"""The step at which a record begins, before the first stage."""
AFTER_FINISH = sys.maxsize
"""A step that comes after every stage."""


@dataclass(eq=False)
class Slot:
    """A stretch of one of the state's arrays, in use from step `first` to step `last`."""

    name: str
    array: str
    size: int
    first: int = BEGIN
    last: int = BEGIN
    copies: int = 1
    """In the history, there may be one for each cylinder."""
    offset: int = 0
    host: "Slot | None" = None
    """For a stage that works in place, the slot whose room it takes over."""
    element_names: tuple[str, ...] = ()
    named: set[int] = field(default_factory=set)
    """The elements that the C has used by name."""

    @property
    def macro(self) -> str:
        return f"CW_AT_{self.name.upper()}"

    @property
    def end(self) -> int:
        return self.offset + self.size * self.copies

    def at(self, index: int | str | None = None, cylinder: str = "state->cylinder") -> str:
        """One element, or with no index the first, as a C lvalue."""
        terms = [self.macro]
        if isinstance(index, int) and index < len(self.element_names):
            self.named.add(index)
            terms = [self._element_macro(index)]
            index = None
        if self.copies > 1:
            terms.append(f"({self.size}u * ((uint32_t){cylinder} - 1u))")
        if index:
            terms.append(index if isinstance(index, str) else f"{index}u")
        return f"state->{self.array}[{' + '.join(terms)}]"

    def _element_macro(self, index: int) -> str:
        return f"CW_AT_{self.element_names[index]}_OF_{self.name}".upper()

    def definitions(self) -> list[str]:
        """The macros that `at` relies on."""
        place = f"{self.host.macro} /* in place */" if self.host else f"{self.offset}u"
        lines = [f"#define {self.macro} {place}"]
        for index in sorted(self.named):
            lines.append(f"#define {self._element_macro(index)} ({self.macro} + {index}u)")
        return lines

    def clashes_with(self, other: "Slot") -> bool:
        at_once = self.first <= other.last and other.first <= self.last
        return self.array == other.array and (at_once or self.array == HISTORY)


@dataclass
class Layout:
    """The slots of one program, and the frames in which its stages take samples."""

    span: tuple[int, int]
    """The samples of a record that pass through the frames, end excluded."""
    frame: int
    """Samples in a full frame."""
    slots: dict[str, Slot] = field(default_factory=dict)
    """By the name of the value."""
    overlap: dict[str, int] = field(default_factory=dict)
    """For each channel, how many samples of the previous frame are kept before the current one."""
    settings: dict[str, str] = field(default_factory=dict)
    """The C array that holds each parameter of the calibration."""
    shared: dict[Hashable, Slot] = field(default_factory=dict)
    """Scratch room that one stage fills and later ones read too, by what it holds."""
    reserved: list[Slot] = field(default_factory=list)
    """Every slot once, the stages' scratch room included."""

    def reserve(self, slot: Slot) -> Slot:
        """Give the slot a name of its own. The C knows it by that, so its offset can wait."""
        while any(other.name == slot.name for other in self.reserved):
            slot.name += f"_{len(self.reserved)}"
        if slot.array == ARRAYS[16]:
            slot.size += slot.size % 2  # the tuned kernels load aligned pairs
        self.reserved.append(slot)
        return slot

    def in_array(self, array: str) -> list[Slot]:
        return [slot for slot in self.reserved if slot.array == array]

    def length_of(self, array: str) -> int:
        return max((slot.end for slot in self.in_array(array)), default=0)

    def pack(self) -> None:
        """Give every slot its offset. No one order always packs best, so several are tried."""
        for array in {slot.array for slot in self.reserved}:
            slots = self.in_array(array)
            largest_first = sorted(slots, key=lambda slot: -slot.size)
            longest_lived_first = sorted(largest_first, key=lambda slot: slot.first - slot.last)
            earliest_first = sorted(longest_lived_first, key=lambda slot: slot.first)
            length = _place(min(largest_first, longest_lived_first, earliest_first, key=_place))
            _put_small_slots_first(largest_first, length)


def _lowest_free_offset(slot: Slot, placed: list[Slot]) -> int:
    offset = 0
    neighbours = [other for other in placed if other is not slot and slot.clashes_with(other)]
    for other in sorted(neighbours, key=lambda other: other.offset):
        if offset + slot.size * slot.copies <= other.offset:
            break
        offset = max(offset, other.end)
    return offset


def _place(slots: list[Slot]) -> int:
    """Put each slot in turn at the lowest offset that is free for its life. Gives the length."""
    for number, slot in enumerate(slots):
        slot.offset = _lowest_free_offset(slot, slots[:number])
    return max(slot.end for slot in slots)


def _put_small_slots_first(largest_first: list[Slot], length: int) -> None:
    """Within the same length. A CPU reaches a small offset with a shorter instruction."""
    for slot in largest_first:
        slot.offset = length - slot.end
    for slot in reversed(largest_first[1:]):
        slot.offset = _lowest_free_offset(slot, largest_first)
