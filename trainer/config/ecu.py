"""`[target]` and `[firmware]`: the ECU, and how the firmware behaves in it."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.codegen.stages.base import MAX_SAMPLES
from crankwise.trainer.config.section import AsList, Positive, Section

Share = Annotated[float, Field(gt=0, le=1)]

MAX_TICKS_PER_SAMPLE = 2**16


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
    timer_hz: Annotated[float, Field(ge=100, le=2**32)] | None = None
    tdc_deg: Annotated[float, Field(ge=0, lt=720)] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.sample_rate_hz and self.timer_hz:
            ticks = self.timer_hz / self.sample_rate_hz
            if abs(ticks - round(ticks)) > 1e-6 or not 1 <= round(ticks) <= MAX_TICKS_PER_SAMPLE:
                raise ValueError(
                    "the timer triggers the ADC, so timer_hz must be sample_rate_hz times a whole "
                    f"number from 1 to {MAX_TICKS_PER_SAMPLE}"
                )
        return self


class Firmware(Section):
    checks: bool = True
    debounce: (
        tuple[Annotated[int, Field(ge=1, lt=2**16)], Annotated[int, Field(ge=1, lt=2**16)]] | None
    ) = None
    healthy: Annotated[list[str], AsList] = []
    can_id: Annotated[int, Field(ge=0, lt=2**29)] = 0x500
