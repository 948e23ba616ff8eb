"""The config, resolved once into a small frozen plan for each layer."""

import re

from crankwise.trainer.acquisition import AcquisitionPlan, acquisition_plan
from crankwise.trainer.config import Config
from crankwise.trainer.config.learning import Features, Model, Report, Training, Tuning
from crankwise.trainer.config.section import Plan
from crankwise.trainer.features import FeaturePlan, feature_plan
from crankwise.trainer.labelling.plan import LabelPlan, label_plan
from crankwise.trainer.learning.plan import ModelPlan, model_plan


class Budget(Plan):
    """What the ECU has room for. It steers the choice of a model, but never makes one stale."""

    clock_mhz: float
    max_rpm: float | None
    hop_samples: int | None
    max_share_of_cycle: float
    max_instructions: int | None
    max_flash_bytes: int | None


class Requirements(Plan):
    """The scores that a build must reach on its test runs."""

    min_accuracy: float | None
    min_macro_f1: float | None
    max_rms: dict[str, float]


class Plans(Plan):
    name: str
    labelling: LabelPlan
    acquisition: AcquisitionPlan
    features: FeaturePlan
    model: ModelPlan
    training: Training
    tuning: Tuning
    checks: bool
    simulated: bool

    counts_at_zero: int
    budget: Budget
    requirements: Requirements
    report: Report

    def shifts_burns(self, features: FeaturePlan) -> bool:
        """Whether an estimate of CA50 from these features gets synthetic cycles."""
        return bool(features.augment and features.needs_signal and self.labelling.pressure)


NEEDS_NO_TRAINING = {"counts_at_zero", "budget", "requirements", "report"}
"""The plans whose change leaves a trained model current."""


def resolve(config: Config, storage: str | None = None) -> Plans:
    """`storage` takes the place of `[tuning] storage`."""
    target = config.target
    features = feature_plan(config)
    storage = _beside_config(config, storage or config.tuning.storage)
    return Plans(
        name=config.name,
        labelling=label_plan(config),
        acquisition=acquisition_plan(config),
        features=features,
        model=model_plan(config, features),
        training=config.training,
        tuning=config.tuning.model_copy(update={"storage": storage}),
        checks=config.firmware.checks,
        simulated=config.data.simulated,
        counts_at_zero=config.data.counts_at_zero,
        budget=Budget(
            clock_mhz=target.clock_mhz,
            max_rpm=target.max_rpm,
            hop_samples=config.data.hop_samples,
            max_share_of_cycle=target.max_share_of_cycle,
            max_instructions=target.max_instructions,
            max_flash_bytes=target.max_flash_bytes,
        ),
        requirements=Requirements(
            min_accuracy=target.min_accuracy,
            min_macro_f1=target.min_macro_f1,
            max_rms=target.max_rms,
        ),
        report=config.report,
    )


def _beside_config(config: Config, storage: str | None) -> str | None:
    """The path of an SQLite file counts from the config's folder, like every other path."""
    sqlite = re.fullmatch(r"sqlite:///(.+)", storage or "")
    return f"sqlite:///{config.path.parent / sqlite[1]}" if sqlite else storage


def with_model(config: Config, features: Features, model: Model) -> Plans:
    """The config's plans, with other `[features]` and another `[model]`."""
    its_features = feature_plan(config, features)
    its_model = model_plan(config, its_features, model)
    return resolve(config).model_copy(update={"features": its_features, "model": its_model})


def baseline_plans(config: Config) -> Plans | None:
    """The HCCI paper's six features and network, where the report is to score them too."""
    paper = Features(set=["spectral"])
    has_ca50_classes = config.by_ca50 and bool(config.labels.ca50_limits_deg)
    features = feature_plan(config)
    is_the_paper = list(features.sets) == paper.set
    needs_signal = features.needs_signal
    if not config.report.baseline or not has_ca50_classes or is_the_paper or not needs_signal:
        return None
    return with_model(config, paper, Model())
