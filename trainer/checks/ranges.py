"""Checks that the speed and the features lie where training saw them."""

import numpy as np

from crankwise.codegen.acquisition.timed import timed_of
from crankwise.codegen.fixed import INT32_MAX, INT32_MIN, Floats
from crankwise.codegen.ir.graph import FEATURES, RPM
from crankwise.codegen.ir.signal import MAX_RPM
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Quantity
from crankwise.codegen.stages.checks import Rule
from crankwise.codegen.stages.holes import InHole
from crankwise.trainer.acquisition import SPEED_MARGIN
from crankwise.trainer.checks.guard import Guard, Subject, limit_parameter
from crankwise.trainer.speeds import untrained_holes

FEATURE_MARGIN = 2  # times the width of what training saw
WILD_SHARE = 0.001  # of the training cycles at either end, which may be the bench's own faults


def speed_range(subject: Subject) -> Guard:
    """A program that never reads the speed may be given any, so it gets no such check."""
    if not (subject.program.reads(RPM) or timed_of(subject.signal)):
        return Guard()
    speeds = subject.selected.real.rpm
    limits = limit_parameter(
        "rpm_limits",
        [speeds.min() / SPEED_MARGIN, speeds.max() * SPEED_MARGIN + 1],
        low=0,
        high=MAX_RPM + 1,
        meaning=Quantity(name="the lowest and highest speed", unit="rpm"),
        rising=True,
    )
    shared = {"source": RPM, "limits": limits.name, "status": Status.SPEED_OUT_OF_RANGE}
    rules = [
        Rule(name="too slow", limit_index=0, upper=False, **shared),  # type: ignore[arg-type]
        Rule(name="too fast", limit_index=1, upper=True, **shared),  # type: ignore[arg-type]
    ]
    holes = untrained_holes(subject.study, subject.task, subject.examples)
    if not holes:
        return Guard(parameters=[limits], rules=rules)

    edges = limit_parameter(
        "rpm_holes",
        np.ravel(holes),
        low=0,
        high=MAX_RPM + 1,
        meaning=Quantity(name="where each untrained stretch of speeds starts and ends", unit="rpm"),
    )
    stage = InHole(name="untrained_speed", inputs=(RPM, edges.name))
    in_hole = Rule(
        name="between the trained speeds",
        source=stage.name,
        index=stage.COUNT,
        limits=stage.name,
        limit_index=stage.ZERO,
        upper=True,
        status=Status.SPEED_OUT_OF_RANGE,
    )
    stretches = ", ".join(f"{low} to {high}" for low, high in holes)
    note = (
        f"There is no decision from {stretches} rpm: training has no runs there, and nothing shows "
        "that the model bridges such a hole. Record runs at those speeds."
    )
    return Guard([stage], [limits, edges], [*rules, in_hole], notes=[note], assumptions=[note])


def feature_range(subject: Subject) -> Guard:
    if not subject.signal.summarised:
        return Guard()
    features = subject.selected.features
    lowest, highest = np.quantile(features, [WILD_SHARE, 1 - WILD_SHARE], axis=0)
    margin = FEATURE_MARGIN * (highest - lowest) + 1
    low_guard = _feature_limits(subject, "lowest", lowest - margin, upper=False)
    high_guard = _feature_limits(subject, "highest", highest + margin, upper=True)
    return Guard(
        parameters=low_guard.parameters + high_guard.parameters,
        rules=low_guard.rules + high_guard.rules,
    )


def _feature_limits(subject: Subject, end: str, limits: Floats, upper: bool) -> Guard:
    front = subject.signal.graph(subject.program.parameters)
    for stage in subject.program.front:
        front.add(stage)
    possible = front.bounds(FEATURES)
    # A limit that no signal can pass would only cost time.
    columns = np.flatnonzero(limits < possible.high if upper else limits > possible.low)
    if not len(columns):
        return Guard()
    parameter = limit_parameter(
        f"{end}_features",
        limits[columns],
        low=INT32_MIN,
        high=INT32_MAX,
        meaning=Quantity(name=f"the {end} plausible"),
        features=tuple(columns.tolist()),
    )
    # One rule for each stretch of neighbouring features.
    stretches = np.split(np.arange(len(columns)), np.flatnonzero(np.diff(columns) > 1) + 1)
    rules = [
        Rule(
            name=f"a feature past the {end} plausible",
            source=FEATURES,
            index=columns[stretch[0]],
            limits=parameter.name,
            limit_index=stretch[0],
            count=len(stretch),
            upper=upper,
            status=Status.IMPLAUSIBLE_FEATURES,
        )
        for stretch in stretches
    ]
    return Guard(parameters=[parameter], rules=rules)
