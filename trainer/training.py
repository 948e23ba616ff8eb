"""Chooses and trains a model on integer features, and scores the integer program on what it never saw."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.ir.graph import CYLINDER, FEATURES, STATUS
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Program
from crankwise.trainer.assembly import CENTIDEG, NO_CA50, Member, assemble
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.dataset import load_dataset
from crankwise.trainer.features import front_end, sets_of
from crankwise.trainer.guards import guarded
from crankwise.trainer.labelling.labels import uncertain_cycles
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.fitting import fit, prepare
from crankwise.trainer.learning.kinds import AUTO, KINDS, estimates_ca50, make_estimator
from crankwise.trainer.learning.scores import scores
from crankwise.trainer.learning.tuning import Search, search
from crankwise.trainer.learning.validation import Validator, by_cylinder, merit
from crankwise.trainer.progress import Track, untracked
from crankwise.trainer.study import Study, fingerprint

Fits = Callable[[Program], bool]
"""Whether a program keeps to the target's budgets."""

MOST_BUDGET_CHECKS = 40


@dataclass(frozen=True)
class Trained:
    config: Config
    """With every choice filled in."""
    program: Program
    study: Study
    inputs: dict[str, Ints]
    """The model's, for every cycle."""
    verdicts: Ints
    """The integer program's, for every cycle; -1 for no decision."""
    statuses: Ints
    ca50: Floats
    floating: Ints
    """The floating-point model's verdicts; -1 for a cylinder without a model."""
    search: Search | None = None
    candidates: list[dict[str, Any]] | None = None
    """The kinds that `auto` tried."""

    def agreement(self, rows: np.ndarray | bool = True) -> float | None:
        """With the floating-point model, where there is a verdict."""
        decided = rows & (self.floating >= 0) & (self.verdicts >= 0)
        return float(np.mean((self.floating == self.verdicts)[decided])) if decided.any() else None

    def scores(self, rows: np.ndarray) -> dict[str, Any]:
        data = self.study.data
        errors = self.ca50 - data.labelled.table["ca50"].cast(float).to_numpy()
        costs = self.config.training.costs
        return scores(
            data.truth[rows],
            self.verdicts[rows],
            data.classes,
            data.runs[rows],
            costs,
            errors[rows],
        )


def fit_program(study: Study, config: Config, examples: Examples | None = None) -> Trained:
    """For a config that leaves nothing open."""
    task, computed, examples = (
        study.task(config),
        study.computed(config),
        examples or study.training(config),
    )
    prepared, members, everything = prepare(task, examples), [], computed.all
    floating = np.full(len(everything), -1)
    for cylinder, rows in by_cylinder(task, examples):
        fitted = fit(replace(task, track=study.track), prepared(examples[rows]))
        members.append(Member(cylinder, fitted, examples.features[rows][:, prepared.columns]))
        own = (
            np.full(len(everything), True) if cylinder is None else everything.cylinders == cylinder
        )
        floating[own] = fitted.predict(prepared(everything[own]).features)[0]
    names = {computed.front.features[column].name for column in prepared.columns}
    front = (
        computed.front
        if len(names) == len(computed.front.features)
        else front_end(config, study.data.signal, names)
    )
    program = assemble(config, study.data.classes, front, prepared, members)
    inputs = {
        FEATURES: everything.features[:, prepared.columns],
        CYLINDER: everything.cylinders[:, None],
    }
    program, status = guarded(
        study, config, program, examples.features[:, prepared.columns], inputs[FEATURES]
    )
    result = program.run(inputs, refused=status)
    centideg = result.get("ca50_centideg", np.full(len(everything), NO_CA50))
    ca50, verdicts = (
        np.where(centideg == NO_CA50, np.nan, centideg * CENTIDEG.scale),
        result["class_index"],
    )
    return Trained(config, program, study, inputs, verdicts, result[STATUS], ca50, floating)


def _rivals(config: Config) -> list[Config]:
    if config.model.kind != "auto":
        return [config]
    if config.model.parameters:
        raise SettingError(
            '[model] parameters belong to one kind, so leave them out with kind = "auto".'
        )
    ca50 = estimates_ca50(config.changed(model={"kind": "mlp"}))
    return [
        config.changed(model={"kind": kind}) for kind in AUTO if KINDS[kind].regressor or not ca50
    ]


def _ranked(
    study: Study, rivals: list[Config], examples: Examples
) -> Iterator[tuple[float, Config, Search | None]]:
    """Every setting that was tried, with its merit in cross-validation."""
    first = rivals[0]
    validator = Validator(study.task(first), examples, first.tuning.folds, study.jobs)
    for config in (
        study.track(rivals, "Comparing kinds", len(rivals)) if len(rivals) > 1 else rivals
    ):
        task, found = study.task(config), None
        try:
            if config.tuning.method != "none":
                found = search(
                    task,
                    validator,
                    fingerprint(config, examples),
                    study.track if len(rivals) == 1 else untracked,
                )
            for trial in found.trials if found else []:
                yield (
                    trial["merit"],
                    config.changed(
                        model={"parameters": config.model.parameters | trial["parameters"]}
                    ),
                    found,
                )
            if not (found and found.trials):
                yield merit(task, validator(task)), config, None
        except InputError:
            if len(rivals) == 1:
                raise


def _ever_narrower(study: Study, config: Config, examples: Examples) -> Iterator[Trained]:
    """Wide words buy the last tenths of a percent of agreement, for twice the flash."""
    yield (trained := fit_program(study, config, examples))
    if trained.program.origin["word_bits"] == 32:
        with suppress(InputError):
            yield fit_program(study, config.changed(model={"weight_bits": 16}), examples)


def _shown(study: Study, config: Config) -> Track:
    """A network shows its epochs instead."""
    return (
        untracked if config.model.kind != "auto" and KINDS[config.model.kind].deep else study.track
    )


def train_on(study: Study, config: Config, fits: Fits | None = None) -> Trained:
    """The best features and model by cross-validation that fit the budgets, or if none do the best of all."""
    chosen, plain = study.choose_features(config), study.choose_features(config, untried=True)
    trained = _best_model(study, chosen, fits)
    if fits is None or chosen == plain or fits(trained.program):
        return trained
    smaller = _best_model(study, plain, fits)
    return smaller if fits(smaller.program) else trained


def _best_model(study: Study, config: Config, fits: Fits | None) -> Trained:
    rivals = _rivals(config)
    examples = study.training(rivals[0])
    if len(rivals) == 1 and config.tuning.method == "none":
        (trained,) = (
            fit_program(study, config, examples)
            for _ in _shown(study, config)([config], "Training", 1)
        )
        return trained
    ranked = sorted(_ranked(study, rivals, examples), key=lambda entry: -entry[0])
    best_by_kind = {entry[1].model.kind: entry[0] for entry in reversed(ranked)}
    candidates = [
        {"kind": kind, "merit": value} for kind, value in reversed(best_by_kind.items())
    ] * (len(rivals) > 1)
    # Past the first few, only each kind's best is worth the time that measuring takes.
    ranked = [
        e
        for n, e in enumerate(ranked)
        if n < MOST_BUDGET_CHECKS or e[0] == best_by_kind[e[1].model.kind]
    ]
    best = None
    for _, choice, found in _shown(study, config)(ranked, "Training", len(ranked)):
        for trained in _ever_narrower(study, choice, examples):
            trained = replace(trained, search=found, candidates=candidates)
            if fits is None or fits(trained.program):
                return trained
            best = best or trained
    assert best
    return best


def check_model(config: Config) -> None:
    """So that a mistake in [features] or [model] shows before the recordings are read."""
    sets_of(config)
    for rival in _rivals(config):
        make_estimator(rival)


def open_study(config: Config, track: Track = untracked, jobs: int = 1) -> Study:
    return Study(config, load_dataset(config, track), track, jobs)


def train(
    config: Config, track: Track = untracked, jobs: int = 1, fits: Fits | None = None
) -> Trained:
    check_model(config)
    study = open_study(config, track, jobs)
    data, table = study.data, study.data.labelled.table
    about = {"highest_rpm": table["rpm"].max(), "templates": data.labelled.templates}
    trained = train_on(
        study, config, fits and (lambda program: fits(program.model_copy(update={"origin": about})))
    )
    origin = {
        **about,
        "results": _results(config, trained),
    }
    return replace(trained, program=trained.program.model_copy(update={"origin": origin}))


def _by_cylinder(trained: Trained) -> list[dict[str, Any]]:
    """A sensor may hardly hear one of the cylinders, which the pooled scores hide."""
    test, cylinders = trained.study.data.test, trained.inputs[CYLINDER][:, 0]
    found = {
        int(number): trained.scores(test & (cylinders == number))
        for number in np.unique(cylinders[test])
    }
    keys = ("accuracy", "macro_f1", "ca50_rms_deg")
    return [
        {"cylinder": number, **{key: own[key] for key in keys}} for number, own in found.items()
    ]


def _doubts(trained: Trained) -> list[str]:
    data = trained.study.data
    truth, verdicts = data.truth[data.test], trained.verdicts[data.test]
    guessing = np.bincount(truth).max() / len(truth)
    if guessing == 1 or np.mean(truth == verdicts) > guessing:
        return []
    return [
        f"Always naming the commonest class would score {guessing:.1%}, so this model shows no skill on the test set. "
        "Record more runs of each class, or try other features and models with `crankwise compare`."
    ]


def _results(config: Config, trained: Trained) -> dict[str, Any]:
    data, chosen, program = trained.study.data, trained.config, trained.program
    table, left_open = (
        data.labelled.table,
        chosen.features.model_fields_set - config.features.model_fields_set,
    )
    results: dict[str, Any] = {
        "simulated": config.data.simulated,
        "records": "windows" if data.signal.sample_rate_hz else "cycles",
        "model": {
            "kind": chosen.model.kind,
            "parameters": chosen.model.parameters,
            "backend": config.model.backend,
            "set": config.features.set,
            "chosen_features": chosen.features.model_dump(mode="json", include=left_open),
            "features": [feature.name for feature in program.features],
            "word_bits": program.origin["word_bits"],
            "agreement_with_float": trained.agreement(),
        },
        "train": {"cycles": int(data.train.sum()), "runs": len(set(data.runs[data.train]))},
        "test": {
            "held_out": data.held_out,
            "files": table["file"].filter(data.test).unique(maintain_order=True).to_list(),
            **trained.scores(data.test),
            "float_accuracy": float(np.mean((trained.floating == data.truth)[data.test])),
            "agreement_with_float": trained.agreement(data.test),
            "statuses": {
                own.name: n
                for own in Status
                if own and (n := int((trained.statuses[data.test] == own).sum()))
            },
        },
        "uncertain_labels": uncertain_cycles(config.labels, table),
        "notes": data.notes + _doubts(trained),
    }
    if program.cylinders > 1:
        results["test"]["cylinders"] = _by_cylinder(trained)
    if trained.search:
        own = next(
            t
            for t in trained.search.trials
            if t["parameters"].items() <= chosen.model.parameters.items()
        )
        results["tuning"] = {
            "method": config.tuning.method,
            "objective": config.tuning.objective,
            "trials": len(trained.search.trials),
            **own,
        }
    return results | ({"candidates": trained.candidates} if trained.candidates else {})
