"""Gives a program every check, and runs it on a study's cycles. A new check joins `CHECKS`."""

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.graph import RPM
from crankwise.codegen.program import Program
from crankwise.codegen.stages.checks import LimitCheck
from crankwise.trainer.checks.crank_fit import crank_fit
from crankwise.trainer.checks.early_burns import early_burns
from crankwise.trainer.checks.guard import Check, Subject
from crankwise.trainer.checks.landmark import landmark
from crankwise.trainer.checks.ranges import feature_range, speed_range
from crankwise.trainer.checks.sensor_health import sensor_health
from crankwise.trainer.checks.signal_fit import signal_fit
from crankwise.trainer.study import Study

CHECKS: list[Check] = [
    sensor_health,
    speed_range,
    landmark,
    crank_fit,
    feature_range,
    signal_fit,
    early_burns,
]
"""A record that fails several gets the status of the first, so the most telling come first."""


def with_checks(subject: Subject) -> tuple[Program, list[str]]:
    """The checked program, and the checks' notes for the user."""
    guards = [check(subject) for check in CHECKS]
    notes = [note for guard in guards for note in guard.notes]
    rules = [rule for guard in guards for rule in guard.rules]
    program = subject.program
    if not rules:
        return program, notes
    stages = [stage for guard in guards for stage in guard.stages]
    parameters = [parameter for guard in guards for parameter in guard.parameters]
    readouts = [readout for guard in guards for readout in guard.readouts]
    assumptions = [paragraph for guard in guards for paragraph in guard.assumptions]
    signal = subject.signal
    for guard in guards:
        if guard.acquisition:
            signal = signal.model_copy(update={"acquisition": guard.acquisition})
    checked = program.changed(
        signal=signal,
        readouts=(*program.readouts, *readouts),
        assumptions=(*program.assumptions, *assumptions),
        checks=(*stages, LimitCheck.of("plausibility", rules)),
        parameters=(*program.parameters, *parameters),
    )
    return checked, notes


def run_on_every_cycle(study: Study, program: Program, inputs: dict[str, Ints]) -> dict[str, Ints]:
    """The program's result, with `init` before each file. `inputs` are those of its model.

    What the checks compute from the records is taken from the study's cache.
    """
    data = study.data
    known = inputs | {RPM: data.cycles.rpm[:, None]}
    front_names = {stage.name for stage in program.front}
    from_samples = {stage.name for stage in program.checks if stage.streams}
    ports = {port.name for port in program.ports}
    for stage in program.model + program.checks + program.monitors:
        if stage.streams:
            continue
        for name in set(stage.inputs) & (front_names | from_samples | ports) - known.keys():
            known[name] = study.features.output_of(name, program.stages, program.calibration)
    files = data.labelled.table["file"].rle_id().to_numpy()
    return program.run_sequence(known, refused=data.refused, runs=files)
