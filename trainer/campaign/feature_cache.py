"""A data set's cycles as examples, under any choice of features. Each choice is computed once."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import Parameters
from crankwise.codegen.stages import Stage
from crankwise.trainer.campaign.dataset import Dataset
from crankwise.trainer.features import FeaturePlan, FrontEnd, build_front_end
from crankwise.trainer.learning.examples import Examples


@dataclass(frozen=True)
class Computed:
    front: FrontEnd
    cycles: Examples
    """Every row of the data set, test cycles included. That is all that they are used for here."""


def front_end_key(plan: FeaturePlan) -> str:
    """The same for plans that give the same features."""
    return plan.before_selection().model_dump_json(exclude={"augment"})


@dataclass
class FeatureCache:
    """What it holds does not depend on how the cycles are split."""

    data: Dataset
    outputs: dict[str, Ints] = field(default_factory=dict)
    """What stages give for every record, by a digest of those stages."""
    _computed: dict[str, Computed] = field(default_factory=dict)

    def computed(self, plan: FeaturePlan) -> Computed:
        key = front_end_key(plan)
        if key not in self._computed:
            front = build_front_end(plan, self.data.signal)
            features = self.output_of(graph.FEATURES, front.stages, {})
            cycles = replace(self.data.cycles, features=features, curves=front.curves)
            self._computed[key] = Computed(front, cycles)
        return self._computed[key]

    def output_of(self, name: str, stages: Sequence[Stage], calibration: Parameters) -> Ints:
        """A stage's output for every record, where it holds no state and follows from `stages`."""
        needed = graph.needed(stages, [name])
        inputs_read = {source for stage in needed for source in stage.inputs}
        parameters = {key: values for key, values in calibration.items() if key in inputs_read}
        description = repr([[stage.model_dump_json() for stage in needed], parameters])
        key = hashlib.sha256(description.encode()).hexdigest()
        if key not in self.outputs:
            parts = [
                graph.evaluate(needed, run.records.inputs, [name], parameters)[name]
                for run in self.data.records
            ]
            self.outputs[key] = np.vstack(parts)
        return self.outputs[key]
