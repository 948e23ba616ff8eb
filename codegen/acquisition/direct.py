"""Acquisitions in which the ECU itself cuts the records, and feeds them to the firmware."""

from typing import Literal

from crankwise.codegen.ir.record import Positive
from crankwise.codegen.ir.signal import Acquisition, AcquisitionCode, Signal
from crankwise.codegen.ir.stage_code import Constants


class ByAngle(Acquisition):
    """The crankshaft clocks the ADC. A record is one cycle, with firing TDC in its middle."""

    kind: Literal["angle"] = "angle"

    def samples_a_centideg(self, signal: Signal) -> int:
        return round(2**16 * signal.samples / (100 * signal.cycle_deg))

    def emit(self, constants: Constants) -> AcquisitionCode:
        return AcquisitionCode(guide="guide_angle.md.j2")


class Windows(Acquisition):
    """A record is a window in time, with no relation to the crankshaft."""

    kind: Literal["windows"] = "windows"

    sample_rate_hz: Positive

    @property
    def record_rate_hz(self) -> float:
        return self.sample_rate_hz

    def deadline_s(
        self, signal: Signal, rpm: float | None, hop_samples: int | None = None
    ) -> float:
        return (hop_samples or signal.samples) / self.sample_rate_hz

    def emit(self, constants: Constants) -> AcquisitionCode:
        return AcquisitionCode(guide="guide_windows.md.j2")
