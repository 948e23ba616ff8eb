"""Trains the best model that fits the ECU's budgets, and scores it on runs that it never saw."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from crankwise.codegen.errors import InputError
from crankwise.codegen.program import Program
from crankwise.trainer.assumptions import assumptions_of
from crankwise.trainer.calibration import LEVELS, bench_levels
from crankwise.trainer.campaign.feature_cache import FeatureCache
from crankwise.trainer.config import SettingError
from crankwise.trainer.cutting.wheels.bench_wheel import BENCH_WHEEL
from crankwise.trainer.features import FeaturePlan
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.plan import ModelPlan
from crankwise.trainer.learning.task import Task
from crankwise.trainer.plans import Plans
from crankwise.trainer.progress import Track, one_step, untracked
from crankwise.trainer.results import results_of
from crankwise.trainer.search import Contender, choose_features, plain_features, rank_models
from crankwise.trainer.sources import Source
from crankwise.trainer.study import Study
from crankwise.trainer.trained import Trained, fit_program

FitsBudgets = Callable[[Program], bool]

MOST_BUDGET_CHECKS = 40  # past these, only each kind's best is worth the time of measuring


def train(
    plans: Plans,
    sources: list[Source],
    track: Track = untracked,
    jobs: int = 1,
    fits_budgets: FitsBudgets | None = None,
    earlier: FeatureCache | None = None,
) -> Trained:
    """The program's `origin` then has the `results` for `summary.json`."""
    check_parameters(plans.model)
    study = Study.open(plans, sources, track, jobs, earlier)
    trained = train_on(study, study.task(), fits_budgets)
    assumptions = (*assumptions_of(trained), *trained.program.assumptions)
    origin = {
        **trained.program.origin,
        "templates": study.data.labelled.templates,
        LEVELS: bench_levels(study.data),
        "results": results_of(trained),
    }
    if study.data.wheel:
        origin[BENCH_WHEEL] = study.data.wheel.model_dump(mode="json")
    return replace(trained, program=trained.program.changed(assumptions=assumptions, origin=origin))


def check_parameters(model: ModelPlan) -> None:
    """So that a mistake in `[model.parameters]` shows before the recordings are read."""
    if model.parameters:
        model.estimator.make(model.parameters, seed=0)


def train_on(study: Study, task: Task, fits_budgets: FitsBudgets | None = None) -> Trained:
    """The best features and model that fit the budgets, or if none does the best of all."""
    chosen = choose_features(study, task)
    plain = plain_features(study, task.features)
    trained, fits = _best_model(study, chosen, task.model, fits_budgets, chosen != plain)
    if fits or chosen == plain:
        return trained
    smaller, fits = _best_model(study, plain, task.model, fits_budgets, has_fallback=True)
    return smaller if fits else trained


def _best_model(
    study: Study,
    features: FeaturePlan,
    model: ModelPlan,
    fits_budgets: FitsBudgets | None,
    has_fallback: bool,
) -> tuple[Trained, bool]:
    """Also whether it fits the budgets. Where nothing could take its place, it is taken to."""
    tasks = [study.task(features, candidate) for candidate in model.candidates()]
    examples = study.training_examples(tasks[0])
    contenders = [Contender(tasks[0], merit=0.0)]
    if len(tasks) > 1 or study.plans.tuning.method != "none":
        contenders = rank_models(study, tasks, examples)
    if not contenders:
        raise SettingError("no kind of model can be fitted to these cycles. Record more.")

    best_by_kind: dict[str, Contender] = {}
    for contender in contenders:
        best_by_kind.setdefault(contender.task.model.kind, contender)
    merits = {kind: best.merit for kind, best in best_by_kind.items()} if len(tasks) > 1 else {}
    shortlist = contenders[:MOST_BUDGET_CHECKS] + [
        contender
        for contender in contenders[MOST_BUDGET_CHECKS:]
        if contender is best_by_kind[contender.task.model.kind]
    ]

    track = untracked if model.is_deep else study.track  # a network shows its epochs instead
    with one_step(track, "Training"):
        trained, fits = _first_that_fits(study, shortlist, examples, fits_budgets, has_fallback)
    return replace(trained, merits_by_kind=merits), fits


def _first_that_fits(
    study: Study,
    shortlist: list[Contender],
    examples: Examples,
    fits_budgets: FitsBudgets | None,
    has_fallback: bool,
) -> tuple[Trained, bool]:
    """Or else the first of all, and False."""
    best_of_all = None
    for contender in shortlist:
        for trained in _ever_narrower(study, contender.task, examples):
            trained = replace(trained, search=contender.search)
            has_alternative = has_fallback or len(shortlist) > 1 or _has_wide_words(trained)
            if not (has_alternative or best_of_all):
                return trained, True  # measuring would compile it, which takes seconds
            if fits_budgets is None or fits_budgets(trained.program):
                return trained, True
            best_of_all = best_of_all or trained
    assert best_of_all
    return best_of_all, False


def _has_wide_words(trained: Trained) -> bool:
    return trained.program.origin["word_bits"] == 32


def _ever_narrower(study: Study, task: Task, examples: Examples) -> Iterator[Trained]:
    """Wide words buy the last tenths of a percent of agreement, for twice the flash."""
    trained = fit_program(study, task, examples)
    yield trained
    if _has_wide_words(trained):
        with suppress(InputError):  # the narrow model may agree too little
            yield fit_program(study, task.with_model(weight_bits=16), examples)
