"""`[target]` and `[firmware]`: the ECU, and how the firmware behaves in it."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.codegen.stages.base import MAX_SAMPLES
from crankwise.trainer.config.section import AsList, Positive, Section

Share = Annotated[float, Field(gt=0, le=1)]


class Target(Section):
    cpu: str = "cortex-m4"
    clock_mhz: Annotated[float, Field(gt=0, le=10_000)] = 80.0  # more was meant as hertz
    max_rpm: Positive | None = None
    flash_wait_states: Annotated[int, Field(ge=0, le=30)] = 0
    multiply_cycles: Annotated[int, Field(ge=1, le=64)] | None = None
    block_samples: Annotated[int, Field(ge=1, le=MAX_SAMPLES)] = 256
    max_flash_bytes: Annotated[int, Field(ge=1)] | None = None
    max_instructions: Annotated[int, Field(ge=1)] | None = None
    max_ram_bytes: Annotated[int, Field(ge=1)] | None = None
    max_share_of_cycle: Annotated[float, Field(gt=0, le=1)] = 1.0
    min_accuracy: Share | None = None
    min_macro_f1: Share | None = None
    max_rms: dict[str, Positive] = {}
    sample_rate_hz: Annotated[float, Field(ge=100, le=2e6)] | None = None
    wheel: Wheel | None = None
    timer_hz: Positive | None = None
    tdc_deg: Annotated[float, Field(ge=0, lt=720)] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        rate = self.sample_rate_hz
        if bool(rate) != bool(self.wheel) or (
            not rate and (self.timer_hz or self.tdc_deg is not None)
        ):
            raise ValueError("an ECU that samples in time needs both sample_rate_hz and wheel")
        if (
            rate
            and self.timer_hz
            and not (abs((ticks := self.timer_hz / rate) - round(ticks)) < 1e-6 < ticks <= 2**16)
        ):
            raise ValueError(
                "the timer triggers the ADC, so timer_hz must be sample_rate_hz times 1 to 65536, whole"
            )
        return self


class Firmware(Section):
    checks: bool = True
    debounce: (
        tuple[Annotated[int, Field(ge=1, lt=2**16)], Annotated[int, Field(ge=1, lt=2**16)]] | None
    ) = None
    healthy: Annotated[list[str], AsList] = []
    can_id: Annotated[int, Field(ge=0, lt=2**29)] = 0x500
