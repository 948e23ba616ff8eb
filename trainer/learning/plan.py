"""`[model]`, resolved: which kind of model, and what it estimates."""

from typing import Any, Literal, Self

from crankwise.codegen.errors import suggestion
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.config.learning import Model
from crankwise.trainer.config.section import Plan
from crankwise.trainer.features import FeaturePlan
from crankwise.trainer.labelling.columns import COLUMNS
from crankwise.trainer.learning.kinds import AUTO, AUTO_KINDS, KINDS, Estimator


class ModelPlan(Plan):
    kind: str
    """A key of `KINDS`, or AUTO."""
    parameters: dict[str, Any]
    estimates: tuple[str, ...]
    """The quantities that the model estimates. With none, it only classifies."""
    needs_classes: bool
    """The user asked for no estimates, and so must have meant to tell classes apart."""
    per_cylinder: bool
    weight_bits: Literal[8, 16] | None
    backend: str
    trees: str

    @property
    def is_deep(self) -> bool:
        return self.kind != AUTO and KINDS[self.kind].is_deep

    @property
    def estimator(self) -> Estimator:
        """The one that `parameters` and tuning are about."""
        kind = KINDS[self.kind]
        return kind.regressor if self.estimates and kind.regressor else kind.classifier

    def candidates(self) -> list[Self]:
        """The plan itself, or with AUTO one for each kind that can do the job."""
        if self.kind != AUTO:
            return [self]
        kinds = [kind for kind in AUTO_KINDS if KINDS[kind].regressor or not self.estimates]
        return [self.changed(kind=kind) for kind in kinds]

    def with_parameters(self, parameters: dict[str, Any]) -> Self:
        return self.changed(parameters=self.parameters | parameters)


def model_plan(config: Config, features: FeaturePlan, model: Model | None = None) -> ModelPlan:
    """Resolve the config's `[model]`, or another such section in its place."""
    model = model or config.model
    leading_set = features.feature_sets[0]
    kind = model.kind or leading_set.default_kind
    if kind != AUTO and kind not in KINDS:
        raise SettingError(f"[model] kind cannot be {kind!r}. {suggestion(kind, [*KINDS, AUTO])}")
    if kind == AUTO and model.parameters:
        raise SettingError(
            '[model] parameters belong to one kind, so leave them out with kind = "auto".'
        )

    can_estimate = kind == AUTO or KINDS[kind].regressor is not None
    if model.estimate is not None:
        estimates = _stated_estimates(model.estimate)
    elif can_estimate:
        estimates = _default_estimates(config, features)
    else:
        estimates = ()
    if estimates and not can_estimate:
        kinds = ", ".join(name for name, each in KINDS.items() if each.regressor)
        raise SettingError(f"[model] estimate needs one of these kinds: {kinds}.")

    return ModelPlan(
        kind=kind,
        parameters=model.parameters,
        estimates=estimates,
        needs_classes=not estimates or (model.estimate is None and estimates == ("ca50",)),
        per_cylinder=model.per_cylinder and len(config.engine.firing_order) > 1,
        weight_bits=model.weight_bits,
        backend=model.backend,
        trees=model.trees,
    )


def _stated_estimates(written: list[str]) -> tuple[str, ...]:
    """Our own columns may be typed in any case. "class" says that nothing is estimated."""
    names = [name.lower() if name.lower() in COLUMNS else name for name in written]
    return tuple(dict.fromkeys(name for name in names if name.lower() != "class"))


def _default_estimates(config: Config, features: FeaturePlan) -> tuple[str, ...]:
    """What the feature sets estimate by default, as far as the labels have it.

    A model that estimates at all also estimates each quantity that has a class limit.
    """
    wanted = [name for each in features.feature_sets for name in each.default_estimates]
    if not wanted:
        return ()
    limited = [grading.quantity for grading in config.labels.gradings]
    if config.labels.source != "ca50":
        wanted = []  # a table has the quantities that its limits name, but need have no others
    return tuple(dict.fromkeys([*wanted, *limited]))
