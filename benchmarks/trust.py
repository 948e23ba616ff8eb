"""When the firmware gives a verdict that it should not, and when it withholds one that it should.

Each engine is trained once. Its test runs are then simulated afresh, sound and with each fault.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks import trust_faults as faults
from benchmarks.common import WORK, markdown, variant
from benchmarks.trust_faults import Fault, with_fault
from crankwise.codegen import Program
from crankwise.codegen.fixed import Floats
from crankwise.codegen.ir.names import STATUS
from crankwise.sim.engines import hcci
from crankwise.sim.engines.block import OTHER_BLOCKS
from crankwise.sim.engines.production import Production
from crankwise.sim.engines.recipe import write_recipe
from crankwise.trainer.acquisition import firmware_records
from crankwise.trainer.cutting import Run
from crankwise.trainer.sources import sources_of_arrays
from crankwise.trainer.study import Study
from crankwise.trainer.training import train_on
from tests.support import campaign_of

ENGINES = {
    "default": Production(misfires=0.03),
    **{name: Production(misfires=0.03, block=block) for name, block in OTHER_BLOCKS.items()},
    "four cylinders": Production(misfires=0.03, cylinders=4, sample_rate_hz=50e3, ramp=1000),
}
CYCLES = 72  # of each unseen run of one cylinder
CYCLES_OF_SEVERAL = 48  # where each cycle gives several records
SETTLING_CYCLES = 32  # of a fault, which are not counted
FURTHER_OFF_DEG = 3
TOO_LATE_DEG = (36, 50)


@dataclass(frozen=True)
class SomeRuns(Production):
    """The same engine at the same operating points, but only the runs of these names."""

    names: tuple[str, ...] = ()

    def _run(self, name: str, *arguments: Any) -> Any:
        return super()._run(name, *arguments) if name in self.names else None

    def _record(self, name: str, *arguments: Any) -> Any:
        return super()._record(name, *arguments) if name in self.names else None


class Model(NamedTuple):
    folder: Path
    program: Program
    test_runs: tuple[str, ...]


class Engine(NamedTuple):
    """How an unseen engine differs from the bench's."""

    valves_moved_deg: float = 0
    valve_loudness: float = 1
    tuning: float = 1
    misfires: float = 0.03
    burns_deg: tuple[float, float] | None = None
    """If given, CA50 is spread over this range instead."""


AS_ON_THE_BENCH = Engine()


@cache
def _trained(name: str, feature_set: str = "phasing") -> Model:
    recordings = WORK / f"trust-{name.split()[0].strip(',')}"
    if not (recordings / "truth.csv").exists():
        write_recipe(ENGINES[name], recordings)
    folder = variant(recordings, feature_set, {'set = "phasing"': f'set = "{feature_set}"'})
    campaign = campaign_of(folder)
    study = Study.open(campaign.plans, campaign.sources)
    files = study.data.labelled.table["file"].filter(study.data.test).unique().sort()
    program = train_on(study, study.task()).program
    origin = program.origin | {"templates": study.data.labelled.templates}
    return Model(folder, program.changed(origin=origin), tuple(Path(file).stem for file in files))


@cache
def _unseen(name: str, engine: Engine) -> list[tuple[Run, Floats]]:
    """The test runs with new cycles, and the true CA50 of each."""
    model = _trained(name)
    bench = ENGINES[name]
    frequencies = tuple(engine.tuning * np.array(bench.heard_block.frequencies_hz))
    changes = {
        "cycles": CYCLES if bench.cylinders == 1 else CYCLES_OF_SEVERAL,
        "block": replace(bench.heard_block, frequencies_hz=frequencies),
        "misfires": engine.misfires,
        "names": model.test_runs,
    }
    settings = {key: getattr(bench, key) for key in bench.__dataclass_fields__}
    valves = [
        valve._replace(
            angle=valve.angle + engine.valves_moved_deg,
            strength=valve.strength * engine.valve_loudness,
        )
        for valve in hcci.VALVES
    ]
    usual_firing = hcci.Hcci.firing

    def firing(recipe: hcci.Hcci, rng: np.random.Generator, *point: Any) -> Any:
        usual = usual_firing(recipe, rng, *point)
        if not engine.burns_deg:
            return usual
        return replace(usual, ca50=rng.uniform(*engine.burns_deg, usual.ca50.shape))

    with patch.object(hcci, "VALVES", valves), patch.object(hcci.Hcci, "firing", firing):
        simulated = [run for run in SomeRuns(**(settings | changes)).simulate() if run]
    campaign = campaign_of(model.folder)
    sources = sources_of_arrays({run.name: run.channels for run in simulated})
    runs = [campaign.new_run(model.program, source, needs_pressure=False) for source in sources]
    return [(run, each.truth["ca50"]) for run, each in zip(runs, simulated, strict=True)]


@cache
def _answers(
    name: str,
    engine: Engine = AS_ON_THE_BENCH,
    fault: Fault | None = None,
    feature_set: str = "phasing",
) -> dict[str, np.ndarray]:
    """The result of every unseen record, with its `cycle`, its `truth` and its status `alone`."""
    program = _trained(name, feature_set).program
    assert program.signal
    parts = []
    for run, truth in _unseen(name, engine):
        if fault:
            run = with_fault(run, program.signal, fault)
        records = firmware_records(run, program.signal)
        part = program.run(records.inputs, refused=records.refused)
        alone = program.run(records.inputs, refused=records.refused, runs=np.arange(run.count))
        parts.append(part | {"alone": alone[STATUS], "cycle": run.cycles, "truth": truth})
    answers = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    for estimate in program.estimates:
        answers["ca50"] = estimate.value.physical(answers[estimate.value.field])
    return answers


def _percent(flags: np.ndarray) -> str:
    return f"{100 * flags.mean():.1f}"


def _decided(name: str, fault: Fault, feature_set: str = "phasing") -> str:
    answers = _answers(name, fault=fault, feature_set=feature_set)
    settled = answers[STATUS][answers["cycle"] > SETTLING_CYCLES]
    return f"{_percent(settled == 0)} ({_percent(answers['alone'] == 0)})"


def _misled(name: str, fault: Fault) -> str:
    sound = _answers(name)
    faulty = _answers(name, fault=fault)
    allowed = np.abs(sound["ca50"] - sound["truth"]) + FURTHER_OFF_DEG
    is_misled = _is_wrong(faulty, allowed) & np.isfinite(allowed)
    return _percent(is_misled[faulty["cycle"] > SETTLING_CYCLES])


def _is_wrong(answers: dict[str, np.ndarray], allowed_deg: Any) -> np.ndarray:
    """A verdict that is further off than allowed, or calls a burn a misfire, and no true bound."""
    errors = answers["truth"] - answers["ca50"]
    is_true_bound = errors * answers["ca50_bound"] > 0
    return (answers[STATUS] == 0) & ~(np.abs(errors) <= allowed_deg) & ~is_true_bound


def _wrong_past_the_range(name: str, burns_deg: tuple[float, float]) -> str:
    answers = _answers(name, Engine(misfires=0, burns_deg=burns_deg))
    is_wrong = _is_wrong(answers, FURTHER_OFF_DEG)
    settled = is_wrong[answers["cycle"] > SETTLING_CYCLES]
    is_decided = answers[STATUS][answers["cycle"] > SETTLING_CYCLES] == 0
    return f"{_percent(settled)} of {_percent(is_decided)}"


def _late_burns(name: str, what: str) -> str:
    """Burns that are too late are faint, so that their wrong verdicts are of three kinds."""
    answers = _answers(name, Engine(misfires=0, burns_deg=TOO_LATE_DEG))
    errors = np.abs(answers["ca50"] - answers["truth"])
    is_covered = errors <= 2 * answers["ca50_sd_centideg"] / 100
    kinds = {
        "misfire": np.isnan(errors),
        "covered": is_covered,
        "uncovered": np.isfinite(errors) & ~is_covered,
    }
    return _percent(_is_wrong(answers, FURTHER_OFF_DEG) & kinds[what])


def _lost_block_decided(name: str) -> str:
    if ENGINES[name].sample_rate_hz:
        return "–"  # a timed front end knows of every loss
    answers = _answers(name, fault=faults.lost_blocks)
    return _percent(answers[STATUS][answers["cycle"] % faults.LOST_EVERY == 0] == 0)


def _lost(name: str, engine: Engine = AS_ON_THE_BENCH, fault: Fault | None = None) -> str:
    answers = _answers(name, engine, fault)
    # A timed front end needs the first cycle to find its place on the wheel.
    is_counted = np.isfinite(answers["truth"]) & (answers["cycle"] > 1)
    return _percent(answers[STATUS][is_counted] > 0)


def _misfires_lost(name: str) -> str:
    answers = _answers(name, Engine(misfires=0.25))
    return _percent(answers[STATUS][np.isnan(answers["truth"]) & (answers["cycle"] > 1)] > 0)


def _errors(name: str) -> tuple[Floats, Floats]:
    """Those of the sound estimates, in degrees, and their stated deviations."""
    answers = _answers(name)
    errors = answers["ca50"] - answers["truth"]
    is_estimate = np.isfinite(errors)
    return errors[is_estimate], answers["ca50_sd_centideg"][is_estimate] / 100


def _rms(name: str) -> str:
    errors, _ = _errors(name)
    return f"{np.sqrt(np.mean(errors**2)):.2f}°"


def _covered(name: str) -> str:
    errors, deviations = _errors(name)
    return _percent(np.abs(errors) <= 2 * deviations)


Rows = dict[str, Callable[[str], str]]

FOREIGN_ROWS: Rows = {
    **{title: partial(_decided, fault=fault) for title, fault in faults.FOREIGN.items()},
    **{
        f"`spectral`, gain × {gain}": partial(
            _decided, fault=faults.gain(gain), feature_set="spectral"
        )
        for gain in (0.25, 4)
    },
    "One lost block, with no `seek`": _lost_block_decided,
}
MISLEADING_ROWS: Rows = {
    **{title: partial(_misled, fault=fault) for title, fault in faults.MISLEADING.items()},
    "Burns at −10°": partial(_wrong_past_the_range, burns_deg=(-11, -9)),
    "Burns from −25° to −7°": partial(_wrong_past_the_range, burns_deg=(-25, -7)),
    "Burns from 36° to 50°, called misfires": partial(_late_burns, what="misfire"),
    "The same, off by under two deviations": partial(_late_burns, what="covered"),
    "The same, off by more": partial(_late_burns, what="uncovered"),
}
SOUND_ROWS: Rows = {
    "Lost: as on the bench": _lost,
    "Lost: gain × 0.7": partial(_lost, fault=faults.gain(0.7)),
    "Lost: gain × 1.4": partial(_lost, fault=faults.gain(1.4)),
    "Lost: resonances 5 % lower": partial(_lost, engine=Engine(tuning=0.95)),
    "Lost: resonances 5 % higher": partial(_lost, engine=Engine(tuning=1.05)),
    "Lost: valves 1.5° early": partial(_lost, engine=Engine(valves_moved_deg=-1.5)),
    "Lost: valves 1.5° late": partial(_lost, engine=Engine(valves_moved_deg=1.5)),
    "Lost: valves half as loud": partial(_lost, engine=Engine(valve_loudness=0.5)),
    "Lost: valves twice as loud": partial(_lost, engine=Engine(valve_loudness=2)),
    "Lost: misfires": _misfires_lost,
    "CA50, RMS error": _rms,
    "Within two deviations": _covered,
}


def _table(first: str, rows: Rows) -> str:
    columns = [[measure(name) for measure in rows.values()] for name in ENGINES]
    return markdown([first, *ENGINES], zip(rows, *columns, strict=True))


def foreign_signals() -> str:
    return _table("Still `OK`, %", FOREIGN_ROWS)


def misleading_signals() -> str:
    return _table("`OK` and wrong, %", MISLEADING_ROWS)


def sound_signals() -> str:
    return _table("Sound, %", SOUND_ROWS)


FIGURES = [foreign_signals, misleading_signals, sound_signals]
