"""`[data]`: the recordings, their channels and their layout."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.trainer.config.reading import Encoding, ReadOptions, TimeUnit
from crankwise.trainer.config.section import (
    AsList,
    Channel,
    Degrees,
    Length,
    LowerCase,
    Positive,
    Section,
)

MAX_SIGNALS = 16
# No engine runs slower, and no signal is sampled slower. "1.500" for 1500 falls below them.
MIN_RPM = 20
MIN_RATE_HZ = 100
NEEDS = {
    "crank": "wheel",
    "wheel": "crank",
    "index": "crank",
    "cam_deg": "cam",
    "hop_samples": "window_samples",
    "resample_hz": "window_samples",
}

AnyAngle = Annotated[float, Field(ge=-1e6, le=1e6)]
"""Degrees, which may span many cycles but not so many that rounding moves them."""


class Layout(Section):
    """The keys that say what a recording holds, and how to cut it into records."""

    layout: Annotated[Literal["continuous", "rows", "columns"], LowerCase] = "continuous"
    decimal: Literal[".", ","] | None = None
    encoding: Encoding = "utf-8"
    time_unit: TimeUnit | None = None
    signal: Annotated[list[Channel], AsList, Field(max_length=MAX_SIGNALS)] = []
    pressure: Annotated[list[Channel | Literal[0]], AsList] = []
    bar_per_unit: float = 1.0
    speed: Channel | None = None
    speed_rpm: Annotated[float, Field(ge=MIN_RPM, le=65535)] | None = None
    samples_per_cycle: Length | None = None
    tdc_deg: AnyAngle = 360.0
    tdc_offset_deg: Degrees = 0.0
    angle: Channel | None = None
    time: Channel | None = None
    sample_rate_hz: Annotated[float, Field(ge=MIN_RATE_HZ)] | None = None
    crank: Channel | None = None
    wheel: Wheel | None = None
    crank_edge: Annotated[Literal["rising", "falling"], LowerCase] = "rising"
    index: Channel | None = None
    cam: Channel | None = None
    cam_deg: AnyAngle | None = None
    window_samples: Length | None = None
    hop_samples: Annotated[int, Field(ge=1)] | None = None
    resample_hz: Annotated[float, Field(ge=MIN_RATE_HZ)] | None = None

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(decimal=self.decimal, encoding=self.encoding, time_unit=self.time_unit)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.speed is not None and self.speed_rpm is not None:
            raise ValueError("give either speed or speed_rpm, not both")
        if self.bar_per_unit == 0:
            raise ValueError("bar_per_unit must not be 0")
        return self

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        for key, other in NEEDS.items():
            if getattr(self, key) is not None and getattr(self, other) is None:
                raise ValueError(f"{key} needs the key {other}")
        is_continuous = self.layout == "continuous"
        if (self.layout == "columns") != bool(self.angle):
            raise ValueError('layout = "columns" and the key angle go together')
        if self.window_samples and (self.crank or self.samples_per_cycle or not is_continuous):
            raise ValueError(
                "window_samples is for recordings with no crank angle: "
                "leave it or the other keys out"
            )
        if self.crank and not is_continuous:
            raise ValueError("a recording with a crank signal has no layout: leave that key out")
        if is_continuous and not (self.samples_per_cycle or self.crank or self.window_samples):
            raise ValueError(
                "samples_per_cycle is missing: give the samples in 720 degrees, "
                "or else crank and wheel, window_samples, or a layout"
            )
        return self

    @model_validator(mode="after")
    def _marks_each_turn(self) -> Self:
        if self.wheel and self.wheel.needs_index and not (self.index or self.cam):
            raise ValueError(
                f"the teeth of the wheel {self.wheel} do not show where a turn starts: "
                "name its index channel, or a cam with one pulse a cycle, as index"
            )
        if self.wheel and not self.wheel.needs_index and self.index:
            raise ValueError(
                f"the gaps of the wheel {self.wheel} show where a turn starts: "
                "leave index out, or name that channel as cam"
            )
        return self


class Data(Layout):
    """Adds which files there are, and how the ECU's ADC counts the signal."""

    files: Annotated[list[str], AsList, Field(min_length=1)]
    test_files: Annotated[list[str], AsList] = []
    simulated: bool = False
    counts_per_unit: Annotated[list[Positive], AsList] = []
    counts_at_zero: Annotated[int, Field(ge=0)] = 0
    adc_bits: Annotated[int, Field(ge=8, le=16)] = 12

    @model_validator(mode="after")
    def _fits_the_adc(self) -> Self:
        if len(self.counts_per_unit) not in (0, 1, len(self.signal)):
            raise ValueError("counts_per_unit needs one value, or one for each signal channel")
        if self.counts_at_zero and self.adc_bits == 16:
            raise ValueError(
                "an unsigned 16-bit ADC does not fit int16_t: "
                "subtract 32768 and set counts_at_zero = 0"
            )
        if self.counts_at_zero >= 2**self.adc_bits - 1:
            raise ValueError(
                f"counts_at_zero must lie within the range of a {self.adc_bits}-bit ADC"
            )
        return self
