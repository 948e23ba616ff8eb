"""What the firmware takes from the engine, and how that reaches the stages."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from crankwise.codegen.fixed import INT16_MAX, Floats, nearest
from crankwise.codegen.ir.fields import Parameter
from crankwise.codegen.ir.graph import Graph
from crankwise.codegen.ir.names import CYLINDER, RPM, SAMPLES
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.ir.record import Count, Record, Registered
from crankwise.codegen.ir.stage_code import Constants
from crankwise.codegen.ir.status import Status

MAX_RPM = 2**16 - 1

Span = tuple[int, int]
"""Samples of a record: the first, and the one after the last."""


@dataclass(frozen=True)
class Port:
    """A further input of each record, beside its samples and speed. Stages read it by its name.

    In C, `<name>_set_<port>` gives it to the record in progress, clamped to `low` and `high`.
    """

    name: str
    size: int
    low: int
    high: int
    meaning: str
    default: int = 0
    """Each value, in a record that is not given any."""


@dataclass(frozen=True)
class AcquisitionCode:
    """An acquisition's share of the firmware folder. Templates are named by their files."""

    guide: str
    """The template that tells an ECU's engineers what to call."""
    header: str | None = None
    source: str | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    """What those templates fill in."""
    kernels: tuple[str, ...] = ()
    """They are included last, so that they can call the firmware's own functions."""
    state: str = "state"
    """Where the guide's example keeps the program's state."""


class Acquisition(Registered):
    """How records reach the stages. It declares its ports, statuses, proof, C and deadline."""

    kinds = {}  # noqa: RUF012

    @property
    def ports(self) -> tuple[Port, ...]:
        return ()

    @property
    def statuses(self) -> tuple[Status, ...]:
        """Those with which it can refuse a record."""
        return (Status.NOT_BEGUN, Status.MISSING_SAMPLES, Status.EXTRA_SAMPLES)

    @property
    def record_rate_hz(self) -> float | None:
        """The sample rate of records that are windows in time. Others are in crank angle."""
        return None

    def samples_a_centideg(self, signal: "Signal") -> int:
        """In 2**-16, if `feed` is to apply the calibration's angle by shifting the record."""
        return 0

    def deadline_s(
        self, signal: "Signal", rpm: float | None, hop_samples: int | None = None
    ) -> float | None:
        """The time in which one record of each cylinder must be dealt with, if it is known."""
        return signal.cycle_deg / (6 * rpm) if rpm else None

    def prove(self, proof: Proof, signal: "Signal", spans: Sequence[Span]) -> None:
        """Check that it can deliver these spans, and bound its own arithmetic."""

    @abstractmethod
    def emit(self, constants: Constants) -> AcquisitionCode:
        """Add its tables, and name its C."""


AnyAcquisition = Annotated[
    Acquisition, BeforeValidator(Acquisition.from_stored), PlainSerializer(Acquisition.stored)
]


class Signal(Record):
    """The records that the firmware expects: counts = value * counts_per_unit + counts_at_zero."""

    samples: Count
    """Of each channel, in one record."""
    channels: tuple[str, ...]
    """None at all, where the acquisition's ports are the only input."""
    units: tuple[str, ...]
    counts_per_unit: tuple[float, ...]
    counts_at_zero: int
    adc_bits: Annotated[int, Field(ge=8, le=16)]
    cycle_deg: Literal[360, 720] = 720
    firing_deg: tuple[float, ...] = (0.0,)
    """How long after cylinder 1 each cylinder fires, by its number. A record is one firing."""
    summarised: bool = True
    """False where the features are the samples themselves."""
    acquisition: AnyAcquisition = Field(
        default_factory=lambda: Acquisition.from_stored({"kind": "angle"})
    )

    @model_validator(mode="after")
    def _one_of_each(self) -> Self:
        if not len(self.channels) == len(self.units) == len(self.counts_per_unit):
            raise ValueError("the signal needs one unit and one gain a channel")
        return self

    @property
    def sample_rate_hz(self) -> float | None:
        """Where a record is a window in time."""
        return self.acquisition.record_rate_hz

    @property
    def cylinders(self) -> int:
        return len(self.firing_deg)

    @property
    def middle(self) -> int:
        """Mid-scale. An ADC whose zero is above count 0 is unsigned."""
        return 2 ** (self.adc_bits - 1) if self.counts_at_zero > 0 else 0

    @property
    def limits(self) -> tuple[int, int]:
        """The ADC's lowest and highest count."""
        half_range = 2 ** (self.adc_bits - 1)
        return self.middle - half_range, self.middle + half_range - 1

    def counts(self, values: Floats) -> np.ndarray:
        """What the ADC would read for values shaped (record, sample, channel), interleaved."""
        counts = values * np.array(self.counts_per_unit) + self.counts_at_zero
        return nearest(np.clip(counts, *self.limits)).astype(np.int16).reshape(len(values), -1)

    def graph(self, parameters: Iterable[Parameter] = ()) -> Graph:
        """An empty front end, open to every input that the C's types admit."""
        inputs = {RPM: Bounds.each(0, MAX_RPM)}
        if self.channels:
            size = self.samples * len(self.channels)
            inputs[SAMPLES] = Bounds.each(-INT16_MAX - 1, INT16_MAX, size)
        if self.cylinders > 1:
            inputs[CYLINDER] = Bounds.each(1, self.cylinders)
        for port in self.acquisition.ports:
            inputs[port.name] = Bounds.each(port.low, port.high, port.size)
        return Graph(inputs, {parameter.name: parameter.bounds for parameter in parameters})
