"""How much knock a faulty sensor or another chamber hides with status OK, in the simulator."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks import trust_faults as faults
from benchmarks.common import markdown
from benchmarks.knock import CAMPAIGNS, LIMIT_BAR, generated
from benchmarks.trust import SETTLING_CYCLES
from benchmarks.trust_faults import Fault, with_fault
from crankwise.codegen import Program
from crankwise.codegen.fixed import Floats
from crankwise.codegen.ir.names import STATUS
from crankwise.sim.engines import knock
from crankwise.trainer.acquisition import firmware_records
from crankwise.trainer.cutting import Run
from crankwise.trainer.sources import sources_of_arrays
from tests.support import campaign_of

UNSEEN = {"runs": 24, "cycles": 64, "campaign": 3}


class Firmware(NamedTuple):
    campaign: str
    knock_alone: bool


class Case(NamedTuple):
    fault: Fault | None = None
    pitch: float = 1.0
    """Of the chamber's modes, times the bench's."""


FIRMWARES = {
    "One cylinder, with CA50": Firmware("knocking", knock_alone=False),
    "One cylinder": Firmware("one-cylinder", knock_alone=True),
    "Four cylinders": Firmware("four-cylinders", knock_alone=True),
}
CASES = {
    "As on the bench": Case(),
    **{f"Gain × {gain}": Case(faults.gain(gain)) for gain in (0.5, 0.6, 0.7, 0.85, 1.2, 2)},
    "Low-pass at 5 kHz, first order": Case(faults.filtered("low", 5000, 1)),
    "Low-pass at 8 kHz, second order": Case(faults.filtered("low", 8000, 2)),
    "Saturation at half the usual peak": Case(faults.saturated(0.5)),
    **{f"Pitch × {pitch}": Case(pitch=pitch) for pitch in (0.9, 0.95, 1.05, 1.1)},
}


@cache
def _program(firmware: Firmware) -> Program:
    return Program.load(generated(*firmware) / "build/model.json")


@cache
def _unseen(firmware: Firmware, pitch: float) -> list[tuple[Run, Floats]]:
    """New runs of the firmware's engine, with the true `knock_bar` of each cycle."""
    engine = replace(CAMPAIGNS[firmware.campaign].engine, **UNSEEN)
    modes = [mode._replace(root=pitch * mode.root) for mode in knock.MODES]
    with patch.object(knock, "MODES", modes):
        simulated = list(engine.simulate())
    campaign = campaign_of(generated(*firmware))
    sources = sources_of_arrays({run.name: run.channels for run in simulated})
    program = _program(firmware)
    runs = [campaign.new_run(program, source, needs_pressure=False) for source in sources]
    return [(run, each.truth["knock_bar"]) for run, each in zip(runs, simulated, strict=True)]


def _cell(firmware: Firmware, case: Case) -> str:
    program = _program(firmware)
    assert program.signal
    decided = []
    hidden = []
    for run, true_bar in _unseen(firmware, case.pitch):
        if case.fault:
            run = with_fault(run, program.signal, case.fault)
        records = firmware_records(run, program.signal)
        result = program.run(records.inputs, refused=records.refused)
        is_settled = run.cycles > SETTLING_CYCLES
        is_decided = result[STATUS] == 0
        says_no_knock = is_decided & (result["knock_centibar"] <= 100 * LIMIT_BAR)
        decided += is_decided[is_settled].tolist()
        hidden += says_no_knock[is_settled & (true_bar > LIMIT_BAR)].tolist()
    return f"{100 * np.mean(hidden):.1f} ({100 * np.mean(decided):.1f})"


def hidden_knock() -> str:
    columns = []
    for firmware in FIRMWARES.values():
        columns.append([_cell(firmware, case) for case in CASES.values()])
        _unseen.cache_clear()  # the next firmware has other runs
    headings = ["Simulated: knock hidden (cycles decided), %", *FIRMWARES]
    return markdown(headings, zip(CASES, *columns, strict=True))


FIGURES = [hidden_knock]
