"""Does this look like this engine? A small network learns to tell its records from faulty ones.

It gives two doubts. One is that the signal is foreign: noise, hum, reversed, drowned. The other is
that it has passed another filter. A strong doubt refuses its own cycle, and a faint one counts
once it has lasted.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from crankwise.codegen.fixed import Floats, nearest
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import CYLINDER, FEATURES
from crankwise.codegen.ir.status import Status
from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.fusion import fused_stages
from crankwise.codegen.lowering.model import input_tensor
from crankwise.codegen.lowering.options import Options
from crankwise.codegen.program import Quantity
from crankwise.codegen.stages.averages import RunningMean
from crankwise.codegen.stages.checks import Rule
from crankwise.codegen.stages.verdict import Choose
from crankwise.codegen.trimming import trimmed
from crankwise.trainer.checks.fit_examples import (
    FOREIGN,
    SOUND,
    TRIED_GAINS,
    FitExamples,
    SoundRecords,
    fit_examples,
)
from crankwise.trainer.checks.guard import Guard, Subject, limit_parameter
from crankwise.trainer.learning.fitting import scaler_by_curve

DOUBT = "doubt"  # the stage that holds the record's doubts

BANDS = {"bands": 16, "band_spacing": "root", "psd_samples": 128, "spectral_shape": False}
SHORTEST_FOR_BANDS = 32  # samples
LONGEST_FOR_BANDS = 2048  # since the record is stored for them

HIDDEN_UNITS = (24, 12)
HIDDEN_UNITS_FOR_FEW_FEATURES = (12, 6)
FEW_FEATURES = 10
MOST_FIRST_WEIGHTS = 1200  # with many features the first layer narrows, to spare the flash
FEWEST_UNITS = 6
FURTHEST = 16  # standard deviations of the training features, at which an input saturates
EPOCHS = 35
POLISHING_EPOCHS = 8
LEARNING_RATE = 0.01
BATCH = 256
HELD_OUT_EVERY = 6  # of so many training runs, one shows how unseen runs fare

# A doubt is the log of the odds against a sound signal, plus NO_DOUBT, from 0 up to its ceiling.
NO_DOUBT = 2.0
CEILINGS = np.array([10.0, 5.0])  # foreign, filtered
FULL_SCALE = 2048  # steps up to the ceiling
LEAST_LIMIT_FOR_ONE = NO_DOUBT + 3.0  # odds of 20 to 1
MOST_LIMIT_FOR_ONE = NO_DOUBT + 7.0  # odds of 1000 to 1; no doubt could pass a limit at the ceiling
LEAST_LASTING_LIMIT = NO_DOUBT + 0.3
LASTING_MARGIN = 0.4
SOUND_SHARE = 0.998  # of the unseen sound cycles pass the limit for one
LASTING_WEIGHT = 24  # in 256ths: a lasting doubt shows by 96 % after 32 cycles
RECORDS_FOR_LASTING = 700
LEAST_CAUGHT = 0.3  # of its own faults; a check that catches fewer only promises what it cannot do


@dataclass(frozen=True)
class _Fitted:
    """One cylinder's check."""

    stages: list[Any]
    limit_for_one: float
    lasting_limits: Floats
    caught: float
    """The share of its own foreign examples that it refuses, alone or if they last."""


def signal_fit(subject: Subject) -> Guard:
    if not subject.signal.channels:
        return Guard()
    task = subject.task
    names = tuple(feature.name for feature in subject.program.features)
    key = ("signal fit", task.features.model_dump_json(), task.model.estimates, names)
    if subject.signal.summarised:
        return subject.study.once(key, lambda: _guard(subject))
    return subject.study.once(key, lambda: _guard_on_bands(subject))


def _guard_on_bands(subject: Subject) -> Guard:
    """A model of the samples themselves has no features to go by, so the check has its own."""
    study = subject.study
    start, stop = subject.task.features.span(subject.signal.samples)
    if not SHORTEST_FOR_BANDS <= stop - start <= LONGEST_FOR_BANDS:
        note = (
            "The firmware cannot tell whether a signal looks like this engine: with a set that "
            f"keeps the samples, that needs records of {SHORTEST_FOR_BANDS} to "
            f"{LONGEST_FOR_BANDS} samples."
        )
        return Guard(notes=[note], assumptions=[note])

    plan = subject.task.features.changed(sets=("bands",), settings={}).with_settings(BANDS)
    bands = study.features.computed(plan)
    trained = bands.cycles[study.data.train & (study.data.refused == 0)]
    guard = _guard(replace(subject, front=bands.front, selected=trained))
    if not guard.rules:
        return guard
    zero = subject.signal.counts_at_zero - subject.signal.middle
    stages = trimmed(graph.renamed(bands.front.stages, "fit_"), zero)
    band_features = (stages[-1].name,)
    for stage in guard.stages:
        reads_features = stage.inputs == (FEATURES,)
        stages.append(
            stage.model_copy(update={"inputs": band_features}) if reads_features else stage
        )
    return replace(guard, stages=stages)


def _guard(subject: Subject) -> Guard:
    cylinders = np.unique(subject.selected.cylinders).tolist()
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        fitted = {cylinder: _fit(subject, cylinder) for cylinder in cylinders}
    caught = np.mean([each.caught for each in fitted.values()])
    if caught < LEAST_CAUGHT:
        note = (
            "The firmware cannot tell whether a signal looks like this engine: on these features, "
            f"a check caught only {caught:.0%} of its own faults, so it is left out."
        )
        return Guard(notes=[note], assumptions=[note])

    if subject.signal.cylinders == 1:
        stages = list(fitted[1].stages)
    else:
        by_cylinder = [
            graph.renamed(each.stages, f"c{cylinder}_", only_for=cylinder)
            for cylinder, each in fitted.items()
        ]
        doubts = [its_stages[-1].name for its_stages in by_cylinder]
        stages = [stage for its_stages in by_cylinder for stage in its_stages]
        stages.append(Choose(name=DOUBT, inputs=(CYLINDER, *doubts), cylinders=tuple(cylinders)))

    lasting_limits = np.max([each.lasting_limits for each in fitted.values()], axis=0)
    count = len(lasting_limits)
    lasting = RunningMean(
        name="lasting_doubt",
        inputs=(DOUBT,),
        count=count,
        weight=LASTING_WEIGHT,
        per_cylinder=subject.signal.cylinders > 1,
    )
    most_doubt = limit_parameter(
        "most_doubt",
        [max(each.limit_for_one for each in fitted.values()) / CEILINGS[0] * FULL_SCALE],
        low=0,
        high=FULL_SCALE,
        meaning=Quantity(
            name="the most doubt that one record is this engine's", scale=1 / FULL_SCALE
        ),
    )
    most_lasting = limit_parameter(
        "most_lasting_doubt",
        lasting_limits / CEILINGS[:count] * FULL_SCALE,
        low=0,
        high=FULL_SCALE,
        meaning=Quantity(
            name="the most mean doubt of the signal's origin, and then of its filter",
            scale=1 / FULL_SCALE,
        ),
    )
    status = Status.UNFAMILIAR_SIGNAL
    rules = [
        Rule(
            name="unlike this engine",
            source=DOUBT,
            limits=most_doubt.name,
            upper=True,
            status=status,
        ),
        Rule(
            name="somewhat unlike this engine, for many cycles",
            source=lasting.name,
            limits=most_lasting.name,
            count=count,
            upper=True,
            status=status,
        ),
    ]
    return Guard([*stages, lasting], [most_doubt, most_lasting], rules)


def _fit(subject: Subject, cylinder: int) -> _Fitted:
    trained = subject.selected[subject.selected.cylinders == cylinder]
    records = SoundRecords(subject, cylinder)
    examples = fit_examples(subject, records, trained)
    scaler = scaler_by_curve(trained)
    X = np.clip(scaler.transform(examples.features), -FURTHEST, FURTHEST).astype(np.float32)

    # The network learns without a few runs first, since only unseen runs can set its limit.
    _, run_numbers = np.unique(examples.runs, return_inverse=True)
    is_held_out = run_numbers % HELD_OUT_EVERY == HELD_OUT_EVERY // 2
    network = _network(X.shape[1], subject.task.training.seed)
    network.fit(X[~is_held_out], examples.labels[~is_held_out])
    is_unseen_sound = is_held_out & (examples.labels == SOUND)
    limit_for_one = LEAST_LIMIT_FOR_ONE
    if is_unseen_sound.any():
        unseen_doubts = _doubts(network, X[is_unseen_sound])[:, 0]
        passes_sound = float(np.quantile(unseen_doubts, SOUND_SHARE))
        limit_for_one = min(max(limit_for_one, passes_sound), MOST_LIMIT_FOR_ONE)
    network.set_params(
        warm_start=True, learning_rate_init=LEARNING_RATE / 5, max_iter=POLISHING_EPOCHS
    )
    network.fit(X, examples.labels)

    lasting_limits = _lasting_limits(network, scaler, records)
    foreign_doubts = _doubts(network, X[examples.labels == FOREIGN])[:, 0]
    caught = float(np.mean(foreign_doubts > lasting_limits[0]))
    return _Fitted(_lowered(network, scaler, examples), limit_for_one, lasting_limits, caught)


def _network(features: int, seed: int) -> MLPClassifier:
    first, second = HIDDEN_UNITS if features > FEW_FEATURES else HIDDEN_UNITS_FOR_FEW_FEATURES
    first = max(min(first, MOST_FIRST_WEIGHTS // features), FEWEST_UNITS)
    return MLPClassifier(
        (first, second),
        alpha=0.01,
        learning_rate_init=LEARNING_RATE,
        batch_size=BATCH,
        max_iter=EPOCHS,
        n_iter_no_change=EPOCHS,
        random_state=seed,
    )


def _last_layer(network: MLPClassifier) -> tuple[Floats, Floats]:
    """Weights shaped (doubt, unit) and biases that give the doubts, before they are clipped."""
    weights = network.coefs_[-1].T.astype(np.float64)
    biases = network.intercepts_[-1].astype(np.float64)
    if len(biases) == 1:  # with two classes, the one output already is their log odds
        return weights, biases + NO_DOUBT
    return weights[1:] - weights[SOUND], biases[1:] - biases[SOUND] + NO_DOUBT


def _doubts(network: MLPClassifier, X: Floats) -> Floats:
    for weights, biases in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
        X = np.maximum(X @ weights + biases, 0)
    weights, biases = _last_layer(network)
    return np.clip(X @ weights.T + biases, 0, CEILINGS[: len(biases)])


def _lasting_limits(
    network: MLPClassifier, scaler: StandardScaler, records: SoundRecords
) -> Floats:
    """Above the mean doubts of nearly all training runs, at any gain that is to be tolerated."""
    runs = records.runs[records.some_real(RECORDS_FOR_LASTING)]
    run_means = []
    for gain in TRIED_GAINS:
        features = records.at_gain(gain, RECORDS_FOR_LASTING)
        doubts = _doubts(network, np.clip(scaler.transform(features), -FURTHEST, FURTHEST))
        run_means += [doubts[runs == run].mean(axis=0) for run in np.unique(runs)]
    # Not the very worst run, which may be a faulty one.
    return np.maximum(np.quantile(run_means, 0.97, axis=0) + LASTING_MARGIN, LEAST_LASTING_LIMIT)


def _lowered(network: MLPClassifier, scaler: StandardScaler, examples: FitExamples) -> list[Any]:
    reach = FURTHEST * scaler.scale_
    typical = nearest(np.clip(examples.features[::5], scaler.mean_ - reach, scaler.mean_ + reach))
    builder = Builder(typical.shape[1], 16, Options(), narrow_sums=True)
    x = input_tensor(typical).scaled(1 / scaler.scale_, -scaler.mean_ / scaler.scale_)
    x = builder.shift_to_15_bits(x, 0.0, FURTHEST, "fit_inputs")
    for layer in range(len(network.coefs_) - 1):
        influence = np.linalg.norm(network.coefs_[layer + 1], axis=1)
        x = builder.rectified(
            x, network.coefs_[layer].T.astype(np.float64), network.intercepts_[layer], influence
        )
    weights, biases = _last_layer(network)
    steps = CEILINGS[: len(biases)] / FULL_SCALE
    builder.affine(x, weights, biases, steps, (0, FULL_SCALE), stem=DOUBT)

    *hidden, doubts = graph.renamed(fused_stages(builder.graph, results=[DOUBT]), "signal_")
    note = f"The doubts that this is the engine's signal, from 0 to {FULL_SCALE}."
    return [*hidden, doubts.model_copy(update={"name": DOUBT, "note": note})]
