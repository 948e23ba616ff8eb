"""One model's share of the integer program, as its heads add to it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.model import Lowered, input_tensor, lower_model
from crankwise.codegen.lowering.options import Options
from crankwise.codegen.lowering.tensor import Tensor
from crankwise.codegen.program import Output, Parameter
from crankwise.trainer.config import SettingError
from crankwise.trainer.learning.plan import ModelPlan

# A classifier may have many cycles on its boundaries, where classes overlap. That it is laxer than
# `convert` does no harm, since the scores are those of the integer program itself.
LEAST_CLASS_AGREEMENT = 0.98
TYPICAL_ROWS = 6000  # from which the scales of the integers are chosen
TYPICAL_ROWS_FOR_DEEP = 1500


@dataclass
class ModelPart:
    """The stages from the selected features to the result, for one cylinder or for all."""

    plan: ModelPlan
    features: Ints
    """The selected features of the training examples, as the firmware has them."""
    transforms: list[Any]
    """What is fitted between those features and every head, such as PCA."""
    outputs: list[Output] = field(default_factory=list)
    parameters: list[Parameter] = field(default_factory=list)
    results: dict[str, str] = field(default_factory=dict)
    """For later heads: the stage that holds each answer, by the answer's name."""
    word_bits: int = 16

    def __post_init__(self) -> None:
        self.builder = Builder(self.features.shape[1], 16, Options())

    @property
    def stages(self) -> list[Any]:
        return self.builder.graph.stages

    @property
    def typical_rows(self) -> Ints:
        """Examples spread over all runs, and those in which a feature is at an extreme."""
        most = TYPICAL_ROWS_FOR_DEEP if self.plan.is_deep else TYPICAL_ROWS
        count, width = self.features.shape
        rows = [np.arange(0, count, 1 + count // most)]
        if width < most // 4:
            rows += [self.features.argmin(axis=0), self.features.argmax(axis=0)]
        return np.unique(np.concatenate(rows))

    @property
    def inputs(self) -> Tensor:
        """The features, for stages that a head adds through `builder`."""
        return input_tensor(self.features[self.typical_rows])

    def add_classifier(self, name: str, model: Pipeline, classes: Ints) -> str:
        """Lower a classifier, and give its last stage, which holds the class and the confidence.

        `classes` has the class index for each of the classifier's own.
        """
        options = replace(self._options, faithful=False, min_agreement=LEAST_CLASS_AGREEMENT)
        return self._add(name, model, options, classes).outputs[0].stage

    def add_regressor(self, name: str, model: Pipeline, tolerance: float) -> Tensor:
        """Lower a regressor so that it stays within `tolerance` of floating point."""
        lowered = self._add(name, model, replace(self._options, tolerance=tolerance), None)
        (value,) = lowered.outputs
        inputs = self.inputs.typical
        typical = self._whole(model).predict(inputs).reshape(-1, 1)
        scale = np.array([value.meaning.scale])
        offset = np.array([value.meaning.offset])
        return Tensor(value.stage, np.array([value.index]), scale, offset, typical)

    def add_parameter(self, parameter: Parameter) -> None:
        """Add a field to the calibration, which later stages can read by its name."""
        self.parameters.append(parameter)
        self.builder.graph.assume(parameter.name, parameter.bounds)

    @property
    def _options(self) -> Options:
        plan = self.plan
        return Options(
            backend=plan.backend, trees=plan.trees, weight_bits=plan.weight_bits, shares_inputs=True
        )

    def _whole(self, model: Pipeline) -> Pipeline:
        transforms = [(f"transform_{number}", step) for number, step in enumerate(self.transforms)]
        return Pipeline([*transforms, *model.steps])

    def _add(self, name: str, model: Pipeline, options: Options, classes: Ints | None) -> Lowered:
        try:
            lowered = lower_model(self._whole(model), self.inputs, options, classes)
        except InputError as error:
            raise SettingError(f"[model]: {error}") from None
        prefix = f"{name}_" if name else ""
        for stage in graph.renamed(lowered.stages, prefix):
            self.builder.graph.add(stage)
        self.word_bits = max(self.word_bits, lowered.bits)
        outputs = [
            output.model_copy(update={"stage": prefix + output.stage}) for output in lowered.outputs
        ]
        return replace(lowered, outputs=tuple(outputs))
