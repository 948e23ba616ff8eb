"""Plans the state's arrays, so that values that are never needed at once share their room."""

import math
from collections.abc import Mapping
from dataclasses import replace

from crankwise.codegen.emit.sweep import Sweep
from crankwise.codegen.errors import InputError
from crankwise.codegen.ir.fields import Parameter
from crankwise.codegen.ir.graph import any_int32
from crankwise.codegen.ir.layout import ARRAYS, BEGIN, HISTORY, Layout, Slot
from crankwise.codegen.ir.names import ANGLE, FEATURES, RPM, STATUS
from crankwise.codegen.ir.program import ProgramData
from crankwise.codegen.ir.ranges import Bounds
from crankwise.codegen.ir.stage import Stage, StatefulStage
from crankwise.codegen.stages.samples import MAX_FRAME

USUAL_FRAME = 256  # samples: enough to spread the cost of the calls, and little RAM
MANY_FRAMES = 24  # a record that has more gets longer frames, since each costs 200 instructions
LONG_FRAME = 320  # samples: the most RAM that this is worth
UNEVEN_COST = 1.25  # of each frame where the last is partial, as their length is then no constant
UNROLLED = 32  # samples in one pass of the kernels' unrolled loops


def plan_layout(program: ProgramData, bounds: Mapping[str, Bounds], sweep: Sweep | None) -> Layout:
    """A slot for every input and every stage's output. Stages add their scratch room later."""
    framed = [stage.entry for stage in program.stages if stage.entry and stage.word == 16]
    start, stop = (framed[0].start, framed[0].stop) if framed else (0, 0)
    frame = frame_length(stop - start, [stage.granule for stage in program.stages])
    layout = Layout((start, stop), sweep.scan.length if sweep else frame)
    for name in program.calibration:
        layout.settings[name] = f"state->calibration->{name}"
    for parameter in copied_parameters(program):
        layout.settings[parameter.name] = f"state->checked.{parameter.name}"

    last_use = _last_uses(program)
    if RPM in last_use:
        layout.slots[RPM] = Slot(RPM, ARRAYS[32], 1, BEGIN, last_use[RPM])
    for port in program.ports:
        last = last_use.get(port.name, BEGIN)
        layout.slots[port.name] = Slot(port.name, ARRAYS[32], port.size, BEGIN, last)
    if STATUS in last_use:
        first_monitor = len(program.stages) - len(program.monitors)
        layout.slots[STATUS] = Slot(STATUS, ARRAYS[32], 1, first_monitor, last_use[STATUS])
    for step, stage in enumerate(program.stages):
        slot = _slot_for(stage, step, program, bounds, last_use, layout)
        if sweep and stage.name in sweep.names:
            slot = _slot_in_sweep(slot, step, layout)
        layout.slots[stage.name] = slot
        layout.slots[stage.name].element_names = stage.element_names

    for slot in layout.slots.values():
        if not slot.host:
            layout.reserve(slot)
    return layout


def copied_parameters(program: ProgramData) -> list[Parameter]:
    """Those whose range the proof relies on.

    A calibration tool may change them at any moment, so each record works on a checked copy.
    """
    relied_on = {
        name for stage in program.stages if not stage.takes_any_calibration for name in stage.inputs
    }
    if program.samples_a_centideg:
        relied_on.add(ANGLE)
    return [p for p in program.parameters if p.name in relied_on and has_limits(p)]


def has_limits(parameter: Parameter) -> bool:
    return not parameter.bounds.contains(any_int32(len(parameter.values)))


def _last_uses(program: ProgramData) -> dict[str, int]:
    """The last step at which each value is read."""
    last_model_step = len(program.front) + len(program.model) - 1
    uses = [(name, step) for step, stage in enumerate(program.stages) for name in stage.inputs]
    # The result is filled in just after the model's last stage.
    uses += [(output.stage, last_model_step + 1) for output in program.outputs]
    last_use: dict[str, int] = {}
    for name, step in uses:
        last_use[name] = max(step, last_use.get(name, step))
    return last_use


def _slot_for(
    stage: Stage,
    step: int,
    program: ProgramData,
    bounds: Mapping[str, Bounds],
    last_use: Mapping[str, int],
    layout: Layout,
) -> Slot:
    size = len(bounds[stage.name])
    last = last_use.get(stage.name, step)
    if isinstance(stage, StatefulStage):
        copies = program.cylinders if stage.per_cylinder else 1
        return Slot(stage.name, HISTORY, size, copies=copies)
    if stage.word == 16:
        readers = [reader for reader in program.stages if stage.name in reader.inputs]
        layout.overlap[stage.name] = max((reader.history for reader in readers), default=0)
        size = layout.overlap[stage.name] + layout.frame
        if not any(reader.reads_samples_to_finish for reader in readers):
            return Slot(stage.name, ARRAYS[16], size, BEGIN, BEGIN)
    if stage.in_place:
        source = stage.inputs[0]
        size = max(size, len(bounds[source]))
        slot = layout.slots.get(source)
        is_free = last_use[source] == step and stage.inputs.count(source) == 1
        if slot and slot.array != HISTORY and source != FEATURES and is_free:
            host = slot.host or slot
            host.size = max(host.size, size)
            host.last = last
            return Slot(stage.name, host.array, size, step, last, host=host)
    return Slot(stage.name, ARRAYS[stage.word], size, BEGIN if stage.streams else step, last)


def _slot_in_sweep(slot: Slot, step: int, layout: Layout) -> Slot:
    """The frame needs no overlap, and the other stages write their outputs only as they finish."""
    if slot.array == ARRAYS[16]:
        del layout.overlap[slot.name]
        return replace(slot, size=layout.frame)
    return replace(slot, first=step)


def frame_length(samples: int, granules: list[int]) -> int:
    """The shortest of those that cost the least time, among the multiples of the unrolled loops."""
    step = math.lcm(UNROLLED, *granules)
    if step > MAX_FRAME // 2:
        step = math.lcm(2, *granules)
    if step > MAX_FRAME:
        raise InputError(
            f"these features need frames of {step} samples, past {MAX_FRAME}. "
            "Change the segments' length."
        )
    lengths = range(step, max(step, USUAL_FRAME, min(samples // MANY_FRAMES, LONG_FRAME)) + 1, step)

    def cost(length: int) -> float:
        return math.ceil(samples / length) * (UNEVEN_COST if samples % length else 1)

    return min(lengths, key=cost)
