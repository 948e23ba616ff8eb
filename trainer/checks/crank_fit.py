"""Checks that the crank slows down for compression where it should.

In the wrong revolution no burn follows TDC either, so every cycle would be called a misfire. A
misfire still compresses its charge, though, and the exhaust stroke does not.
"""

import numpy as np

from crankwise.codegen.acquisition.timed import CRANK_SPEED, Timed, timed_of
from crankwise.codegen.acquisition.timed.spans import WEIGHT_BITS, Task
from crankwise.codegen.fixed import INT16_MAX, Floats, nearest
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Quantity
from crankwise.codegen.stages.checks import Rule
from crankwise.codegen.stages.crank import KineticEnergy
from crankwise.codegen.stages.dense import Affine
from crankwise.trainer.checks.guard import Guard, Subject, limit_parameter

MOST_RUNS = 24  # that are decoded again, a revolution off
WHEEL_ERROR_DEG = 0.1  # RMS, of another engine's teeth; verdicts must flow before it is learnt
LEAST_DEVIATIONS = 4  # between the sound cycles' mean score and the limit, with such a wheel
LEAST_CAUGHT = 0.9
SOUND_SCORE = 1000  # the typical one, where that of a wrong signal is 0

CANNOT_TELL = (
    "The crank's speed cannot show that the mark is one revolution off on this engine. Verdicts "
    "would then be wrong, or go to the wrong cylinder, so the ECU must watch its cam sensor."
)


def crank_fit(subject: Subject) -> Guard:
    timed = timed_of(subject.signal)
    stage = next((each for each in subject.front.stages if isinstance(each, KineticEnergy)), None)
    if not (timed and timed.crank and stage and timed.revolutions == 2):
        return Guard()
    # With an even number of cylinders, another one fires a revolution later.
    if subject.signal.cylinders % 2 == 0:
        return Guard(assumptions=[] if subject.signal.channels else [CANNOT_TELL])

    data = subject.study.data
    sound = stage.reference(data.records.inputs(data.training_sample())[CRANK_SPEED]).astype(float)
    wrong = stage.reference(_a_revolution_off(subject, timed)).astype(float)
    # Teeth that come evenly, as from a signal generator, are no engine either.
    even = np.zeros_like(sound)
    even[:, -1] = sound[:, -1]
    noise = _wheel_covariance(timed, sound[:, -1].mean())
    weights, bias = _discriminant(sound, np.vstack([wrong, even]), noise)

    scores = sound @ weights + bias
    spread = np.sqrt(scores.var() + weights @ noise @ weights)
    limit = min(SOUND_SCORE / 2, scores.mean() - LEAST_DEVIATIONS * spread)
    if np.mean(wrong @ weights + bias < limit) < LEAST_CAUGHT:
        return Guard(notes=[CANNOT_TELL], assumptions=[CANNOT_TELL])

    shift = int(np.clip(np.floor(np.log2(INT16_MAX / np.abs(weights).max())), 0, 30))
    score = Affine(
        name="compression",
        inputs=(stage.name,),
        weights=nearest(np.ldexp(weights, shift))[None],
        bias=nearest([np.ldexp(bias, shift)]),
        shifts=np.array([shift]),
        low=-INT16_MAX,
        high=INT16_MAX,
        note=f"how plainly the crank shows compression: {SOUND_SCORE} is typical, and 0 not at all",
    )
    meaning = Quantity(name="the least share of the usual compression", scale=1 / SOUND_SCORE)
    least = limit_parameter("least_compression", [limit], -INT16_MAX, INT16_MAX, meaning)
    rule = Rule(
        name="no compression before TDC",
        source=score.name,
        index=0,
        limits=least.name,
        limit_index=0,
        upper=False,
        status=Status.UNFAMILIAR_SIGNAL,
    )
    return Guard([score], [least], [rule])


def _a_revolution_off(subject: Subject, timed: Timed) -> np.ndarray:
    """The crank's speeds in training runs, as firmware would get them from a misplaced mark."""
    data = subject.study.data
    other_tdcs = tuple((tdc_deg + 360) % 720 for tdc_deg in timed.tdc_deg)
    misplaced = timed.changed(sampling=None, tdc_deg=other_tdcs)
    trained = [run for run in data.records if data.train[run.rows].any()]
    speeds = []
    for run in trained[:: 1 + len(trained) // MOST_RUNS]:
        assert run.records.stream
        firings = [each for each in misplaced.firings(run.records.stream) if not each.status]
        # The first ones come from teeth that were made up before the recording.
        recorded = firings[-1 - len(run.records.refused) :]
        speeds += [firing.ports[CRANK_SPEED] for firing in recorded]
    return np.array(speeds)


def _wheel_covariance(timed: Timed, mean_energy: float) -> Floats:
    """Of what another wheel's errors add to the energies. The last row and column are their mean's.

    The errors repeat each turn, so they largely cancel in what tells the two turns apart.
    """
    assert timed.crank
    lengthening = np.zeros((timed.crank.segments + 1, timed.wheel.teeth))
    for span in timed.schedule.spans:
        if span.task == Task.CRANK and span.cylinder == 1:
            boundaries = np.zeros((len(span.angles), timed.wheel.teeth))
            for boundary, terms in zip(boundaries, span.angles, strict=True):
                for term in terms:
                    boundary[term.tooth] = term.weight / 2**WEIGHT_BITS
            segments = slice(span.first_segment, span.first_segment + len(boundaries) - 1)
            lengthening[segments] = np.diff(boundaries, axis=0)
    effects = 2 * mean_energy * WHEEL_ERROR_DEG / timed.crank.segment_deg * lengthening
    return effects @ effects.T


def _discriminant(sound: Floats, wrong: Floats, noise: Floats) -> tuple[Floats, float]:
    """Fisher's weights and bias, for energies that also carry noise of this covariance."""
    difference = sound.mean(axis=0) - wrong.mean(axis=0)
    rounding = np.eye(sound.shape[1])
    covariance = (np.cov(sound.T) + np.cov(wrong.T)) / 2 + noise + rounding
    weights = np.linalg.solve(covariance, difference)
    weights *= SOUND_SCORE / (weights @ difference)
    return weights, float(-weights @ wrong.mean(axis=0))
