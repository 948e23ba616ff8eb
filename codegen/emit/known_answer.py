"""The input and the answer of `<name>_self_test`. Its C is `self_test.c.j2`."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.interpreter import Interpreter
from crankwise.codegen.ir.names import CYLINDER, FEATURES, RPM, SAMPLES, STATUS
from crankwise.codegen.ir.program import ProgramData
from crankwise.codegen.ir.signal import Port, Signal
from crankwise.codegen.stages.checks import LimitCheck
from crankwise.codegen.stages.linear import Rescale

TEST_RPM = 1500


@dataclass(frozen=True)
class KnownAnswer:
    calibration: dict[str, tuple[int, ...]]
    features: Ints
    """The input of a program that has no signal."""
    usual_features: Ints | None
    """For a second verdict. The made-up record's estimates may be bounds, which hide faults."""
    lowest_count: int
    """Of the test signal."""
    ports: dict[str, Ints]
    digest: int
    rpm: int = TEST_RPM


def known_answer(program: ProgramData) -> KnownAnswer:
    """One made-up record for each cylinder in turn, and a digest of all that they give."""
    signal = program.signal
    calibration = _wide_open(program)
    features = _scattered(len(program.features)) - 4095
    ports = {port.name: _port_values(port) for port in program.ports}
    lowest_count = 0
    record = {FEATURES: features}
    if signal:
        record = {RPM: np.array([TEST_RPM]), **ports}
    if signal and signal.channels:
        lowest_count = signal.middle - 5 * 2**signal.adc_bits // 64
        record[SAMPLES] = _noisy_sawtooth(signal) + lowest_count

    inputs = {name: np.tile(row, (program.cylinders, 1)) for name, row in record.items()}
    inputs[CYLINDER] = 1 + np.arange(program.cylinders)[:, None]
    reported = [FEATURES] if program.reports_features else []
    result = Interpreter(program, calibration).run(inputs, whole=bool(signal), also=reported)
    fields = [output.field for output in program.outputs + program.readouts]
    answers = np.column_stack([result[name] for name in (STATUS, *fields, *reported)])

    usual_features = _usual_features(program)
    if usual_features is not None:
        verdicts = _verdicts(program, calibration, usual_features)
        answers = np.column_stack([answers, verdicts])
    digest = reduce(_mix, answers.ravel().tolist(), 0)
    return KnownAnswer(calibration, features, usual_features, lowest_count, ports, digest)


def _usual_features(program: ProgramData) -> Ints | None:
    """Features just off the middle of training's, where the model's scalers tell of that."""
    parts = [part for stage in program.model for part in getattr(stage, "parts", [stage])]
    scalers = [part for part in parts if isinstance(part, Rescale) and part.inputs == (FEATURES,)]
    if not (program.reports_features and scalers):
        return None
    features = np.zeros(len(program.features), dtype=np.int64)
    for scaler in scalers:
        scaling = scaler.scaling
        features[scaling.column] = scaling.centre + (scaling.high - scaling.centre) // 256
    return features


def _verdicts(
    program: ProgramData, calibration: dict[str, tuple[int, ...]], features: Ints
) -> Ints:
    """What `predict` gives for these features, with a row for each cylinder."""
    inputs = {
        FEATURES: np.tile(features, (program.cylinders, 1)),
        CYLINDER: 1 + np.arange(program.cylinders)[:, None],
    }
    result = Interpreter(program, calibration).run(inputs, whole=False)
    fields = [output.field for output in program.outputs]
    return np.column_stack([result[name] for name in (STATUS, *fields)])


def _mix(digest: int, value: int) -> int:
    """A linear congruential generator that also takes in a value."""
    return (digest * 1664525 + value + 1013904223) % 2**32


def _scattered(count: int) -> Ints:
    """Values from 0 to 8190, with no pattern that a fault could hide in."""
    return np.arange(count) * 7919 % 8191


def _port_values(port: Port) -> Ints:
    return port.low + (port.high - port.low) * _scattered(port.size) // 8191


def _noisy_sawtooth(signal: Signal) -> Ints:
    """Heights from 0 to 5/32 of the ADC's range, with the channels interleaved."""
    channels = len(signal.channels)
    noise = np.zeros(signal.samples * channels, dtype=np.int64)
    generator = 1
    for index in range(len(noise)):
        generator = _mix(generator, 0)
        noise[index] = generator >> 22
    sawtooth = np.repeat(np.arange(signal.samples), channels) * 41 % 4096
    return ((sawtooth + noise) << signal.adc_bits) >> 15


def _wide_open(program: ProgramData) -> dict[str, tuple[int, ...]]:
    """The calibration with the checks' limits at their ends, so that the verdict comes through."""
    parameters = {parameter.name: parameter for parameter in program.parameters}
    calibration = {name: list(values) for name, values in program.calibration.items()}
    checks = [stage for stage in program.checks if isinstance(stage, LimitCheck)]
    for rule in (rule for stage in checks for rule in stage.rules if rule.limits in parameters):
        parameter = parameters[rule.limits]
        for index in range(rule.limit_index, rule.limit_index + rule.count):
            calibration[rule.limits][index] = parameter.high if rule.upper else parameter.low
    return {name: tuple(values) for name, values in calibration.items()}
