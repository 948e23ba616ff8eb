"""Fitted models and their front end as one integer program."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Ints, nearest
from crankwise.codegen.ir import graph
from crankwise.codegen.lowering.builder import Builder, Options, Tensor
from crankwise.codegen.lowering.model import Lowered, input_tensor, lower_model, verdict_outputs
from crankwise.codegen.program import Output, Parameter, Program, Quantity
from crankwise.codegen.stages.verdict import Choose, ClassFromLimits
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.features import FrontEnd
from crankwise.trainer.learning.fitting import Fitted, Prepared
from crankwise.trainer.learning.kinds import kind_of

LIMITS = "ca50_limits_centideg"
CENTIDEG = Quantity(name="CA50 after firing TDC", unit="deg", scale=0.01)
WIDEST_CENTIDEG = 18000
NO_CA50 = -(2**15)
TOLERANCE_DEG = 0.2  # at the very worst, and half of a good estimate's RMS error
LEAST_AGREEMENT = (
    0.98  # of a classifier, which may have many cycles on its boundaries where the classes overlap
)
TYPICAL_ROWS, NEURAL_ROWS = 6000, 1500


@dataclass(frozen=True)
class Member:
    """One cylinder's model, or with None every cylinder's, and the selected features that it was fitted on."""

    cylinder: int | None
    fitted: Fitted
    features: Ints


def _lowered(
    config: Config, prepared: Prepared, model: Pipeline, features: Ints, classes: Ints | None
) -> Lowered:
    whole = Pipeline(
        [*((f"step{number}", step) for number, step in enumerate(prepared.steps)), *model.steps]
    )
    most = NEURAL_ROWS if kind_of(config).deep else TYPICAL_ROWS
    ends = (
        [features.argmin(axis=0), features.argmax(axis=0)] if features.shape[1] < most // 4 else []
    )
    rows = np.unique(
        np.concatenate([np.arange(0, len(features), 1 + len(features) // most), *ends])
    )
    # Here it is the integer program that is scored. An estimate's tolerance is loose enough as it is.
    options = Options(
        config.model.backend,
        config.model.trees,
        tolerance=TOLERANCE_DEG,
        weight_bits=config.model.weight_bits,
        faithful=classes is None,
        min_agreement=Options.min_agreement if classes is None else LEAST_AGREEMENT,
    )
    try:
        return lower_model(whole, input_tensor(features[rows]), options, classes)
    except InputError as error:
        raise SettingError(f"[model]: {error}") from None


def _with_ca50(config: Config, prepared: Prepared, member: Member) -> Lowered:
    fitted = member.fitted
    lowered = _lowered(config, prepared, fitted.model, member.features, None)
    builder, value = Builder(member.features.shape[1], 16, Options()), lowered.outputs[0]
    for stage in lowered.stages:
        builder.graph.add(stage)
    one, meaning = np.ones(1), value.meaning
    estimate = Tensor(
        value.stage,
        np.array([value.index]),
        meaning.scale * one,
        meaning.offset * one,
        np.zeros((0, 1)),
    )
    inputs, stages = (
        [builder.rescale(estimate, 0.0, CENTIDEG.scale, WIDEST_CENTIDEG, "centideg").stage, LIMITS],
        builder.graph.stages,
    )
    if fitted.misfire:
        misfire = _lowered(config, prepared, fitted.misfire, member.features, np.arange(2))
        stages += graph.renamed(misfire.stages, "misfire_")
        inputs.append(stages[-1].name)
    # Errors on unseen runs are about half as large again as on the training runs.
    logistic_scale = 100 * 1.5 * max(fitted.error_deg, 0.05) * math.sqrt(3) / math.pi
    stages.append(
        ClassFromLimits(
            name="verdict",
            inputs=tuple(inputs),
            halving=max(1, round(2**16 / (logistic_scale * math.log(2)))),
        )
    )
    ca50 = Output(
        field="ca50_centideg",
        stage="verdict",
        index=2,
        bits=16,
        meaning=CENTIDEG,
        short_name="ca50",
        estimate="ca50",
        absent=NO_CA50,
    )
    return replace(lowered, stages=tuple(stages), outputs=(*verdict_outputs("verdict"), ca50))


def assemble(
    config: Config, classes: list[str], front: FrontEnd, prepared: Prepared, members: list[Member]
) -> Program:
    lowered = [
        _lowered(config, prepared, member.fitted.model, member.features, member.fitted.classes)
        if member.fitted.limits is None
        else _with_ca50(config, prepared, member)
        for member in members
    ]
    stages, outputs = lowered[0].stages, lowered[0].outputs
    if cylinders := tuple(member.cylinder for member in members if member.cylinder):
        models = [
            graph.renamed(own.stages, f"c{c}_", only_for=c)
            for c, own in zip(cylinders, lowered, strict=True)
        ]
        choose = Choose(
            name="verdict",
            inputs=(graph.CYLINDER, *(own[-1].name for own in models)),
            cylinders=cylinders,
        )
        stages = (*(stage for own in models for stage in own), choose)
    parameters: list[Any] = []
    if (limits := members[0].fitted.limits) is not None:
        meaning = CENTIDEG.model_copy(update={"name": "the limits between the classes of CA50"})
        values = tuple(nearest(limits * 100).tolist())
        parameters.append(
            Parameter(
                name=LIMITS,
                values=values,
                low=-WIDEST_CENTIDEG,
                high=WIDEST_CENTIDEG,
                meaning=meaning,
                rising=True,
            )
        )
    return Program(
        name=config.name,
        classes=tuple(classes),
        signal=front.signal,
        features=front.features,
        parameters=tuple(parameters),
        front=front.stages,
        model=stages,
        outputs=outputs,
        origin={"word_bits": max(own.bits for own in lowered)},
    )
