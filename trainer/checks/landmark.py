"""Checks that a steady mechanical event still comes where training heard it, and sounds alike."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from crankwise.codegen.fixed import INT32_MAX, INT32_MIN
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import RPM, SAMPLES, Inputs, Parameters
from crankwise.codegen.ir.interpreter import Interpreter
from crankwise.codegen.ir.names import LANDMARK_ANGLE
from crankwise.codegen.ir.signal import Span
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Output, Parameter, Program, Quantity
from crankwise.codegen.stages.averages import RunningMean
from crankwise.codegen.stages.checks import Rule
from crankwise.codegen.stages.landmark import OCTAVE, Deviation, LandmarkDeviations
from crankwise.trainer.campaign.landmark_place import is_late, serving
from crankwise.trainer.campaign.landmark_search import (
    SWITCH,
    Choice,
    CylinderRecords,
    judge_landmark,
)
from crankwise.trainer.checks.guard import Guard, Subject, limit_parameter
from crankwise.trainer.study import Study

JUDGED_RECORDS = 3000  # enough for the limits' tails
SEEN_AT_ONCE = 0.01  # the share of noise that may pass one cycle's limits, to call it caught
MEANS = "landmark_means"

NO_LANDMARK = (
    "No mechanical event, such as a valve seating, is steady and clear in all training runs where "
    "the firmware could listen for it. So a shifted crank angle, a lost block of samples or a "
    "loose sensor goes unseen, and reads as an earlier or later burn. A changed gain may go unseen "
    "too, and the wrong revolution may read as a misfire."
)


class Limit(NamedTuple):
    """A field of the calibration: a lower limit, or a lower and an upper one."""

    name: str
    source: str
    deviation: Deviation
    values: tuple[int, ...]
    status: Status
    meaning: str


def landmark(subject: Subject) -> Guard:
    signal = subject.signal
    if not signal.channels or signal.sample_rate_hz:
        return Guard()
    choice = subject.study.once("landmark", lambda: _judged(subject.study))
    window = subject.program.spans[-1]
    served = choice and serving(signal, window, choice.landmark)
    if not (choice and served):
        return Guard(notes=[NO_LANDMARK], assumptions=[NO_LANDMARK])
    return replace(watching(choice, window), acquisition=served.acquisition)


def watching(choice: Choice, window: Span) -> Guard:
    """The stages and limits that watch a landmark, in records that are ready after `window`."""
    stage = choice.landmark.model_copy(update={"late": is_late(choice.landmark, window)})
    choice = replace(choice, landmark=stage)
    means = RunningMean(
        name=MEANS,
        inputs=(choice.deviations.name,),
        count=Deviation.WEIGHT.value,
        weight_at=Deviation.WEIGHT.value,
        labels=tuple(name.lower() for name in Deviation.__members__),
    )
    switch = Parameter(
        name=SWITCH,
        values=(1,),
        low=0,
        high=1,
        meaning=Quantity(name="1 to watch the valve landmark, or 0 not to"),
    )
    limits = _limits(choice)
    angle = Output(
        field=LANDMARK_ANGLE,
        stage=MEANS,
        index=Deviation.ANGLE.value,
        bits=16,
        meaning=Quantity(name="how late the landmark has been coming", unit="deg", scale=0.01),
    )
    return Guard(
        stages=[choice.landmark, choice.deviations, means],
        parameters=[switch, *map(_parameter, limits)],
        rules=[rule for limit in limits for rule in _rules(limit)],
        assumptions=_assumptions(choice),
        readouts=[angle],
    )


def _judged(study: Study) -> Choice | None:
    """The table and the limits, from the very samples that the firmware will have."""
    data = study.data
    if data.landmark is None:
        return None
    cylinder = data.landmark.cylinder
    rows = data.training_sample(JUDGED_RECORDS, cylinder)
    if not len(rows):
        return None
    inputs = data.records.inputs(rows)
    records = CylinderRecords(inputs[SAMPLES], inputs[RPM][:, 0], data.cycles.runs[rows], cylinder)
    return judge_landmark(data.signal, data.landmark, records)


def _limits(choice: Choice) -> list[Limit]:
    """Those on the running means come first, since they name the cause more surely."""
    limits = choice.limits
    latest = choice.deviations.name
    return [
        Limit(
            "landmark_least_mean_clarity",
            MEANS,
            Deviation.CLARITY,
            (limits.mean_clarity,),
            Status.LANDMARK_MISSING,
            "how clear it must be over recent cycles, against a valve half as loud",
        ),
        Limit(
            "landmark_mean_angle_limits",
            MEANS,
            Deviation.ANGLE,
            (-limits.mean_angle, limits.mean_angle),
            Status.LANDMARK_MOVED,
            "how early and how late it may come over recent cycles",
        ),
        Limit(
            "landmark_mean_gain_limits",
            MEANS,
            Deviation.GAIN,
            (-limits.mean_gain, limits.mean_gain),
            Status.LANDMARK_CHANGED,
            "how far it and the noise before it may change together over recent cycles",
        ),
        Limit(
            "landmark_mean_loudness_limits",
            MEANS,
            Deviation.LOUDNESS,
            (-limits.mean_loudness, limits.mean_loudness),
            Status.LANDMARK_CHANGED,
            "how much quieter and louder it may be over recent cycles",
        ),
        Limit(
            "landmark_least_clarity",
            latest,
            Deviation.CLARITY,
            (limits.clarity,),
            Status.LANDMARK_MISSING,
            "how clear it must be in one cycle, against a valve half as loud",
        ),
        Limit(
            "landmark_least_loudness",
            latest,
            Deviation.LOUDNESS,
            (limits.loudness,),
            Status.LANDMARK_MISSING,
            "how much quieter it may be in one cycle",
        ),
        Limit(
            "landmark_angle_limits",
            latest,
            Deviation.ANGLE,
            (-limits.angle, limits.angle),
            Status.LANDMARK_MOVED,
            "how early and how late it may come in one cycle",
        ),
    ]


def _parameter(limit: Limit) -> Parameter:
    name = f"the landmark: {limit.meaning}"
    if limit.deviation == Deviation.ANGLE:
        meaning = Quantity(name=name, unit="deg", scale=0.01)
    else:
        meaning = Quantity(name=name, unit="octaves", scale=1 / OCTAVE)
    return limit_parameter(limit.name, limit.values, INT32_MIN, INT32_MAX, meaning)


def _rules(limit: Limit) -> list[Rule]:
    when = "over recent cycles" if limit.source == MEANS else "in this cycle"
    ends = ["too low", "too high"][: len(limit.values)]
    return [
        Rule(
            name=f"the landmark's {limit.deviation.name.lower()} {when} is {end}",
            source=limit.source,
            index=limit.deviation.value,
            limits=limit.name,
            limit_index=number,
            upper=number == 1,
            status=limit.status,
        )
        for number, end in enumerate(ends)
    ]


def _assumptions(choice: Choice) -> list[str]:
    stage = choice.landmark
    side = "before" if choice.angle_deg < 0 else "after"
    whose = f"cylinder {stage.cylinder}'s" if stage.cylinder else "the"
    if choice.noise_passes < SEEN_AT_ONCE and not stage.cylinder:
        how_soon = "The wrong revolution, or an input with no engine on it, shows in a single cycle"
    else:
        how_soon = (
            "One cycle cannot always show the wrong revolution, or an input with no engine on it: "
            "that may take 32 cycles"
        )
    condition = ""
    if stage.cylinder:
        condition = " The other cylinders have it only if they share that state."
    if stage.late:
        condition = (
            " They come after the verdict, so they count towards the next one: all that follows "
            "shows one cycle later, and the first verdict after `init` is without this check."
        )
    return [
        f"The landmark is a mechanical event, such as a valve seating, {abs(choice.angle_deg):.0f} "
        f"degrees {side} {whose} firing TDC. It is heard in samples {stage.start} to "
        f"{stage.stop - 1} of channel {stage.channel}. A record that skips them still gets a "
        f"verdict, but without this check.{condition}",
        f"{how_soon}. A crank angle that is more than {choice.limits.mean_angle / 100:.1f} degrees "
        f"off, a loose sensor, or a gain that is {2 ** (choice.limits.mean_gain / OCTAVE):.1f} "
        "times too high or low shows within 32 cycles, so call `init` once and not before every "
        "record. A smaller error of angle goes into the estimates unseen.",
        f"If a cam phaser moves that valve, set `{SWITCH}` to 0 in the calibration for as long as "
        "it does. All of this then goes unseen.",
    ]


@dataclass(frozen=True)
class LandmarkReading:
    """How the landmark in some records differs from training, under some calibration."""

    angle_deg: float
    """Add it to the calibration's angle. It reads true up to about 8 degrees either way."""
    loudness: float
    """Of its ringing, over training's. Divide the calibration's gain by it."""
    gain: float
    """The same for its ringing and the noise before it together, once the angle is right."""
    is_clear: bool
    """Whether it is there at all, and near enough to its place."""


def read_landmark(
    program: Program, inputs: Inputs, calibration: Parameters | None = None
) -> LandmarkReading | None:
    """What is typical of these records, or None if the program has no landmark or none hears it."""
    stages = [stage for stage in program.checks if isinstance(stage, LandmarkDeviations)]
    if not stages or not graph.record_count(inputs):
        return None
    name = stages[0].name
    interpreter = Interpreter(program, {**(calibration or {}), SWITCH: (1,)})
    deviations = interpreter.run(inputs, whole=True, also=[name])[name]
    heard = deviations[deviations[:, Deviation.WEIGHT] > 0]
    if not len(heard):
        return None
    # The onset comes in steps of a point, so the mean of the middle half is finer than the median.
    angles = np.sort(heard[:, Deviation.ANGLE])
    quarter = len(angles) // 4
    middle_half = angles[quarter : len(angles) - quarter]

    medians = np.median(heard, axis=0)
    loudness_octaves = float(medians[Deviation.LOUDNESS]) / OCTAVE
    gain_octaves = float(medians[Deviation.GAIN]) / OCTAVE
    least_clarity = program.calibration["landmark_least_mean_clarity"][0]
    return LandmarkReading(
        angle_deg=float(middle_half.mean()) / 100,
        loudness=2**loudness_octaves,
        gain=2**gain_octaves,
        is_clear=bool(medians[Deviation.CLARITY] >= least_clarity),
    )
