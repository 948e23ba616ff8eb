"""Refuses a faint cycle while the cycles before it show that the burn comes far too early.

One faint cycle cannot tell such a burn from a late one or a misfire, and a controller that took it
for late would advance it further. But an engine that burns too early does so for many cycles.
"""

from typing import Any

import numpy as np

from crankwise.codegen.ir.status import Status
from crankwise.codegen.stages.checks import Element, Rule
from crankwise.codegen.stages.estimate import BoundedEstimate
from crankwise.trainer.checks.guard import Guard, Subject
from crankwise.trainer.checks.lasting import Lasting, odds_of_own_cylinder
from crankwise.trainer.learning.examples import SYNTHETIC_QUANTITY

ALLOWANCE = -1.4  # log odds: 1 to 4, which is somewhat more than for a cycle that tells nothing
LASTING = Lasting(
    name="early_evidence",
    meaning="the most evidence that recent burns were too early",
    most_rise=4.0,  # two early burns refuse nothing, and three do
    most_fall=0.7,  # little, since a faint early burn can look quite unlike one
    limit=8.0,
    ceiling=12.0,  # six clear burns within the range end the refusals
)


def early_burns(subject: Subject) -> Guard:
    # The stage with the odds of such a burn, by cylinder, or under None for them all.
    odds = {
        stage.only_for: stage.inputs[stage.far_below.input]
        for stage in subject.program.model
        if isinstance(stage, BoundedEstimate) and stage.far_below
    }
    if not odds:
        return Guard()

    stages: list[Any] = []
    source = odds.get(None)
    if source is None:
        source = "early_odds"
        by_cylinder = {cylinder: stage for cylinder, stage in odds.items() if cylinder}
        stages.append(odds_of_own_cylinder(source, by_cylinder))
    evidence, limit = LASTING.evidence(source, np.array([ALLOWANCE]), subject.signal)
    (bound,) = [
        output
        for output in subject.program.outputs
        if output.estimate == SYNTHETIC_QUANTITY and output.role == "bound"
    ]
    rule = Rule(
        name="recent burns came far too early, and this record does not say so",
        source=evidence.name,
        limits=limit.name,
        upper=True,
        status=Status.BURN_NOT_HEARD,
        unless_negative=Element(source=bound.stage, index=bound.index),
    )
    return Guard([*stages, evidence], [limit], [rule])
