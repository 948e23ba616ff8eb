"""The timed front end as an acquisition: its ports, statuses, proof and C."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from crankwise.codegen.acquisition.timed import crank, resampling, tables
from crankwise.codegen.acquisition.timed.buffers import Buffers
from crankwise.codegen.acquisition.timed.engine import Engine
from crankwise.codegen.acquisition.timed.schedule import LONGEST_INTERVAL, TURN_RATIO_BITS, Schedule
from crankwise.codegen.acquisition.timed.settings import (
    CRANK_SPEED,
    IS_MONITORED,
    ROUGHNESS,
    Sampling,
    TimedSettings,
)
from crankwise.codegen.acquisition.timed.spans import Task
from crankwise.codegen.acquisition.timed.stream import Firing, Stream
from crankwise.codegen.fixed import INT32_MAX
from crankwise.codegen.ir.names import CYLINDER, RPM, SAMPLES
from crankwise.codegen.ir.ranges import Proof
from crankwise.codegen.ir.record import MAX_SAMPLES
from crankwise.codegen.ir.signal import Acquisition, AcquisitionCode, Port, Signal, Span
from crankwise.codegen.ir.stage_code import Constants
from crankwise.codegen.ir.status import Status

MAX_TAPS = 1000


class Timed(Acquisition, TimedSettings):
    """The ECU hands over the time of each tooth, and any samples as a timer clocks them."""

    kind: Literal["timed"] = "timed"

    def changed(self, **fields: Any) -> "Timed":
        return Timed(**(dict(self) | fields))

    def over(self, spans: Sequence[Span], landmark_cylinder: int | None = None) -> "Timed":
        """The same, but giving these stretches of each record. With none, it needs no ADC."""
        if not spans:
            return self.changed(sampling=None)
        assert self.sampling
        fields = dict(self.sampling)
        fields.update(spans=tuple(spans), landmark_cylinder=landmark_cylinder)
        return self.changed(sampling=Sampling(**fields))

    @property
    def schedule(self) -> Schedule:
        return _schedule_of(self.model_dump_json(exclude={"kind"}))

    @property
    def buffers(self) -> Buffers:
        return Buffers(self.schedule)

    @property
    def closing_deg(self) -> float:
        """After firing TDC, the end of what a record takes."""
        ends = [self.crank.stop_deg] if self.crank else []
        if self.sampling:
            window_end = self.sampling.spans[-1][1] / self.sampling.samples - 0.5
            ends.append(window_end * 360 * self.revolutions)
        return max(ends)

    @property
    def ports(self) -> tuple[Port, ...]:
        ports = []
        if self.sampling:
            ports.append(Port(ROUGHNESS, 1, 0, INT32_MAX, "the roughness of its samples in time"))
        if self.crank:
            speeds = "the crank's speed in each segment, as rpm in Q4"
            ports.append(Port(CRANK_SPEED, self.crank.segments, 0, crank.MAX_SPEED, speeds))
            ports.append(Port(IS_MONITORED, 1, 0, 1, "a 1 if the misfire monitor is to count it"))
        return tuple(ports)

    @property
    def statuses(self) -> tuple[Status, ...]:
        of_teeth = (Status.SPEED_OUT_OF_RANGE, Status.TOOTH_FAULT, Status.POLLED_LATE)
        return (Status.MISSING_SAMPLES, *of_teeth) if self.sampling else of_teeth

    def firings(self, stream: Stream, angle_centideg: int = 0) -> Iterator[Firing]:
        """A record or a refusal for each verdict that `<name>_engine_poll` gives."""
        return Engine(self.schedule, stream, angle_centideg).firings()

    def inputs_of(
        self, firings: Sequence[Firing], channels: int, background: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """The stages' inputs, with a row for each firing.

        Samples that no firing gives are zeros, or those of the records in `background`.
        """
        inputs: dict[str, np.ndarray] = {
            CYLINDER: np.array([firing.cylinder for firing in firings], np.int64).reshape(-1, 1),
            RPM: np.array([firing.rpm for firing in firings], np.int64).reshape(-1, 1),
        }
        for port in self.ports:
            inputs[port.name] = np.full((len(firings), port.size), port.default, np.int64)
            for row, firing in zip(inputs[port.name], firings, strict=True):
                row[:] = firing.ports.get(port.name, port.default)
        if self.sampling:
            records = np.zeros((len(firings), self.sampling.samples, channels), np.int16)
            if background is not None:
                records[:] = background.reshape(records.shape)
            for record, firing in zip(records, firings, strict=True):
                for start, counts in firing.samples.items():
                    record[start : start + len(counts)] = counts
            inputs[SAMPLES] = records.reshape(len(firings), self.sampling.samples * channels)
        return inputs

    def emit(self, constants: Constants) -> AcquisitionCode:
        return AcquisitionCode(
            guide="guide_timed.md.j2",
            header="engine.h.j2",
            source="engine.c.j2",
            context=tables.context(self.schedule, constants),
            kernels=("engine",),
            state="engine.state",
        )

    def prove(self, proof: Proof, signal: Signal, spans: Sequence[Span]) -> None:
        proof.stage = "timed"
        proof.require(
            (len(self.tdc_deg), 360 * self.revolutions) == (signal.cylinders, signal.cycle_deg),
            "the signal's cylinders and cycle",
        )
        proof.require(self.sampling or self.crank, "samples or crank speed to give")
        proof.require(
            len(set(range(self.wheel.teeth)) - set(self.skipped_teeth)) >= 2, "teeth to use"
        )
        own_spans = list(self.sampling.spans) if self.sampling else []
        proof.require(list(spans) == own_spans, "its own spans")
        proof.require(all(start < stop for start, stop in own_spans), "samples in each span")

        schedule = self.schedule
        proof.require(schedule.keeps_firings_apart, "each firing to end before the next begins")
        gap_pitches = max(max(rule.span_pitches, rule.pitches + 1) for rule in schedule.rules)
        slowest_gap = self.ticks_at_one_rpm(gap_pitches - 1) // self.lowest_rpm
        proof.require(slowest_gap < LONGEST_INTERVAL, "a slower timer")
        if self.sampling:
            proof.require(self.sampling.samples == signal.samples, "the signal's records")
            _prove_sampling(proof, self.sampling, schedule)
        if self.crank:
            _prove_crank(proof, schedule)


@lru_cache(maxsize=16)
def _schedule_of(settings: str) -> Schedule:
    """Training proves many programs that share a front end."""
    return Schedule(TimedSettings.model_validate_json(settings))


def _prove_sampling(proof: Proof, sampling: Sampling, schedule: Schedule) -> None:
    ring_samples = Buffers(schedule).ring_samples
    magnitudes = np.abs(sampling.taps)
    proof.require(
        len(sampling.taps) == resampling.PHASES and sampling.tap_count in range(4, MAX_TAPS, 2),
        "an even filter for each phase",
    )
    proof.require(np.ptp(sampling.spans[-1]) >= sampling.window_parts, "samples in each part")
    proof.require(
        ring_samples < MAX_SAMPLES, f"a window and two blocks in under {MAX_SAMPLES} samples"
    )
    proof.fits("a tap", int(magnitudes.max()), 16)
    largest_sum = int(magnitudes.sum(axis=1).max()) * 2**15 + 2**resampling.TAP_BITS
    proof.fits("a filtered sample", largest_sum, 32)
    proof.fits("a place in the ring", ring_samples << resampling.PLACE_BITS, 32)
    proof.fits("the bends", resampling.ROUGHNESS_ONE * resampling.PROBES * 2**17, 32)
    proof.fits("an age", 4 * ring_samples * sampling.ticks_per_sample, 32)
    for span in schedule.spans:
        if span.task == Task.SAMPLES and sampling.max_angle_centideg:
            angle_share = sampling.max_angle_centideg * schedule.centideg_share(span)
            proof.fits("the angle's shift", span.longest_ticks * angle_share, 64)


def _prove_crank(proof: Proof, schedule: Schedule) -> None:
    settings = schedule.settings
    assert settings.crank
    for span in schedule.spans:
        proof.fits("a span's ticks", span.longest_ticks, 32)
        if span.task == Task.CRANK:
            ratio = schedule.turn_ratio(span)
            weights = max(sum(abs(term.weight) for term in terms) for terms in span.angles)
            turn_ticks = span.longest_ticks * ratio >> TURN_RATIO_BITS
            oldest = weights * (span.longest_ticks + (turn_ticks << 15 >> crank.TURN_BITS) + 1)
            proof.fits("a turn's ticks", turn_ticks, 32)
            proof.fits("a segment's time", 2 * oldest >> crank.SpeedScale.of(settings).shift, 32)
            proof.fits("a weight", weights, 16)  # so their sum with int16 corrections fits 32 bits
    profile = settings.crank.fuel_cut
    if profile:
        shape = (settings.revolutions, settings.wheel.teeth)
        proof.require(
            profile.shares.shape == profile.shares_per_slowness.shape == shape, "each bench tooth"
        )
        proof.fits("a bench tooth", int(np.abs(profile.shares).max()), crank.TURN_BITS + 2)
        proof.fits("its movement", int(np.abs(profile.shares_per_slowness).max()), crank.TURN_BITS)
        proof.fits("a turn in fuel cut", crank.turn_limits(settings)[1], 32)


def timed_of(signal: Signal | None) -> Timed | None:
    """The timed front end, where the ECU hands over tooth times."""
    return signal.acquisition if signal and isinstance(signal.acquisition, Timed) else None
