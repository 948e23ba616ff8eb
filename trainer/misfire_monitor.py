"""Counts each cylinder's misfires over 200 and 1000 revolutions, as on-board diagnosis asks."""

from typing import Any

import numpy as np

from crankwise.codegen.acquisition.timed import IS_MONITORED
from crankwise.codegen.ir.names import CLASS_INDEX, STATUS
from crankwise.codegen.program import Output, Parameter, Program, Quantity
from crankwise.codegen.stages.crank import MisfireCounts
from crankwise.trainer.config.labels import MISFIRE

# The limits start at these shares of the engine's firings, and are the calibrator's to set.
SHORT_REVOLUTIONS = 200
CATALYST_DAMAGE_SHARE = 0.05
LONG_REVOLUTIONS = 1000
EMISSIONS_SHARE = 0.01


def with_misfire_monitor(program: Program) -> Program:
    """Unchanged, unless the program names misfires and knows when they are to be counted."""
    misfire_class = _misfire_class(program)
    if misfire_class is None or IS_MONITORED not in {port.name for port in program.ports}:
        return program
    assert program.signal
    revolutions_a_firing = program.signal.cycle_deg // 360
    verdict = next(output for output in program.outputs if output.field == CLASS_INDEX)
    stage = MisfireCounts(
        name="misfire_counts",
        inputs=(STATUS, verdict.stage, IS_MONITORED, "misfire_limits"),
        per_cylinder=True,
        class_at=verdict.index,
        misfire_class=misfire_class,
        short_firings=SHORT_REVOLUTIONS // revolutions_a_firing,
        long_firings=LONG_REVOLUTIONS // revolutions_a_firing,
    )
    limits = Parameter(
        name="misfire_limits",
        values=(
            _limit(CATALYST_DAMAGE_SHARE, stage.short_firings, program.cylinders),
            _limit(EMISSIONS_SHARE, stage.long_firings, program.cylinders),
        ),
        low=0,
        high=stage.long_firings,
        meaning=Quantity(
            name=f"the most misfires of one cylinder in {SHORT_REVOLUTIONS} and in "
            f"{LONG_REVOLUTIONS} revolutions"
        ),
    )
    readouts = [
        *_readouts(stage, SHORT_REVOLUTIONS, stage.SHORT_COUNT, stage.SHORT_EXCEEDED),
        *_readouts(stage, LONG_REVOLUTIONS, stage.LONG_COUNT, stage.LONG_EXCEEDED),
    ]
    return program.changed(
        monitors=(*program.monitors, stage),
        readouts=(*program.readouts, *readouts),
        parameters=(*program.parameters, limits),
    )


def false_misfire_notes(program: Program, test: dict[str, Any]) -> list[str]:
    """Says so if the monitor would fault a sound engine. `test` has the scores on the test runs."""
    monitor = next((stage for stage in program.monitors if isinstance(stage, MisfireCounts)), None)
    if monitor is None:
        return []
    misfire = monitor.misfire_class
    burns = np.delete(test["confusion"], misfire, axis=0)  # a row for each true class
    false_misfires = burns[:, misfire].sum()
    if false_misfires <= EMISSIONS_SHARE * burns.sum():
        return []
    return [
        f"{false_misfires / burns.sum():.1%} of the test's burns were called misfires, so a sound "
        f"engine can exceed the misfire monitor's limit of {EMISSIONS_SHARE:.0%}. Record more runs "
        "with misfires, most of all at light load."
    ]


def _misfire_class(program: Program) -> int | None:
    """A user's own labels may spell it with capitals."""
    names = [str(name).lower() for name in program.classes]
    return names.index(MISFIRE) if MISFIRE in names else None


def _limit(share: float, firings: int, cylinders: int) -> int:
    """A cylinder that always misfires must pass it, however many others there are."""
    return min(round(share * firings * cylinders), firings // 2)


def _readouts(stage: MisfireCounts, revolutions: int, count: int, exceeded: int) -> list[Output]:
    stretch = f"the last {revolutions} monitored revolutions"
    fields = {
        f"misfires_{revolutions}": (count, f"its misfires in {stretch}"),
        f"misfire_fault_{revolutions}": (
            exceeded,
            f"1 while its misfires in {stretch} pass the limit",
        ),
    }
    return [
        Output(field=field, stage=stage.name, index=index, bits=16, meaning=Quantity(name=meaning))
        for field, (index, meaning) in fields.items()
    ]
