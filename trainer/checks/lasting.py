"""What the checks share that add up log odds from cycle to cycle, until a fault has lasted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crankwise.codegen.fixed import Floats, nearest
from crankwise.codegen.ir.graph import CYLINDER
from crankwise.codegen.program import Parameter, Quantity, Signal
from crankwise.codegen.stages.estimate import NAT, RULED_OUT
from crankwise.codegen.stages.evidence import Evidence
from crankwise.codegen.stages.verdict import Choose
from crankwise.trainer.checks.guard import limit_parameter


class LimitedEvidence(NamedTuple):
    stage: Evidence
    limit: Parameter


@dataclass(frozen=True)
class Lasting:
    """How one check adds up its evidence. The numbers are natural logarithms of odds."""

    name: str
    """Of the stage. Its limit in the calibration is `most_<name>`."""
    meaning: str
    """Of that limit."""
    most_rise: float
    """In one cycle, as is the next."""
    most_fall: float
    limit: float
    ceiling: float

    def evidence(self, source: str, allowances: Floats, signal: Signal) -> LimitedEvidence:
        """From a stage that holds log odds times NAT, one for each allowance."""
        stage = Evidence(
            name=self.name,
            inputs=(source,),
            allowances=nearest(allowances * NAT),
            most_rise=round(self.most_rise * NAT),
            most_fall=round(self.most_fall * NAT),
            ceiling=round(self.ceiling * NAT),
            per_cylinder=signal.cylinders > 1,
        )
        limit = limit_parameter(
            f"most_{self.name}",
            np.full(len(allowances), self.limit * NAT),
            low=0,
            high=stage.ceiling,
            meaning=Quantity(name=self.meaning, scale=1 / NAT),
        )
        return LimitedEvidence(stage, limit)


def odds_of_own_cylinder(name: str, odds: Mapping[int, str]) -> Choose:
    """Picks among each cylinder's stage of log odds. Without one, the fault is ruled out."""
    inputs = (CYLINDER, *odds.values())
    return Choose(name=name, inputs=inputs, cylinders=tuple(odds), otherwise=RULED_OUT)
