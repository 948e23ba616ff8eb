"""The input and the answer of `<name>_self_test`. Its C is `self_test.c.j2`."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.graph import CYLINDER, FEATURES, RPM, SAMPLES
from crankwise.codegen.program import Program
from crankwise.codegen.stages.checks import Within


@dataclass(frozen=True)
class KnownAnswer:
    calibration: dict[str, tuple[int, ...]]
    features: Ints
    lowest: int
    digest: int
    rpm: int = 1500


def _mix(digest: int, value: int) -> int:
    return (digest * 1664525 + value + 1013904223) % 2**32


def _wide_open(program: Program) -> dict[str, tuple[int, ...]]:
    calibration, parameters = (
        program.calibration,
        {parameter.name: parameter for parameter in program.parameters},
    )
    for stage in program.checks:
        for rule in stage.rules if isinstance(stage, Within) else []:
            if own := parameters.get(stage.inputs[rule.limits[0]]):
                values, first = calibration[own.name], rule.limits[1]
                opened = (own.high if rule.upper else own.low,) * rule.count
                calibration[own.name] = values[:first] + opened + values[first + rule.count :]
    return calibration


def known_answer(program: Program) -> KnownAnswer:
    signal, calibration, lowest = program.signal, _wide_open(program), 0
    features = np.arange(len(program.features))[None] * 7919 % 8191 - 4095
    record = {FEATURES: features}
    if signal:
        lowest, channels = signal.middle - 5 * 2**signal.adc_bits // 64, len(signal.channels)
        noise = np.array([*accumulate([0] * signal.samples * channels, _mix, initial=1)][1:])
        heights = (
            (np.repeat(np.arange(signal.samples), channels) * 41 % 4096 + (noise >> 22))
            << signal.adc_bits
            >> 15
        )
        record = {SAMPLES: heights[None] + lowest, RPM: np.array([[KnownAnswer.rpm]])}
    inputs = {name: np.repeat(row, program.cylinders, axis=0) for name, row in record.items()}
    answers = program.answers(
        inputs | {CYLINDER: 1 + np.arange(program.cylinders)[:, None]}, calibration
    )
    return KnownAnswer(
        calibration, features, lowest, [*accumulate(answers.ravel().tolist(), _mix, initial=0)][-1]
    )
