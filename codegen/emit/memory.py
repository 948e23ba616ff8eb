"""Plans the state's arrays, so that values that are never needed at once share their room."""

import math
from dataclasses import dataclass

from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.graph import FEATURES, ROUGHNESS, RPM
from crankwise.codegen.ir.ranges import Bounds
from crankwise.codegen.program import Program
from crankwise.codegen.stages.samples import MAX_FRAME, Adc

ARRAYS = {64: "sums", 32: "work", 16: "frames"}
USUAL_FRAME = 160  # long enough to spread the cost of the calls, short enough to cost little RAM


@dataclass
class Slot:
    """A stretch of one of the state's arrays, in use from step `first` to step `last`."""

    bits: int
    size: int
    first: int
    last: int
    offset: int = 0

    def at(self, index: int | str = 0) -> str:
        if isinstance(index, int):
            return f"state->{ARRAYS[self.bits]}[{self.offset + index}]"
        return f"state->{ARRAYS[self.bits]}[{f'{self.offset}u + ' if self.offset else ''}{index}]"


class Memory:
    def __init__(self, program: Program, bounds: dict[str, Bounds]) -> None:
        self.slots: dict[str, Slot] = {}
        self.parameters = {parameter.name for parameter in program.parameters}
        self.history: dict[str, int] = {}
        self.span = next(
            ((stage.start, stage.stop) for stage in program.front if isinstance(stage, Adc)), (0, 0)
        )
        self.frame = frame_length(
            self.span[1] - self.span[0], [stage.granule for stage in program.stages]
        )
        self._placed: list[Slot] = []

        stages = program.stages
        last_use = {name: step for step, stage in enumerate(stages) for name in stage.inputs}
        last_use |= {output.stage: len(stages) for output in program.outputs}
        last_use |= {stage.name: len(stages) for stage in program.checks[-1:]}
        self.slots |= {
            name: Slot(32, 1, -1, last_use[name]) for name in (RPM, ROUGHNESS) if name in last_use
        }
        for step, stage in enumerate(stages):
            size, last = len(bounds[stage.name]), last_use.get(stage.name, step)
            if isinstance(stage, Adc):
                self.history[stage.name] = max(
                    (s.history for s in stages if stage.name in s.inputs), default=0
                )
                size = self.history[stage.name] + self.frame
            source = stage.inputs[0]
            size = max(size, len(bounds[source])) if stage.in_place else size
            if (
                stage.in_place
                and source in self.slots.keys() - {FEATURES}
                and last_use[source] == step
                and stage.inputs.count(source) == 1
            ):
                slot = self.slots[stage.name] = self.slots[source]
                slot.size, slot.last = max(slot.size, size), last
            else:
                self.slots[stage.name] = Slot(stage.word, size, -1 if stage.streams else step, last)
        for slot in sorted(
            {id(slot): slot for slot in self.slots.values()}.values(), key=lambda slot: -slot.size
        ):
            self.place(slot)

    def place(self, slot: Slot) -> Slot:
        """Give the slot the lowest offset that is free for its whole life."""
        rivals = [
            s
            for s in self._placed
            if s.bits == slot.bits and s.first <= slot.last and slot.first <= s.last
        ]
        slot.size += slot.size % 2 if slot.bits == 16 else 0  # the tuned kernels load aligned pairs
        for rival in sorted(rivals, key=lambda rival: rival.offset):
            if slot.offset + slot.size <= rival.offset:
                break
            slot.offset = max(slot.offset, rival.offset + rival.size)
        self._placed.append(slot)
        return slot

    def arrays(self) -> list[tuple[int, str, int]]:
        """The bits, name and length of each array, widest first so that all are aligned."""
        ends = {
            bits: max((s.offset + s.size for s in self._placed if s.bits == bits), default=0)
            for bits in ARRAYS
        }
        return [(bits, name, ends[bits]) for bits, name in ARRAYS.items() if ends[bits]]


def frame_length(samples: int, granules: list[int]) -> int:
    """A multiple of the kernels' unrolled loops, and if possible a divisor of the record."""
    step = math.lcm(32, *granules)
    if step > MAX_FRAME // 2:
        step = math.lcm(2, *granules)
    if step > MAX_FRAME:
        raise InputError(
            f"these features need frames of {step} samples, past {MAX_FRAME}. Change the segments' length."
        )
    lengths = range(step, max(step, USUAL_FRAME) + 1, step)
    return max(lengths, key=lambda length: (samples % length == 0 and length > 64, length))
