"""Looks in the training runs for a mechanical event that is steady enough to watch.

Real valves move with temperature and wear, so the limits are slow to refuse. They are set on the
training records as they are, and as they would be with the event moved or quieter.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.signal import find_peaks

from crankwise.codegen.fixed import INT16_MAX, Floats, Ints, nearest
from crankwise.codegen.ir.names import CYLINDER, RPM, SAMPLES
from crankwise.codegen.program import Signal
from crankwise.codegen.stages.averages import FULL_WEIGHT, USUAL_WEIGHT
from crankwise.codegen.stages.landmark import (
    OCTAVE,
    Deviation,
    Landmark,
    LandmarkDeviations,
    Measure,
    octaves,
)
from crankwise.codegen.stages.samples import UNIT_GAIN

SWITCH = "landmark_enabled"

# The stretch around the event.
POINT_DEG = 0.6  # fine enough for the onset, and 48 points cost few instructions
COARSEST_POINT_DEG = 1.5  # past this, a tooth's error is too few points
STRETCH_DEG = 28.8  # room for a tooth and a moved valve either way, and for the reach beyond
REACH_DEG = 4.8  # of the ringing that marks the onset
FLOOR_ENDS_DEG = 4.5  # before the usual onset, so that an early valve stays out of the floor
RINGING_STARTS_DEG = 1.5  # before the usual onset

# What a healthy engine may do, and what must show.
TOLERATED_MOVE_DEG = 1.5
TOLERATED_LOUDNESS = 2.0  # times louder or quieter
TOLERATED_GAIN = 1.43  # times more or less: from 0.7 to 1.4, and a little
TOOTH_DEG = 6.0  # of the finest usual wheel
LEAST_ANGLE_LIMIT_DEG = 3.5  # about midway between a moved valve and a tooth
LEAST_GAIN_LIMIT = 2.7  # times; about midway between twice and four times
LEAST_CLARITY = 1.5  # times the floor, at the speed where the event is faintest
TOOTH_SHOWN_SHARE = 0.95  # of the training runs

DEVIATIONS_KEPT = 3.2  # standard deviations within a limit: under 0.1 % of cycles lie past
SHARE_KEPT = 0.998  # the same, where the tails are longer than a normal distribution's
CANDIDATES = 3  # for each cylinder, channel and order of difference
SURVEYED_RECORDS = 200  # for the mean envelope in which candidates are looked for
FEWEST_RECORDS = 20  # of one cylinder, to tell how far the event wanders
SPEED_REACH = 1.25  # how far past the trained speeds the table goes
MOST_TABLE_STEPS = 8
# The running mean scatters like a plain mean of this many cycles.
AVERAGED_CYCLES = 2 * FULL_WEIGHT / USUAL_WEIGHT - 1


@dataclass(frozen=True)
class CylinderRecords:
    """Training records of one cylinder."""

    samples: np.ndarray
    """Shaped (record, count), with the channels interleaved."""
    rpm: Ints
    """0 where it is not known."""
    runs: Ints
    cylinder: int | None
    """None on an engine that has only one."""


@dataclass(frozen=True)
class Limits:
    """How far each `Deviation` may go, in its own unit. Those below 0 are lower limits only."""

    angle: int
    loudness: int
    clarity: int
    mean_angle: int
    mean_loudness: int
    mean_gain: int
    mean_clarity: int


@dataclass(frozen=True)
class Choice:
    """A steady landmark, as the stages that watch it."""

    landmark: Landmark
    deviations: LandmarkDeviations
    limits: Limits
    angle_deg: float
    """Of its onset, after the firing TDC of the cylinder that hears it."""
    merit: float
    """How many standard deviations its clarity lies above that of mere noise, at worst."""
    noise_passes: float
    """The share of single records with only noise in its place that the limits let through."""


def find_landmark(
    signal: Signal, cylinders: list[CylinderRecords], is_allowed: Callable[[Landmark], bool]
) -> Choice | None:
    """The clearest steady event among those whose samples the firmware can take, if any."""
    if _degrees(signal, 1) > COARSEST_POINT_DEG:
        return None
    choices = []
    for records in cylinders:
        if len(records.rpm) < FEWEST_RECORDS:
            continue
        for landmark in _candidates(signal, records, is_allowed):
            choice = judge_landmark(signal, landmark, records)
            if choice:
                choices.append(choice)
    return max(choices, key=lambda choice: choice.merit, default=None)


def _degrees(signal: Signal, samples: float) -> float:
    return samples * signal.cycle_deg / signal.samples


def _template(signal: Signal, channel: int, order: int, cylinder: int | None) -> Landmark:
    """A landmark at the start of the record, whose onset is due at its middle point."""
    stride = max(1, round(POINT_DEG / _degrees(signal, 1)))
    point_deg = _degrees(signal, stride)
    half = round(STRETCH_DEG / point_deg / 2)
    return Landmark(
        name="landmark",
        inputs=(SAMPLES,),
        channel=channel,
        channels=len(signal.channels),
        middle=signal.middle,
        bits=signal.adc_bits,
        start=0,
        points=2 * half,
        stride=stride,
        order=order,  # type: ignore[arg-type]
        reach=round(REACH_DEG / point_deg),
        floor_points=half - round(FLOOR_ENDS_DEG / point_deg),
        due=half - round(RINGING_STARTS_DEG / point_deg),
        cylinder=cylinder,
    )


def _moved(landmark: Landmark, samples: int) -> Landmark:
    return landmark.model_copy(update={"start": landmark.start + int(samples)})


def _candidates(
    signal: Signal, records: CylinderRecords, is_allowed: Callable[[Landmark], bool]
) -> Iterator[Landmark]:
    """Stretches that are centred on the steepest rises of the mean envelope."""
    surveyed = records.samples[:: 1 + len(records.samples) // SURVEYED_RECORDS]
    tooth = math.ceil(TOOTH_DEG / _degrees(signal, 1))

    def fits(landmark: Landmark) -> bool:
        is_inside = tooth <= landmark.start and landmark.stop + tooth <= signal.samples
        return is_inside and is_allowed(landmark)

    for channel in range(len(signal.channels)):
        for order in (1, 2):
            template = _template(signal, channel, order, records.cylinder)
            middle = template.points // 2
            counts = surveyed[:, channel :: len(signal.channels)][:, :: template.stride]
            placed = [
                _moved(template, (point - middle) * template.stride)
                for point in _steepest_rises(counts, order, template.reach)
            ]
            for landmark in [landmark for landmark in placed if fits(landmark)][:CANDIDATES]:
                onset = np.median(landmark.reference(surveyed)[:, Measure.ONSET])
                centred = _moved(landmark, round(onset - middle) * landmark.stride)
                yield centred if fits(centred) else landmark


def _steepest_rises(counts: np.ndarray, order: int, reach: int) -> Ints:
    """Points of the envelope, with the steepest first. Loud and quiet records count alike."""
    envelopes = np.abs(np.diff(counts.astype(np.float64), order, axis=1))
    envelope = np.log1p(envelopes).mean(axis=0)
    step = np.concatenate([np.full(reach, -1.0), np.ones(reach)])
    rises = np.correlate(envelope, step, mode="same")
    points, _ = find_peaks(rises, height=0, distance=2 * reach)
    return points[np.argsort(-rises[points], kind="stable")]


def _noise_like(landmark: Landmark, taken: Ints) -> Floats:
    """For each record, the floor of the one before, mirrored to and fro to fill the stretch."""
    floor = np.roll(taken[:, : landmark.floor_points], 1, axis=0)
    floor = floor - floor.mean(axis=1, keepdims=True)
    return np.pad(floor, ((0, 0), (0, taken.shape[1] - floor.shape[1])), mode="reflect")


def judge_landmark(signal: Signal, landmark: Landmark, records: CylinderRecords) -> Choice | None:
    """The landmark with its table and limits, or None if it is too faint or wanders too far."""

    def measured(moved_deg: float) -> Ints:
        return _moved(landmark, -round(moved_deg / _degrees(signal, 1))).reference(records.samples)

    taken = landmark.taken(records.samples)
    noise = _noise_like(landmark, taken)
    # The event is scaled down, and noise makes the floor up again.
    share = 1 / TOLERATED_LOUDNESS
    quiet = landmark.measures(nearest(share * taken + math.sqrt(1 - share**2) * noise))
    recorded = measured(0)
    stage = _deviations_stage(signal, landmark, records, recorded, quiet)

    def deviations(measures: Ints) -> Ints:
        ones = np.ones((len(measures), 1), dtype=np.int64)
        known = {RPM: records.rpm[:, None], CYLINDER: ones * (records.cylinder or 1)}
        gains = np.full((len(measures), landmark.channels), UNIT_GAIN)
        return stage.reference(measures, gains, ones, *(known[name] for name in stage.inputs[3:]))

    # Over as many points, noise gives the ringing the same level as the floor.
    lengths = (landmark.points - landmark.due) / landmark.floor_points
    clarity_of_noise = OCTAVE * math.log2(lengths)
    _, floor, ringing, quiet_clarity = stage.expected_at(records.rpm).T
    if (ringing - floor).min() - clarity_of_noise < OCTAVE * math.log2(LEAST_CLARITY):
        return None
    faintest = max(float(quiet_clarity.min()) - clarity_of_noise, 0.0)

    moved = [measured(-TOLERATED_MOVE_DEG), measured(TOLERATED_MOVE_DEG)]
    healthy = [deviations(measures) for measures in (recorded, quiet, *moved)]
    limits = _limits(healthy, records.runs, faintest)
    for tooth_deg in (-TOOTH_DEG, TOOTH_DEG):
        angles = _run_means(deviations(measured(tooth_deg))[:, Deviation.ANGLE], records.runs)
        if np.mean(np.abs(angles) > limits.mean_angle) < TOOTH_SHOWN_SHARE:
            return None

    of_noise = deviations(landmark.measures(nearest(noise)))
    passes = np.abs(of_noise[:, Deviation.ANGLE]) <= limits.angle
    passes &= of_noise[:, Deviation.CLARITY] >= limits.clarity
    onset = landmark.start + (landmark.points // 2 + 1) * landmark.stride
    return Choice(
        landmark,
        stage,
        limits,
        angle_deg=_degrees(signal, onset - signal.samples // 2),
        merit=float(faintest / (healthy[1][:, Deviation.CLARITY].std() + 1)),
        noise_passes=float(passes.mean()),
    )


def _deviations_stage(
    signal: Signal, landmark: Landmark, records: CylinderRecords, recorded: Ints, quiet: Ints
) -> LandmarkDeviations:
    """The stage whose table holds what these records show at each speed."""
    centideg_a_point = round(100 * _degrees(signal, landmark.stride))
    observed = np.column_stack(
        [
            recorded[:, Measure.ONSET] * centideg_a_point,
            octaves(recorded[:, Measure.FLOOR]),
            octaves(recorded[:, Measure.RINGING]),
            octaves(quiet[:, Measure.RINGING]) - octaves(quiet[:, Measure.FLOOR]),
        ]
    )
    knows_speed = bool(records.rpm.all())
    rpm = records.rpm if knows_speed else np.ones_like(records.rpm)
    lowest_rpm = max(int(rpm.min() / SPEED_REACH), 1)
    width = rpm.max() * SPEED_REACH - lowest_rpm
    rpm_shift = max(math.ceil(math.log2(width / MOST_TABLE_STEPS)), 0)
    speeds = lowest_rpm + (np.arange(math.ceil(width / 2**rpm_shift) + 1) << rpm_shift)
    expected = _against_speed(observed, rpm, records.runs, speeds)

    inputs = [landmark.name, "gain", SWITCH]
    if knows_speed:
        inputs.append(RPM)
    if records.cylinder:
        inputs.append(CYLINDER)
    return LandmarkDeviations(
        name="landmark_deviations",
        inputs=tuple(inputs),
        expected=nearest(np.clip(expected, -INT16_MAX, INT16_MAX)),
        lowest_rpm=lowest_rpm,
        rpm_shift=rpm_shift,
        centideg_a_point=centideg_a_point,
        sample_count=landmark.sample_count,
        channel=landmark.channel,
        cylinder=records.cylinder,
    )


def _against_speed(observed: Ints, rpm: Ints, runs: Ints, speeds: Ints) -> Floats:
    """Each column at these speeds, from a polynomial in the logarithm of the speed.

    Its degree is low enough that it cannot explain away what merely differs from run to run.
    """
    log_rpm = np.log(rpm)
    run_speeds = _run_means(log_rpm, runs)
    distinct_speeds = len(np.unique(np.round(run_speeds / math.log(SPEED_REACH))))
    degree = min(2, distinct_speeds - 1, len(run_speeds) // 2)
    if np.ptp(log_rpm) < math.log(SPEED_REACH):
        degree = 0
    centre = log_rpm.mean()
    coefficients = np.linalg.lstsq(np.vander(log_rpm - centre, degree + 1), observed)[0]
    return np.vander(np.log(speeds) - centre, degree + 1) @ coefficients


def _run_means(values: np.ndarray, runs: Ints) -> Floats:
    _, numbers = np.unique(runs, return_inverse=True)
    return np.bincount(numbers, values) / np.bincount(numbers)


def _reach_of_one(values: Ints) -> float:
    """How high the value goes in a single cycle."""
    by_spread = values.mean() + DEVIATIONS_KEPT * values.std()
    return float(max(by_spread, np.quantile(values, SHARE_KEPT)))


def _reach_of_mean(values: Ints, runs: Ints) -> float:
    """How high its running mean goes, in the worst run."""
    _, numbers, lengths = np.unique(runs, return_inverse=True, return_counts=True)
    means = _run_means(values, runs)
    variance = np.sum((values - means[numbers]) ** 2) / max(len(values) - len(means), 1)
    # The mean of a short run scatters by itself, which must not count twice.
    chance = variance / lengths
    between_runs = max(means.var() - chance.mean(), 0.0)
    trusted = np.sqrt(between_runs / np.maximum(between_runs + chance, 1e-9))
    worst_run = np.max(values.mean() + trusted * (means - values.mean()))
    return float(worst_run + DEVIATIONS_KEPT * math.sqrt(variance / AVERAGED_CYCLES))


def _angle_limits(healthy: list[Ints], runs: Ints) -> tuple[float, float]:
    """How far the angle may be off either way: in one cycle, and in the running mean."""
    lateness = [deviations[:, Deviation.ANGLE] for deviations in healthy]
    earliness = [-values for values in lateness]
    reach_of_mean = max(_reach_of_mean(values, runs) for values in lateness + earliness)
    reach_of_one = max(_reach_of_one(values) for values in lateness + earliness)
    mean_limit = max(reach_of_mean, 100 * LEAST_ANGLE_LIMIT_DEG)
    return max(reach_of_one, mean_limit), mean_limit


def _faintness_limits(healthy: list[Ints], runs: Ints, faintest: float) -> tuple[float, float]:
    """How far the clarity may fall: in one cycle, and in the running mean."""
    faintnesses = [-deviations[:, Deviation.CLARITY] for deviations in healthy]
    reach_of_mean = max(_reach_of_mean(values, runs) for values in faintnesses)
    reach_of_one = max(_reach_of_one(values) for values in faintnesses)
    # Where there is room, the limit lies midway between a quiet valve and none.
    mean_limit = max(reach_of_mean, faintest / 2)
    return max(reach_of_one, mean_limit), mean_limit


def _spread_of_mean(values: Ints, runs: Ints) -> float:
    """How far the running mean goes, either way."""
    return max(_reach_of_mean(values, runs), _reach_of_mean(-values, runs))


def _limits(healthy: list[Ints], runs: Ints, faintest: float) -> Limits:
    """`healthy` has the deviations as recorded, and then as each tolerated change makes them.

    `faintest` is how far a quiet valve's clarity lies above that of mere noise.
    """
    angle, mean_angle = _angle_limits(healthy, runs)
    faintness, mean_faintness = _faintness_limits(healthy, runs, faintest)

    # The levels get what the recordings show, and room for the tolerated changes on top.
    recorded_gain = healthy[0][:, Deviation.GAIN]
    gain_room = OCTAVE * math.log2(TOLERATED_GAIN)
    least_gain_limit = OCTAVE * math.log2(LEAST_GAIN_LIMIT)
    mean_gain = max(gain_room + _spread_of_mean(recorded_gain, runs), least_gain_limit)

    recorded_loudness = healthy[0][:, Deviation.LOUDNESS]
    loudness_room = OCTAVE * math.log2(TOLERATED_LOUDNESS) + gain_room
    quietness = loudness_room + _reach_of_one(-recorded_loudness)
    mean_loudness = loudness_room + _spread_of_mean(recorded_loudness, runs)

    return Limits(
        angle=math.ceil(angle),
        loudness=-math.ceil(quietness),
        clarity=-math.ceil(faintness),
        mean_angle=math.ceil(mean_angle),
        mean_loudness=math.ceil(mean_loudness),
        mean_gain=math.ceil(mean_gain),
        mean_clarity=-math.ceil(mean_faintness),
    )
