"""What training found, as it stands in `summary.json`."""

from typing import Any

import numpy as np

from crankwise.trainer.checks import fault_trial
from crankwise.trainer.labelling.classes import uncertain_cycles
from crankwise.trainer.learning.scores import constant_macro_f1
from crankwise.trainer.learning.task import CLASS
from crankwise.trainer.misfire_monitor import false_misfire_notes
from crankwise.trainer.plans import Requirements
from crankwise.trainer.speeds import repeats_trained_speeds, scores_with_speeds_held_out
from crankwise.trainer.trained import Trained, scores_without_checks

# An integer estimate may stray from floating point by this share of its trained range.
MOST_STRAY = 0.02
MOST_STRAYING_SHARE = 0.05  # of the cycles, since one on a tree's threshold may take either side

LEAST_COVERAGE = 0.75  # within two deviations; a few sound runs can fall to 0.85 by chance

NO_SKILL_ADVICE = "Record more runs, or try other features and models with `crankwise compare`."
ONLY_TRAINED_SPEEDS = (
    "The test runs repeat the trained speeds, so the scores say nothing about other speeds. "
    "To test one, name its runs in [data] test_files."
)


def results_of(trained: Trained) -> dict[str, Any]:
    study = trained.study
    data = study.data
    test = _test(trained)
    trial = fault_trial(study, trained.program, trained.tolerated_gain)
    results: dict[str, Any] = {
        "simulated": study.plans.simulated,
        "records": "windows" if data.signal.sample_rate_hz else "cycles",
        "model": _model(trained),
        "train": {
            "cycles": int(data.train.sum()),
            "runs": len(set(data.cycles.runs[data.train])),
            "mean": trained.training_means,
        },
        "test": test,
        "faults_passed": trial.passed,
        "uncertain_labels": uncertain_cycles(study.plans.labelling.labels, data.labelled.table),
        "notes": data.notes
        + trained.notes
        + trial.notes
        + _overconfidence_notes(test)
        + false_misfire_notes(trained.program, test),
        "failures": _strays_from_float(trained)
        + _no_skill(test)
        + _unmet(study.plans.requirements, test)
        + trial.failures,
    }
    if not trained.examples.is_real.all():
        real = trained.examples.real
        results["without_augmentation"] = scores_without_checks(study, trained.task, real)
    if repeats_trained_speeds(study, trained.examples):
        if trained.task.model.is_deep:
            results["notes"].append(ONLY_TRAINED_SPEEDS)  # four more fits would take minutes
        else:
            by_speed = scores_with_speeds_held_out(study, trained.task, trained.examples)
            results["speeds_held_out"] = by_speed
    if trained.search:
        results["tuning"] = _tuning(trained)
    if trained.merits_by_kind:
        merits = trained.merits_by_kind
        results["candidates"] = [{"kind": kind, "merit": merit} for kind, merit in merits.items()]
    return results


def _model(trained: Trained) -> dict[str, Any]:
    task = trained.task
    stated = trained.study.plans.features.settings
    chosen = {key: value for key, value in task.features.settings.items() if value != stated[key]}
    return {
        "kind": task.model.kind,
        "parameters": task.model.parameters,
        "backend": task.model.backend,
        "set": list(task.features.sets),
        "chosen_features": chosen,
        "features": [feature.name for feature in trained.program.features],
        "trained_range": {name: task.trained_range(name) for name in task.model.estimates},
        "word_bits": trained.program.origin["word_bits"],
        "agreement_with_float": trained.agreement(),
    }


def _test(trained: Trained) -> dict[str, Any]:
    data = trained.study.data
    files = data.labelled.table["file"].filter(data.test).unique(maintain_order=True)
    test = {"held_out": data.held_out, "files": files.to_list(), **trained.scores(data.test)}
    if CLASS in trained.answers:
        is_right = trained.float_answers[CLASS] == data.cycles.classes
        test["float_accuracy"] = float(np.mean(is_right[data.test]))
        test["agreement_with_float"] = trained.agreement(data.test)
    return test


def _tuning(trained: Trained) -> dict[str, Any]:
    assert trained.search
    used = trained.task.model.parameters.items()
    trial = next(each for each in trained.search.trials if each.parameters.items() <= used)
    return {
        "method": trained.study.plans.tuning.method,
        "objective": trained.search.objective,
        "trials": len(trained.search.trials),
        "parameters": trial.parameters,
        "scores": trial.scores,
        "merit": trial.merit,
    }


def _strays_from_float(trained: Trained) -> list[str]:
    """The C can equal its reference bit for bit, and both still be unlike the fitted model."""
    failures = []
    for estimate in trained.program.estimates:
        name = estimate.name
        low, high = trained.task.trained_range(name)
        step = estimate.value.meaning.scale
        gaps = np.abs(trained.estimates[name] - trained.float_answers[name])
        is_astray = gaps[np.isfinite(gaps)] > MOST_STRAY * (high - low) + step
        if is_astray.any() and is_astray.mean() > MOST_STRAYING_SHARE:
            failures.append(
                f"the integer estimate of {name} strays from the floating-point model's in "
                f"{is_astray.mean():.0%} of the cycles, by up to {np.nanmax(gaps):.3g}. "
                "Try another [model] kind."
            )
    return failures


def _overconfidence_notes(test: dict[str, Any]) -> list[str]:
    return [
        f"Only {coverage:.0%} of the test's errors in {name} lie within two stated deviations, "
        "where about 95% should. So the deviation and the confidence promise too much on runs "
        "unlike those of training. Record more runs, over the whole range of speed and load."
        for name, coverage in test["coverage"].items()
        if coverage is not None and coverage < LEAST_COVERAGE
    ]


def _no_skill(test: dict[str, Any]) -> list[str]:
    """A model that a constant answer would match is worth nothing, however high its accuracy."""
    failures = []
    tested_classes = [name for name, count in test.get("support", {}).items() if count]
    if len(tested_classes) > 1:
        constant = constant_macro_f1(test["support"])
        if test["macro_f1"] <= constant + 1e-9:
            failures.append(
                f"the model shows no skill: its macro F1 is {test['macro_f1']:.2f}, and always "
                f"naming the commonest class would score {constant:.2f}. {NO_SKILL_ADVICE}"
            )
    for name, error in test["rms"].items():
        error_of_mean = test["rms_of_mean"][name]
        if error_of_mean is None:
            continue  # no test cycle has such a label
        if error is None:
            failures.append(f"no test cycle got an estimate of {name}. {NO_SKILL_ADVICE}")
        elif error >= error_of_mean:
            failures.append(
                f"the model shows no skill: its error in {name} is {error:.3g} RMS, and always "
                f"giving the mean would score {error_of_mean:.3g}. {NO_SKILL_ADVICE}"
            )
    return failures


def _unmet(requirements: Requirements, test: dict[str, Any]) -> list[str]:
    failures = []
    least_scores = {"accuracy": requirements.min_accuracy, "macro_f1": requirements.min_macro_f1}
    for key, least in least_scores.items():
        if least is not None and test.get(key) is None:
            failures.append(f"[target] min_{key} is set, but the model has no classes.")
        elif least is not None and test[key] < least:
            failures.append(f"{key} is {test[key]:.3f}, and [target] min_{key} is {least:g}.")
    for name, most in requirements.max_rms.items():
        error = test["rms"].get(name)
        if error is None:
            failures.append(f"[target] max_rms names {name}, but the test has no estimate of it.")
        elif error > most:
            failures.append(
                f"the error in {name} is {error:.3g} RMS, and [target] max_rms allows {most:g}."
            )
    return failures
