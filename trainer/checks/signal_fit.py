"""Does this look like this engine? A small network learns to tell its records from faulty ones.

It gives up to five doubts: that the signal is foreign, such as noise or hum; that it is deformed,
as by reversed wires; that it has passed another filter; that it is too quiet; and that it is too
loud. A strong doubt refuses its own cycle, and a faint one counts once it has lasted.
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
from crankwise.codegen.ir.graph import FEATURES
from crankwise.codegen.ir.status import Status
from crankwise.codegen.lowering.builder import HEADROOM, Builder, centre_and_reach
from crankwise.codegen.lowering.fusion import fused_stages
from crankwise.codegen.lowering.model import input_tensor
from crankwise.codegen.lowering.options import Options
from crankwise.codegen.program import Parameter, Quantity
from crankwise.codegen.stages.checks import Rule
from crankwise.codegen.stages.estimate import NAT
from crankwise.codegen.trimming import trimmed
from crankwise.trainer.checks.fit_examples import (
    FOREIGN,
    ONLY_IF_LASTING,
    SOUND,
    ChangedRecords,
    FitExamples,
    changed_records,
    fit_examples,
)
from crankwise.trainer.checks.guard import Guard, Subject, limit_parameter
from crankwise.trainer.checks.lasting import Lasting, odds_of_own_cylinder
from crankwise.trainer.learning.examples import Examples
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
EPOCHS = 45
POLISHING_EPOCHS = 15
LEARNING_RATE = 0.01
BATCH = 400
HELD_OUT_EVERY = 6  # of so many training runs, one shows how unseen runs fare

# A doubt is the log of how much likelier a record is with a fault than from a sound engine.
MOST_DOUBT = 16.0  # either way; a power of two, to which one instruction saturates
LEAST_LIMIT_FOR_ONE = 4.5  # 90 times as likely
MOST_LIMIT_FOR_ONE = 9.0  # 8,000 times
SOUND_SHARE = 0.999  # of the unseen sound cycles pass each limit for one

# Doubts add up to evidence, from cycle to cycle.
LASTING = Lasting(
    name="lasting_doubt",
    meaning="the most of each doubt, summed over recent records",
    most_rise=1.5,  # so that a few odd cycles refuse no others
    most_fall=1.0,
    limit=8.0,
    ceiling=12.0,
)
# Only the doubt above its allowance counts. That rises until evidence falls in the training runs.
LEAST_ALLOWANCE = -0.2
LEAST_FOREIGN_ALLOWANCE = 1.0  # a loud valve is somewhat like interference, which is never faint
LEAST_MEAN_FALL = 0.3  # a cycle
ALLOWED_RUNS_SHARE = 0.97  # not the very worst run, which may be a faulty one
LEAST_CAUGHT = 0.3  # of its own faults; a check that catches fewer only promises what it cannot do


@dataclass(frozen=True)
class _Fitted:
    """One cylinder's check."""

    stages: list[Any]
    limits_for_one: Floats
    allowances: Floats
    caught: float
    """The share of its own foreign examples that it refuses, alone or if they last."""


def signal_fit(subject: Subject) -> Guard:
    if not subject.signal.channels:
        return Guard()
    task = subject.task
    names = tuple(feature.name for feature in subject.program.features)
    plan = task.features.before_selection().model_dump_json()
    key = ("signal fit", plan, task.model.estimates, names, subject.tolerated_gain)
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
        stages = []
        doubts = {}
        for cylinder, each in fitted.items():
            stages += graph.renamed(each.stages, f"c{cylinder}_", only_for=cylinder)
            doubts[cylinder] = stages[-1].name
        stages.append(odds_of_own_cylinder(DOUBT, doubts))

    allowances = np.max([each.allowances for each in fitted.values()], axis=0)
    evidence, most_lasting = LASTING.evidence(DOUBT, allowances, subject.signal)
    most_doubt = limit_parameter(
        "most_doubt",
        np.max([each.limits_for_one for each in fitted.values()], axis=0) * NAT,
        low=0,
        high=round(MOST_DOUBT * NAT),
        meaning=Quantity(name="the most doubt that one record is this engine's", scale=1 / NAT),
    )
    rules = [
        _rule("unlike this engine", DOUBT, most_doubt),
        _rule("somewhat unlike this engine, for many cycles", evidence.name, most_lasting),
    ]
    return Guard([*stages, evidence], [most_doubt, most_lasting], rules)


def _rule(name: str, source: str, limits: Parameter) -> Rule:
    return Rule(
        name=name,
        source=source,
        limits=limits.name,
        count=len(limits.values),
        upper=True,
        status=Status.UNFAMILIAR_SIGNAL,
    )


def _fit(subject: Subject, cylinder: int) -> _Fitted:
    trained = subject.selected[subject.selected.cylinders == cylinder]
    changed = changed_records(subject, cylinder)
    examples = fit_examples(subject, changed, trained)
    scaler = scaler_by_curve(trained)
    X = np.clip(scaler.transform(examples.features), -FURTHEST, FURTHEST).astype(np.float32)

    # The network learns without a few runs first, since only unseen runs can set its limit.
    _, run_numbers = np.unique(examples.runs, return_inverse=True)
    is_held_out = run_numbers % HELD_OUT_EVERY == HELD_OUT_EVERY // 2
    network = _network(X.shape[1], subject.task.training.seed)
    network.fit(X[~is_held_out], examples.labels[~is_held_out])
    counts = np.bincount(examples.labels)[network.classes_]
    priors = np.log(counts[1:] / counts[SOUND])

    limits_for_one = np.full(len(priors), LEAST_LIMIT_FOR_ONE)
    is_unseen_sound = is_held_out & (examples.labels == SOUND)
    if is_unseen_sound.any():
        unseen_doubts = _Doubter(network, priors).doubts(X[is_unseen_sound])
        passes_sound = np.quantile(unseen_doubts, SOUND_SHARE, axis=0)
        limits_for_one = np.clip(passes_sound, LEAST_LIMIT_FOR_ONE, MOST_LIMIT_FOR_ONE)
    limits_for_one[np.isin(network.classes_[1:], ONLY_IF_LASTING)] = MOST_DOUBT

    network.set_params(
        warm_start=True, learning_rate_init=LEARNING_RATE / 5, max_iter=POLISHING_EPOCHS
    )
    network.fit(X, examples.labels)
    doubter = _Doubter(network, priors)
    least = np.where(network.classes_[1:] == FOREIGN, LEAST_FOREIGN_ALLOWANCE, LEAST_ALLOWANCE)
    allowances = np.maximum(_allowances(doubter, scaler, changed), least)
    foreign_doubts = doubter.doubts(X[examples.labels == FOREIGN])
    caught = float(np.mean((foreign_doubts > allowances + LASTING.most_rise).any(axis=1)))
    stages = _lowered(doubter, scaler, examples, trained)
    return _Fitted(stages, limits_for_one, allowances, caught)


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


@dataclass(frozen=True)
class _Doubter:
    network: MLPClassifier
    priors: Floats
    """The log odds of each fault among the examples, which say nothing about an engine."""

    def last_layer(self) -> tuple[Floats, Floats]:
        """Weights shaped (doubt, unit) and biases that give the doubts, before they are clipped."""
        weights = self.network.coefs_[-1].T.astype(np.float64)
        biases = self.network.intercepts_[-1].astype(np.float64)
        if len(biases) == 1:  # with two classes, the one output already is their log odds
            return weights, biases - self.priors
        return weights[1:] - weights[SOUND], biases[1:] - biases[SOUND] - self.priors

    def doubts(self, X: Floats) -> Floats:
        network = self.network
        for weights, biases in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
            X = np.maximum(X @ weights + biases, 0)
        weights, biases = self.last_layer()
        return np.clip(X @ weights.T + biases, -MOST_DOUBT, MOST_DOUBT)


def _allowances(doubter: _Doubter, scaler: StandardScaler, changed: ChangedRecords) -> Floats:
    """Under which evidence falls in nearly all training runs, at any gain that is tolerated."""
    tried = np.arange(LEAST_ALLOWANCE, MOST_DOUBT, 0.1)
    enough = []
    for at_gain in changed.by_gain:
        doubts = doubter.doubts(np.clip(scaler.transform(at_gain.features), -FURTHEST, FURTHEST))
        changes = np.clip(doubts[:, :, None] - tried, -LASTING.most_fall, LASTING.most_rise)
        for run in np.unique(at_gain.runs):
            is_falling = changes[at_gain.runs == run].mean(axis=0) < -LEAST_MEAN_FALL
            is_falling[:, -1] = True  # where none is enough, the highest must do
            enough.append(tried[is_falling.argmax(axis=1)])
    return np.quantile(enough, ALLOWED_RUNS_SHARE, axis=0)


def _suits_models_scaling(scaler: StandardScaler, examples: FitExamples, trained: Examples) -> bool:
    """Whether the check can read the features as the model's networks have scaled them.

    It can where no example saturates there, or lies far past where the check's own inputs would.
    """
    centre, reach = centre_and_reach(trained.features)
    is_in_models_reach = np.abs(examples.features - centre) <= HEADROOM[16] * reach
    is_in_own_reach = np.abs(scaler.transform(examples.features)) <= 2 * FURTHEST
    return bool((is_in_models_reach & is_in_own_reach).all())


def _lowered(
    doubter: _Doubter, scaler: StandardScaler, examples: FitExamples, trained: Examples
) -> list[Any]:
    network = doubter.network
    reach = FURTHEST * scaler.scale_
    typical = nearest(np.clip(examples.features[::5], scaler.mean_ - reach, scaler.mean_ + reach))
    builder = Builder(typical.shape[1], 16, Options(), narrow_sums=True)
    if _suits_models_scaling(scaler, examples, trained):
        x = builder.features_in_15_bits(input_tensor(trained.features))
        x = replace(x, typical=typical.astype(np.float64))
    else:
        x = builder.shift_to_15_bits(input_tensor(typical), scaler.mean_, reach, "fit_inputs")
    x = x.scaled(1 / scaler.scale_, -scaler.mean_ / scaler.scale_)
    for layer in range(len(network.coefs_) - 1):
        influence = np.linalg.norm(network.coefs_[layer + 1], axis=1)
        x = builder.rectified(
            x, network.coefs_[layer].T.astype(np.float64), network.intercepts_[layer], influence
        )
    weights, biases = doubter.last_layer()
    most = round(MOST_DOUBT * NAT)
    builder.affine(x, weights, biases, np.full(len(biases), 1 / NAT), (-most, most - 1), stem=DOUBT)

    *hidden, doubts = graph.renamed(fused_stages(builder.graph, results=[DOUBT]), "signal_")
    note = f"The doubts that this is the engine's signal, as log likelihood ratios times {NAT}."
    return [*hidden, doubts.model_copy(update={"name": DOUBT, "note": note})]
