"""Tries the finished checks on faults, so that what they miss is known before they ship."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crankwise.codegen.fixed import nearest
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import FEATURES, SAMPLES
from crankwise.codegen.program import Program
from crankwise.trainer.checks import faults
from crankwise.trainer.checks.faults import Change, Scene
from crankwise.trainer.checks.fit_examples import is_blind_to_polarity
from crankwise.trainer.study import Study

TRIED_RUNS = 5
CYCLES = 24  # of each; a shorter run is repeated
SETTLING_CYCLES = 16  # in which the checks gather their history, and that are not counted
MOST_PASSED = 0.05

DEAD = "a dead input"
REVERSED = "reversed wires"
FAULTS: dict[str, Change] = {
    DEAD: faults.dead,
    "noise": faults.noise,
    "hum": faults.hum,
    REVERSED: lambda waves, scene: -waves,
}
CLEARLY_WRONG_GAIN = 1.7  # times the tolerated one


@dataclass(frozen=True)
class FaultTrial:
    passed: dict[str, float] = field(default_factory=dict)
    """By fault, the share of cycles that still get a verdict once it has lasted."""
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def fault_trial(study: Study, program: Program, tolerated_gain: float) -> FaultTrial:
    """Inject each fault into every channel of some training runs."""
    signal = program.signal
    if not (signal and signal.channels and program.checks):
        return FaultTrial()
    inputs, runs, is_counted = _sequences(study)
    waves = inputs[SAMPLES].reshape(len(runs), signal.samples, -1) - float(signal.counts_at_zero)
    unused = np.zeros(len(runs))
    scene = Scene(np.random.default_rng(0), unused, float(waves.std(axis=1).max()), unused)
    status = program.checks[-1].name
    stages = graph.needed(program.stages, [status, FEATURES])

    def evaluated(change: Change) -> dict[str, Any]:
        channels = [change(waves[:, :, channel], scene) for channel in range(waves.shape[2])]
        counts = np.clip(np.stack(channels, axis=2) + signal.counts_at_zero, *signal.limits)
        changed = inputs | {SAMPLES: nearest(counts).astype(np.int16).reshape(len(runs), -1)}
        return graph.evaluate(stages, changed, [status, FEATURES], program.calibration, runs)

    tried = FAULTS | _gain_faults(tolerated_gain)
    outcomes = {name: evaluated(change) for name, change in tried.items()}
    sound = evaluated(lambda waves, scene: waves)
    if is_blind_to_polarity(sound[FEATURES], outcomes[REVERSED][FEATURES]):
        del outcomes[REVERSED]
    passed = {
        name: float(np.mean(each[status][is_counted] == 0)) for name, each in outcomes.items()
    }
    return FaultTrial(passed, _notes(passed), _failures(passed))


def _gain_faults(tolerated_gain: float) -> dict[str, Change]:
    if tolerated_gain == faults.WIDEST_GAIN:
        return {}
    factor = CLEARLY_WRONG_GAIN * tolerated_gain
    return {
        "too low a gain": lambda waves, scene: waves / factor,
        "too high a gain": lambda waves, scene: waves * factor,
    }


def _sequences(study: Study) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    """Records in the order in which they ran; the run of each; and whether each is counted."""
    data = study.data
    is_usable = data.train & (data.refused == 0)
    run_numbers = np.unique(data.cycles.runs[is_usable])
    length = CYCLES * data.signal.cylinders
    sequences = [
        np.resize(np.flatnonzero(is_usable & (data.cycles.runs == run))[:length], length)
        for run in run_numbers[:: 1 + (len(run_numbers) - 1) // TRIED_RUNS]
    ]
    rows, places = np.unique(np.concatenate(sequences), return_inverse=True)
    inputs = {name: values[places] for name, values in data.records.inputs(rows).items()}
    runs, steps = np.divmod(np.arange(len(places)), length)
    return inputs, runs, steps >= SETTLING_CYCLES * data.signal.cylinders


def _notes(passed: dict[str, float]) -> list[str]:
    missed = [f"{name} in {share:.0%}" for name, share in passed.items() if share > MOST_PASSED]
    if not missed:
        return []
    return [
        "The checks miss some faults. "
        f"There is still a verdict with {', '.join(missed)} of the cycles. "
        "So check each sensor in another way too, such as with `crankwise calibrate`."
    ]


def _failures(passed: dict[str, float]) -> list[str]:
    if passed[DEAD] <= MOST_PASSED:
        return []
    return [
        f"the checks let {DEAD} pass in {passed[DEAD]:.0%} of the cycles, since training has "
        "cycles that are as quiet. Leave out runs whose sensor was dead, "
        "or raise [data] counts_per_unit."
    ]
