"""`crankwise.toml`: its keys, their defaults and the checks between them."""

import tomllib
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    StrictInt,
    ValidationError,
    model_validator,
)

from crankwise.codegen.emit.text import check_name
from crankwise.codegen.errors import InputError, suggestion
from crankwise.codegen.stages.base import MAX_SAMPLES

MISFIRE = "misfire"


def _rising(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    if pair[0] > pair[1]:
        raise ValueError("the first value must not be above the second")
    return pair


_as_list = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
_lower_case = BeforeValidator(
    lambda value: value.strip().lower().replace("-", "_") if isinstance(value, str) else value
)
Positive = Annotated[float, Field(gt=0)]
Channel = Annotated[StrictInt, Field(ge=1)] | str
Bins = Annotated[tuple[Annotated[int, Field(ge=0)], int], AfterValidator(_rising)]
Degrees = Annotated[float, Field(ge=-360, le=360)]
Window = Annotated[tuple[Degrees, Degrees], AfterValidator(_rising)]
Length = Annotated[int, Field(ge=8, le=MAX_SAMPLES)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, populate_by_name=False)


class Engine(Section):
    bore_mm: Positive | None = None
    stroke_mm: Positive | None = None
    rod_mm: Positive | None = None
    compression_ratio: Annotated[float, Field(gt=1)] | None = None

    @model_validator(mode="after")
    def _rod_reaches(self) -> Self:
        if self.rod_mm and self.stroke_mm and self.rod_mm <= self.stroke_mm / 2:
            raise ValueError("rod_mm must be longer than half of stroke_mm")
        return self


class Data(Section):
    files: Annotated[list[str], _as_list, Field(min_length=1)]
    test_files: Annotated[list[str], _as_list] = []
    simulated: bool = False
    layout: Annotated[Literal["continuous", "rows"], _lower_case] = "continuous"
    decimal: Literal[".", ","] | None = None
    signal: Annotated[list[Channel], _as_list] = []
    counts_per_unit: Annotated[list[Positive], _as_list] = []
    counts_at_zero: Annotated[int, Field(ge=0)] = 0
    adc_bits: Annotated[int, Field(ge=8, le=16)] = 12
    pressure: Channel | None = None
    bar_per_unit: float = 1.0
    speed: Channel | None = None
    speed_rpm: Annotated[float, Field(gt=0, le=65535)] | None = None
    samples_per_cycle: Length | None = None
    tdc_deg: float = 360.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.speed is not None and self.speed_rpm is not None:
            raise ValueError("give either speed or speed_rpm, not both")
        if len(self.counts_per_unit) not in (0, 1, len(self.signal)):
            raise ValueError("counts_per_unit needs one value, or one for each signal channel")
        if self.counts_at_zero and self.adc_bits == 16:
            raise ValueError("an unsigned 16-bit ADC does not fit int16_t: subtract 32768 and set counts_at_zero = 0")
        if self.counts_at_zero >= 2**self.adc_bits - 1:
            raise ValueError(f"counts_at_zero must lie within the range of a {self.adc_bits}-bit ADC")
        if self.layout == "continuous" and self.samples_per_cycle is None:
            raise ValueError('samples_per_cycle is missing: give the samples in 720 degrees, or layout = "rows"')
        if self.bar_per_unit == 0:
            raise ValueError("bar_per_unit must not be 0")
        return self


class Labels(Section):
    source: Annotated[Literal["ca50", "column"], _lower_case] = Field(default="ca50", alias="from")
    column: Channel | None = None
    classes: list[Annotated[str, Field(min_length=1)]] = []
    ca50_limits_deg: Annotated[list[float], _as_list] = []
    gamma: Annotated[float, Field(gt=1.1, lt=1.7)] = 1.32
    pegging_deg: Window = (-110.0, -60.0)
    burn_window_deg: Window = (-60.0, 90.0)
    smoothing_deg: Annotated[float, Field(ge=0, le=10)] = 0.6
    misfire_heat: Annotated[float, Field(ge=0)] = 0.2

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        limits = self.ca50_limits_deg
        if self.source == "column" and self.column is None:
            raise ValueError('from = "column" needs the key column')
        if any(earlier >= later for earlier, later in pairwise(limits)):
            raise ValueError("ca50_limits_deg must rise")
        if any(abs(limit) > 180 for limit in limits):
            raise ValueError("ca50_limits_deg counts from firing TDC: where that is called 360, write 372 as 12")
        if limits and len(self.classes) != len(limits) + 1:
            raise ValueError(f"{len(limits)} ca50_limits_deg need {len(limits) + 1} classes, from early to late")
        if len(set(self.classes)) != len(self.classes):
            raise ValueError("classes must all differ")
        if limits and MISFIRE in self.classes:
            raise ValueError(f"{MISFIRE!r} is added by itself where cycles do not burn: leave it out of classes")
        return self


class Features(Section):
    set: Annotated[Literal["spectral"], _lower_case] = "spectral"
    peak_bins: Bins = (1, 512)
    low_bins: Bins = (1, 80)
    window_deg: Window = (-10.0, 50.0)


class Model(Section):
    kind: Annotated[str, _lower_case] = "mlp"
    parameters: dict[str, Any] = {}
    backend: Annotated[Literal["crankwise", "emlearn"], _lower_case] = "crankwise"
    trees: Annotated[Literal["auto", "inline", "table"], _lower_case] = "auto"


class Training(Section):
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    test_share: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    balance: Annotated[Literal["undersample", "weights", "none"], _lower_case] = "undersample"


class Target(Section):
    cpu: str = "cortex-m4"
    clock_mhz: Positive = 80.0
    max_rpm: Positive | None = None
    flash_wait_states: Annotated[int, Field(ge=0, le=30)] = 0
    block_samples: Annotated[int, Field(ge=1, le=MAX_SAMPLES)] = 256
    max_flash_bytes: Annotated[int, Field(ge=1)] | None = None
    max_ram_bytes: Annotated[int, Field(ge=1)] | None = None
    max_share_of_cycle: Annotated[float, Field(gt=0, le=1)] = 1.0


class Config(Section):
    name: Annotated[str, AfterValidator(check_name)] = "engine"
    engine: Engine = Engine()
    data: Data
    labels: Labels = Labels()
    features: Features = Features()
    model: Model = Model()
    training: Training = Training()
    target: Target = Target()

    _path: Path = PrivateAttr(Path("crankwise.toml"))

    @property
    def path(self) -> Path:
        return self._path

    @property
    def build(self) -> Path:
        return self._path.parent / "build"

    def error(self, message: str) -> InputError:
        return InputError(f"{self._path}: {message}")


def load_config(path: Path) -> Config:
    path = path / "crankwise.toml" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path} does not exist. Name a config file, or try `crankwise demo` for an example.")
    try:
        config = Config.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = "Text needs quotes, paths need / in place of \\, and decimals need a point."
        raise InputError(f"{path} is not valid TOML: {error}. {hint}") from None
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(f"{path}: {_explain(problems[0])}") from None
    config._path = path
    return config


def _sections() -> dict[str, type[BaseModel]]:
    kinds = {key: (get_args(field.annotation) or [field.annotation])[0] for key, field in Config.model_fields.items()}
    return {key: kind for key, kind in kinds.items() if isinstance(kind, type) and issubclass(kind, Section)}


def _keys(section: type[BaseModel]) -> list[str]:
    return [field.alias or key for key, field in section.model_fields.items()]


def _explain(problem: Any) -> str:
    sections, place = _sections(), [str(part) for part in problem["loc"]]
    section = place.pop(0) if place and place[0] in sections else ""
    where = " ".join(filter(None, [section and f"[{section}]", *place[:1]]))
    if problem["type"] == "extra_forbidden":
        homes = [f"under [{name}]" for name, other in sections.items() if place[0] in _keys(other)]
        homes += ["above the first section"] * (place[0] == "name")
        advice = f"It belongs {homes[0]}." if homes else suggestion(place[0], _keys(sections.get(section, Config)))
        return f"{where} is an unknown key. {advice}"
    if problem["type"] == "missing" and len(place) <= 1:
        return f"{where} is missing. Add it."
    if problem["type"] == "value_error":
        return f"{where}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}."
    return f"{where} cannot be {problem['input']!r}. {problem['msg'].replace('Input', 'It')}."
