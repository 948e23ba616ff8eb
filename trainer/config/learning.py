"""The sections that say what is learnt, and how."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from crankwise.codegen.stages.base import MAX_SAMPLES
from crankwise.trainer.config.section import AsList, Bins, LowerCase, Section, Window

Sets = Annotated[list[Annotated[str, LowerCase]], AsList, Field(min_length=1)]
Selector = Annotated[
    Literal[
        "none",
        "anova",
        "chi2",
        "kruskal",
        "mrmr",
        "relieff",
        "forest",
        "permutation",
        "combined",
        "pca",
        "ppfs",
    ],
    LowerCase,
]


class Features(Section):
    """What is left out here, where it may be, is chosen by cross-validation."""

    set: Sets = ["spectral"]
    peak_bins: Bins = (1, 512)
    low_bins: Bins = (1, 80)
    window_deg: Window = (-10.0, 50.0)
    segment_deg: Annotated[float, Field(ge=0.2, le=30)] | None = None
    envelopes: bool | None = None
    augment: bool = True
    bands: Annotated[int, Field(ge=1, le=256)] | None = None
    band_bins: Bins | None = None
    band_spacing: Annotated[Literal["linear", "root", "log"], LowerCase] | None = None
    psd_samples: Annotated[int, Field(ge=16, le=MAX_SAMPLES, multiple_of=2)] | None = None
    spectral_shape: bool = True
    wavelet: Annotated[str, LowerCase] = "db4"
    depth: Annotated[int, Field(ge=1, le=8)] = 4
    rocket: Annotated[Literal["rocket", "minirocket"], LowerCase] = "rocket"
    kernels: Annotated[int, Field(ge=1, le=10_000)] = 1000
    average_samples: Annotated[int, Field(ge=1, le=256)] = 1
    standardise: bool = False
    difference: bool = False
    with_speed: bool = False
    select: Selector = "none"
    keep: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.set)) < len(self.set) or ("raw" in self.set and len(self.set) > 1):
            raise ValueError("set must name each set once, and raw stands alone")
        if self.select != "none" and self.set in (["raw"], ["rocket"]):
            raise ValueError(
                "select works on features, and this set keeps the samples: leave select out"
            )
        if self.select == "pca" and "rocket" in self.set:
            raise ValueError(
                "rocket takes selected features, not principal components: choose another select"
            )
        return self

    @property
    def keeps_samples(self) -> bool:
        return self.set in (["raw"], ["rocket"])


class Model(Section):
    kind: Annotated[str, LowerCase] = "mlp"
    parameters: dict[str, Any] = {}
    estimate: Annotated[Literal["ca50", "class"], LowerCase] | None = None
    per_cylinder: bool = True
    weight_bits: Literal[8, 16] | None = None
    backend: Annotated[Literal["crankwise", "emlearn"], LowerCase] = "crankwise"
    trees: Annotated[Literal["auto", "inline", "table"], LowerCase] = "auto"


class Training(Section):
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    test_share: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    balance: Annotated[Literal["undersample", "weights", "costs", "none"], LowerCase] = (
        "undersample"
    )
    costs: list[list[Annotated[float, Field(ge=0)]]] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(len(row) != len(self.costs) or not sum(row) for row in self.costs) or (
            self.balance == "costs" and not self.costs
        ):
            raise ValueError(
                "costs needs a row for each true class, with the cost of each verdict, not all of them 0"
            )
        return self


class Tuning(Section):
    method: Annotated[Literal["none", "grid", "random", "tpe"], LowerCase] = "none"
    trials: Annotated[int, Field(ge=1, le=100_000)] = 30
    folds: Annotated[int, Field(ge=2, le=100)] = 10
    objective: Annotated[Literal["macro_f1", "accuracy", "cost", "ca50_rms"], LowerCase] = (
        "macro_f1"
    )
    storage: Annotated[str | None, Field(exclude=True, repr=False)] = None
    """It may hold a password, and has no bearing on the model."""


class Rival(Section):
    """One of the models that `compare` trains."""

    name: str = ""
    kind: Annotated[str, LowerCase]
    parameters: dict[str, Any] = {}
    features: Features | None = None


class Compare(Section):
    models: list[
        Annotated[
            Rival,
            BeforeValidator(lambda value: {"kind": value} if isinstance(value, str) else value),
        ]
    ] = []
    paper: Annotated[
        Literal["hcci", "cylinder_cutoff", "engine_audio", "rail_pressure"], LowerCase
    ] = "hcci"
    sets: list[Sets] = []
    selectors: list[Selector] = []
    random_shares: list[Annotated[float, Field(gt=0, le=0.5)]] = [0.2]
    by_folder: bool = False


class Report(Section):
    ablation: bool = True
    baseline: bool = True
