"""The sections that say what is learnt, and how."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from crankwise.trainer.config.section import AsList, LowerCase, Section, Window


def _each_once(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("give each name once")
    return names


Sets = Annotated[
    list[Annotated[str, LowerCase]], AsList, AfterValidator(_each_once), Field(min_length=1)
]
Share = Annotated[float, Field(gt=0, le=0.5)]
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
    """Further keys belong to the feature sets, which check them when the plan is resolved."""

    model_config = ConfigDict(extra="allow")

    set: Sets | None = None
    window_deg: Window | None = None
    with_speed: bool = False
    select: Selector = "none"
    keep: Annotated[int, Field(ge=1)] | None = None
    augment: bool = True


class Model(Section):
    kind: Annotated[str, LowerCase] | None = None
    parameters: dict[str, Any] = {}
    estimate: Annotated[list[str], AsList, AfterValidator(_each_once)] | None = None
    per_cylinder: bool = True
    weight_bits: Literal[8, 16] | None = None
    backend: Annotated[Literal["crankwise", "emlearn"], LowerCase] = "crankwise"
    trees: Annotated[Literal["auto", "inline", "table"], LowerCase] = "auto"


Balance = Annotated[Literal["undersample", "weights", "costs", "none"], LowerCase]


class Training(Section):
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    test_share: Share = 0.2
    balance: Balance = "undersample"
    costs: list[list[Annotated[float, Field(ge=0)]]] = []

    @model_validator(mode="after")
    def _costs_are_square(self) -> Self:
        has_bad_row = any(len(row) != len(self.costs) or not sum(row) for row in self.costs)
        if has_bad_row or (self.balance == "costs" and not self.costs):
            raise ValueError(
                "costs needs a row for each true class, with the cost of each verdict, "
                "not all of them 0"
            )
        return self


Objective = Annotated[Literal["macro_f1", "accuracy", "cost", "rms", "ca50_rms"], LowerCase]


class Tuning(Section):
    method: Annotated[Literal["none", "grid", "random", "tpe"], LowerCase] = "none"
    trials: Annotated[int, Field(ge=1, le=100_000)] = 30
    folds: Annotated[int, Field(ge=2, le=100)] = 10
    objective: Objective | None = None
    storage: Annotated[str | None, Field(exclude=True, repr=False)] = None
    """It may hold a password, and has no bearing on the model."""


class Candidate(Section):
    """One of the models that `compare` trains."""

    name: str = ""
    kind: Annotated[str, LowerCase]
    parameters: dict[str, Any] = {}
    features: Features | None = None


def _kind_as_candidate(written: Any) -> Any:
    return {"kind": written} if isinstance(written, str) else written


Paper = Annotated[Literal["hcci", "cylinder_cutoff", "engine_audio", "rail_pressure"], LowerCase]


class Compare(Section):
    models: list[Annotated[Candidate, BeforeValidator(_kind_as_candidate)]] = []
    paper: Paper = "hcci"
    sets: list[Sets] = []
    selectors: list[Selector] = []
    random_shares: list[Share] = [0.2]
    by_folder: bool = False


class Report(Section):
    ablation: bool = True
    baseline: bool = True
