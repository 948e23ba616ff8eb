"""The front end: the stages from a record's inputs to its features."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crankwise.codegen.acquisition.timed import timed_of
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import FEATURES, RPM, SAMPLES, Graph
from crankwise.codegen.program import Quantity, Signal
from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.samples import Adc
from crankwise.trainer.features.channel import Channel, Feature, Inputs, Span, feature
from crankwise.trainer.features.plan import FeaturePlan


@dataclass(frozen=True)
class FrontEnd:
    """`features`, `groups` and `curves` have an entry for each feature."""

    signal: Signal
    stages: tuple[Any, ...]
    features: tuple[Quantity, ...]
    groups: tuple[str, ...]
    curves: tuple[str, ...]
    """The curve of which the feature is one point, or ""."""

    def compute(self, inputs: Mapping[str, Any]) -> Ints:
        """The very integers that the ECU will compute, shaped (record, feature)."""
        return graph.evaluate(self.stages, inputs, [FEATURES])[FEATURES]


def build_front_end(
    plan: FeaturePlan, signal: Signal, selected: Collection[str] | None = None
) -> FrontEnd:
    """With `selected`, only the features of those names are computed."""
    stages = signal.graph()
    channels = [
        _add_channel(stages, plan, signal, number, selected)
        for number in range(len(signal.channels) if plan.needs_signal else 0)
    ]
    inputs = Inputs(stages, signal, channels, has_other_sets=len(plan.sets) > 1)

    features = []
    for feature_set in plan.feature_sets:
        features += feature_set.add_features(inputs)
    if plan.with_speed:
        features.append(feature(RPM, 0, "speed", "rpm"))
    if selected is not None:
        features = [each for each in features if each.meaning.name in selected]
    _gather(stages, features)

    # Even a model of the speed alone takes a record, so the first channel always stays.
    wanted = [FEATURES, *(channel.adc for channel in channels[:1])]
    return FrontEnd(
        signal=_as_needed(signal, plan),
        stages=tuple(graph.needed(stages.stages, wanted)),
        features=tuple(each.meaning for each in features),
        groups=tuple(each.group for each in features),
        curves=tuple(each.curve for each in features),
    )


def _as_needed(signal: Signal, plan: FeaturePlan) -> Signal:
    """The signal without the inputs that the plan's sets do not read."""
    update: dict[str, Any] = {"summarised": not plan.keeps_samples}
    if not plan.needs_signal:
        update |= {"channels": (), "units": (), "counts_per_unit": ()}
    timed = timed_of(signal)
    if timed:
        if not any(each.needs_teeth for each in plan.feature_sets):
            timed = timed.changed(crank=None)
        update["acquisition"] = timed.over([plan.span(signal.samples)] if plan.needs_signal else [])
    return signal.model_copy(update=update)


def _add_channel(
    stages: Graph, plan: FeaturePlan, signal: Signal, number: int, selected: Collection[str] | None
) -> Channel:
    span = plan.span(signal.samples)
    window = plan.window(signal.samples)
    adc = Adc(
        name=stages.unused("adc"),
        inputs=(SAMPLES,),
        start=span.start,
        stop=span.stop,
        channel=number,
        channels=len(signal.channels),
        middle=signal.middle,
        bits=signal.adc_bits,
    )
    return Channel(
        graph=stages,
        adc=stages.add(adc),
        window=Span(window.start - span.start, window.stop - span.start),
        window_start_deg=plan.window_deg[0],
        samples_a_degree=signal.samples / plan.cycle_deg,
        prefix=f"{signal.channels[number]}." if len(signal.channels) > 1 else "",
        selected=selected,
    )


def _gather(stages: Graph, features: list[Feature]) -> None:
    """Add the last stage, which picks each feature out of the stage that computes it."""
    first_columns: dict[str, int] = {}
    width = 0
    for each in features:
        if each.stage not in first_columns:
            first_columns[each.stage] = width
            width += len(stages.bounds(each.stage))
    columns = np.array([first_columns[each.stage] + each.column for each in features])
    stages.add(Join(name=FEATURES, inputs=tuple(first_columns), columns=columns))
