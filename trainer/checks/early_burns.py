"""Refuses a faint cycle while the cycles before it show that the burn comes far too early.

One faint cycle cannot tell such a burn from a late one or a misfire, and a controller that took it
for late would advance it further. But an engine that burns too early does so for many cycles.
"""

from typing import Any

import numpy as np

from crankwise.codegen.ir.graph import CYLINDER
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Quantity
from crankwise.codegen.stages.checks import Element, Rule
from crankwise.codegen.stages.estimate import NAT, RULED_OUT, BoundedEstimate
from crankwise.codegen.stages.evidence import Evidence
from crankwise.codegen.stages.verdict import Choose
from crankwise.trainer.checks.guard import Guard, Subject, limit_parameter
from crankwise.trainer.learning.examples import SYNTHETIC_QUANTITY

# All are logarithms of odds.
ALLOWANCE = -1.4  # 1 to 4, which is somewhat more than the odds of a cycle that tells nothing
MOST_RISE = 4.0  # two early burns refuse nothing, and three do
MOST_FALL = 0.7  # little, since a faint early burn can look quite unlike one
LIMIT = 8.0
CEILING = 12.0  # six clear burns within the range end the refusals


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
        cylinders = tuple(cylinder for cylinder in odds if cylinder)
        inputs = (CYLINDER, *odds.values())
        stages.append(Choose(name=source, inputs=inputs, cylinders=cylinders, otherwise=RULED_OUT))
    evidence = Evidence(
        name="early_evidence",
        inputs=(source,),
        allowances=np.array([round(ALLOWANCE * NAT)]),
        most_rise=round(MOST_RISE * NAT),
        most_fall=round(MOST_FALL * NAT),
        ceiling=round(CEILING * NAT),
        per_cylinder=subject.signal.cylinders > 1,
    )
    limit = limit_parameter(
        "most_early_evidence",
        [LIMIT * NAT],
        low=0,
        high=evidence.ceiling,
        meaning=Quantity(name="the most evidence that recent burns were too early", scale=1 / NAT),
    )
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
