"""The sections of `crankwise.toml`: their keys, defaults and limits."""

import re
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictInt, model_validator

from crankwise.codegen.stages.base import MAX_SAMPLES

MISFIRE = "misfire"
MAX_SIGNALS = 16
MAX_CYLINDERS = 24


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


def _wheel(text: Any) -> Any:
    found = re.fullmatch(r"(\d+)(?: *[-–−] *(\d+))?", str(text).strip())
    if not found or not 4 <= int(found[1]) <= 7200 or 4 * int(found[2] or 0) > int(found[1]):
        raise ValueError('write a wheel as "60-2", its positions less its missing teeth, and an encoder as "360"')
    return int(found[1]), int(found[2] or 0)


Wheel = Annotated[tuple[int, int], BeforeValidator(_wheel)]


class Engine(Section):
    bore_mm: Positive | None = None
    stroke_mm: Positive | None = None
    rod_mm: Positive | None = None
    compression_ratio: Annotated[float, Field(gt=1)] | None = None
    pin_offset_mm: float = 0.0
    strokes: Literal[2, 4] = 4
    firing_order: Annotated[list[StrictInt], Field(min_length=1, max_length=MAX_CYLINDERS)] = [1]
    firing_intervals_deg: list[Positive] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.rod_mm and self.stroke_mm and self.rod_mm <= self.stroke_mm / 2 + abs(self.pin_offset_mm):
            raise ValueError("rod_mm must be longer than half of stroke_mm, plus any pin_offset_mm")
        order, intervals = self.firing_order, self.firing_intervals_deg
        if sorted(order) != list(range(1, len(order) + 1)):
            raise ValueError(f"firing_order must name each of the cylinders 1 to {len(order)} once")
        if intervals and (len(intervals) != len(order) or abs(sum(intervals) - 180 * self.strokes) > 0.01):
            raise ValueError(f"firing_intervals_deg needs one after each firing, {180 * self.strokes} in all")
        return self


class Data(Section):
    files: Annotated[list[str], _as_list, Field(min_length=1)]
    test_files: Annotated[list[str], _as_list] = []
    simulated: bool = False
    layout: Annotated[Literal["continuous", "rows", "columns"], _lower_case] = "continuous"
    decimal: Literal[".", ","] | None = None
    signal: Annotated[list[Channel], _as_list, Field(max_length=MAX_SIGNALS)] = []
    counts_per_unit: Annotated[list[Positive], _as_list] = []
    counts_at_zero: Annotated[int, Field(ge=0)] = 0
    adc_bits: Annotated[int, Field(ge=8, le=16)] = 12
    pressure: Annotated[list[Channel | Literal[0]], _as_list] = []
    bar_per_unit: float = 1.0
    speed: Channel | None = None
    speed_rpm: Annotated[float, Field(gt=0, le=65535)] | None = None
    samples_per_cycle: Length | None = None
    tdc_deg: float = 360.0
    tdc_offset_deg: Degrees = 0.0
    angle: Channel | None = None
    time: Channel | None = None
    sample_rate_hz: Positive | None = None
    crank: Channel | None = None
    wheel: Wheel | None = None
    crank_edge: Annotated[Literal["rising", "falling"], _lower_case] = "rising"
    index: Channel | None = None
    cam: Channel | None = None
    cam_deg: float | None = None
    window_samples: Length | None = None
    hop_samples: Annotated[int, Field(ge=1)] | None = None
    resample_hz: Positive | None = None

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
        if self.bar_per_unit == 0:
            raise ValueError("bar_per_unit must not be 0")
        return self

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        needs = {"crank": "wheel", "wheel": "crank", "index": "crank", "cam_deg": "cam"}
        for key, other in (needs | dict.fromkeys(("hop_samples", "resample_hz"), "window_samples")).items():
            if getattr(self, key) is not None and getattr(self, other) is None:
                raise ValueError(f"{key} needs the key {other}")
        if self.wheel and bool(self.wheel[1]) == bool(self.index):
            raise ValueError("a wheel needs either missing teeth or an index channel, to mark each revolution")
        if (self.layout == "columns") != bool(self.angle):
            raise ValueError('layout = "columns" and the key angle go together')
        if self.window_samples and (self.crank or self.samples_per_cycle or self.layout != "continuous"):
            raise ValueError("window_samples is for recordings with no crank angle: leave it or the other keys out")
        if self.crank and self.layout != "continuous":
            raise ValueError("a recording with a crank signal has no layout: leave that key out")
        if self.layout == "continuous" and not (self.samples_per_cycle or self.crank or self.window_samples):
            raise ValueError(
                "samples_per_cycle is missing: give the samples in 720 degrees, or else crank and wheel, "
                "window_samples, or a layout"
            )
        return self


class Labels(Section):
    source: Annotated[Literal["ca50", "column", "file", "folder", "table"], _lower_case] = Field(
        default="ca50", alias="from"
    )
    column: Channel | None = None
    pattern: re.Pattern[str] | None = None
    table: str | None = None
    table_tdc_deg: float = 0.0
    classes: list[Annotated[str, Field(min_length=1)]] = []
    ca50_limits_deg: Annotated[list[float], _as_list] = []
    gamma: Annotated[Annotated[float, Field(gt=1.1, lt=1.7)] | Literal["temperature"], _lower_case] = 1.32
    charge_temperature_k: Annotated[float, Field(ge=200, le=1500)] = 400.0
    pegging: Annotated[Literal["polytropic", "fixed", "none"], _lower_case] = "polytropic"
    pegging_deg: Window | None = None
    pegging_bar: Positive = 1.0
    burn_window_deg: Window = (-60.0, 90.0)
    smoothing_deg: Annotated[float, Field(ge=0, le=10)] = 0.6
    misfire_heat: Annotated[float, Field(ge=0)] = 0.2
    loss_angle_deg: Annotated[float, Field(ge=0, le=3)] = 0.7
    check_pressure: bool = True

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        limits = self.ca50_limits_deg
        if self.source in ("column", "table") and getattr(self, self.source) is None:
            raise ValueError(f'from = "{self.source}" needs the key {self.source}')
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


Sets = Annotated[list[Annotated[str, _lower_case]], _as_list, Field(min_length=1)]
Selector = Annotated[
    Literal["none", "anova", "chi2", "kruskal", "mrmr", "relieff", "forest", "permutation", "combined", "pca", "ppfs"],
    _lower_case,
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
    band_spacing: Annotated[Literal["linear", "root", "log"], _lower_case] | None = None
    psd_samples: Annotated[int, Field(ge=16, le=MAX_SAMPLES, multiple_of=2)] | None = None
    spectral_shape: bool = True
    wavelet: Annotated[str, _lower_case] = "db4"
    depth: Annotated[int, Field(ge=1, le=8)] = 4
    rocket: Annotated[Literal["rocket", "minirocket"], _lower_case] = "rocket"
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
            raise ValueError("select works on features, and this set keeps the samples: leave select out")
        if self.select == "pca" and "rocket" in self.set:
            raise ValueError("rocket takes selected features, not principal components: choose another select")
        return self

    @property
    def keeps_samples(self) -> bool:
        return self.set in (["raw"], ["rocket"])


class Model(Section):
    kind: Annotated[str, _lower_case] = "mlp"
    parameters: dict[str, Any] = {}
    estimate: Annotated[Literal["ca50", "class"], _lower_case] | None = None
    per_cylinder: bool = True
    weight_bits: Literal[8, 16] | None = None
    backend: Annotated[Literal["crankwise", "emlearn"], _lower_case] = "crankwise"
    trees: Annotated[Literal["auto", "inline", "table"], _lower_case] = "auto"


class Training(Section):
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    test_share: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    balance: Annotated[Literal["undersample", "weights", "costs", "none"], _lower_case] = "undersample"
    costs: list[list[Annotated[float, Field(ge=0)]]] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(len(row) != len(self.costs) or not sum(row) for row in self.costs) or (
            self.balance == "costs" and not self.costs
        ):
            raise ValueError("costs needs a row for each true class, with the cost of each verdict, not all of them 0")
        return self


class Tuning(Section):
    method: Annotated[Literal["none", "grid", "random", "tpe"], _lower_case] = "none"
    trials: Annotated[int, Field(ge=1, le=100_000)] = 30
    folds: Annotated[int, Field(ge=2, le=100)] = 10
    objective: Annotated[Literal["macro_f1", "accuracy", "cost", "ca50_rms"], _lower_case] = "macro_f1"
    storage: Annotated[str | None, Field(exclude=True, repr=False)] = None
    """It may hold a password, and has no bearing on the model."""


class Rival(Section):
    """One of the models that `compare` trains."""

    name: str = ""
    kind: Annotated[str, _lower_case]
    parameters: dict[str, Any] = {}
    features: Features | None = None


class Compare(Section):
    models: list[
        Annotated[Rival, BeforeValidator(lambda value: {"kind": value} if isinstance(value, str) else value)]
    ] = []
    paper: Annotated[Literal["hcci", "cylinder_cutoff", "engine_audio", "rail_pressure"], _lower_case] = "hcci"
    sets: list[Sets] = []
    selectors: list[Selector] = []
    random_shares: list[Annotated[float, Field(gt=0, le=0.5)]] = [0.2]
    by_folder: bool = False


class Report(Section):
    ablation: bool = True
    baseline: bool = True


class Target(Section):
    cpu: str = "cortex-m4"
    clock_mhz: Positive = 80.0
    max_rpm: Positive | None = None
    flash_wait_states: Annotated[int, Field(ge=0, le=30)] = 0
    block_samples: Annotated[int, Field(ge=1, le=MAX_SAMPLES)] = 256
    max_flash_bytes: Annotated[int, Field(ge=1)] | None = None
    max_instructions: Annotated[int, Field(ge=1)] | None = None
    max_ram_bytes: Annotated[int, Field(ge=1)] | None = None
    max_share_of_cycle: Annotated[float, Field(gt=0, le=1)] = 1.0
    sample_rate_hz: Annotated[float, Field(ge=100, le=2e6)] | None = None
    wheel: Wheel | None = None
    timer_hz: Positive | None = None
    tdc_deg: Annotated[float, Field(ge=0, lt=720)] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        rate = self.sample_rate_hz
        if bool(rate) != bool(self.wheel) or (not rate and (self.timer_hz or self.tdc_deg is not None)):
            raise ValueError("an ECU that samples in time needs both sample_rate_hz and wheel")
        if self.wheel and self.wheel[1] > 7:
            raise ValueError("a wheel may miss at most 7 teeth")
        if rate and self.timer_hz and not (abs((ticks := self.timer_hz / rate) - round(ticks)) < 1e-6 < ticks <= 2**16):
            raise ValueError("the timer triggers the ADC, so timer_hz must be sample_rate_hz times 1 to 65536, whole")
        return self


class Firmware(Section):
    checks: bool = True
    debounce: tuple[Annotated[int, Field(ge=1, lt=2**16)], Annotated[int, Field(ge=1, lt=2**16)]] | None = None
    healthy: Annotated[list[str], _as_list] = []
    can_id: Annotated[int, Field(ge=0, lt=2**29)] = 0x500
