"""Puts a front end and the lowered models of its cylinders together, as one integer program."""

from typing import Any

import numpy as np

from crankwise.codegen.fixed import INT16_MAX
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import CYLINDER
from crankwise.codegen.ir.names import ANGLE
from crankwise.codegen.program import Output, Parameter, Program, Quantity, Signal
from crankwise.codegen.stages.gain import UNIT_GAIN
from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.verdict import Choose
from crankwise.codegen.trimming import GAIN, OFFSET, trimmed
from crankwise.trainer.acquisition import widest_angle_centideg
from crankwise.trainer.features import FrontEnd
from crankwise.trainer.learning.model_part import ModelPart

CHOSEN = "chosen"  # the stage that holds the result of the record's own cylinder


def assemble(
    name: str, classes: list[str], front: FrontEnd, parts: dict[int | None, ModelPart]
) -> Program:
    """`parts` has each cylinder's model, or under None the one that serves them all."""
    first = next(iter(parts.values()))
    stages, outputs = (first.stages, first.outputs) if None in parts else _by_cylinder(parts)
    zero = front.signal.counts_at_zero - front.signal.middle
    return Program(
        name=name,
        classes=tuple(classes),
        signal=front.signal,
        features=front.features,
        parameters=(*first.parameters, *_trim_parameters(front.signal)),
        front=tuple(trimmed(front.stages, zero)),
        model=tuple(stages),
        outputs=tuple(outputs),
        origin={"word_bits": max(part.word_bits for part in parts.values())},
    )


def _by_cylinder(parts: dict[Any, ModelPart]) -> tuple[list[Any], list[Output]]:
    """Each cylinder's stages end in its fields, in order, and a last stage picks one's."""
    stages: list[Any] = []
    results = []
    for cylinder, part in parts.items():
        its_stages = graph.renamed(
            [*part.stages, _fields(part)], f"c{cylinder}_", only_for=cylinder
        )
        stages += its_stages
        results.append(its_stages[-1].name)
    stages.append(Choose(name=CHOSEN, inputs=(CYLINDER, *results), cylinders=tuple(parts)))
    outputs = [
        output.model_copy(update={"stage": CHOSEN, "index": index})
        for index, output in enumerate(part.outputs)
    ]
    return stages, outputs


def _fields(part: ModelPart) -> Join:
    first_columns: dict[str, int] = {}
    width = 0
    for output in part.outputs:
        if output.stage not in first_columns:
            first_columns[output.stage] = width
            width += len(part.builder.graph.bounds(output.stage))
    columns = np.array([first_columns[output.stage] + output.index for output in part.outputs])
    return Join(name="fields", inputs=tuple(first_columns), columns=columns)


def _trim_parameters(signal: Signal) -> list[Parameter]:
    """The calibration that makes another amplifier and ADC read like the bench's."""
    if not signal.channels:
        return []
    lowest_count, highest_count = signal.limits
    gain = Parameter(
        name=GAIN,
        values=(UNIT_GAIN,) * len(signal.channels),
        low=-INT16_MAX,
        high=INT16_MAX,
        meaning=Quantity(name="the bench's gain over the ECU's", scale=1 / UNIT_GAIN),
    )
    offset = Parameter(
        name=OFFSET,
        values=(signal.counts_at_zero,) * len(signal.channels),
        low=lowest_count,
        high=highest_count,
        meaning=Quantity(name="the ECU's reading of no signal", unit="counts"),
    )
    widest = widest_angle_centideg(signal)
    if not widest:
        return [gain, offset]
    angle = Parameter(
        name=ANGLE,
        values=(0,),
        low=-widest,
        high=widest,
        meaning=Quantity(
            name="how much later events come than on the bench", unit="deg", scale=0.01
        ),
    )
    return [gain, offset, angle]
