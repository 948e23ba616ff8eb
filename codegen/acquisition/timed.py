"""The timed front end: from samples clocked in time, and the times of a wheel's teeth, to records in crank angle."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Ints, nearest, round_shift
from crankwise.codegen.ir.ranges import Proof
from crankwise.codegen.ir.signal import Acquisition, AcquisitionCode, Port, Signal, Span
from crankwise.codegen.ir.stage_code import Constants
from crankwise.codegen.ir.status import Status
from crankwise.codegen.stages.base import MAX_SAMPLES, Count, Matrix, Position

ROUGHNESS = "roughness"
PHASES, TAP_BITS, PLACE_BITS = 128, 14, 15
PIECE = 64  # samples that are resampled at a time
PROBES = 40  # of roughness
LONGEST_INTERVAL, MOST_SOUND = 2**24 - 1, 65535
TOLERANCE, GAP_TOLERANCE = (
    5,
    11,
)  # sixteenths of a tooth; an inductive sensor shifts the teeth by the gap


@dataclass(frozen=True)
class Stream:
    """What the ECU's ADC and timer see. Times are in ticks, and here they do not wrap."""

    counts: np.ndarray
    """A column a channel."""
    start: int
    teeth: Ints
    marks: np.ndarray
    """For each tooth, whether the ECU says that it starts a cycle."""
    lost: tuple[tuple[int, int], ...] = ()
    """Stretches of samples that never arrive."""


@dataclass(frozen=True)
class Plan:
    """Where one cylinder's samples lie on the wheel."""

    cylinder: int
    last_tooth: int
    """Within the cycle."""
    teeth: int
    positions: int
    """From its first tooth to its last."""
    pieces: tuple[tuple[int, int, int, int], ...]
    """The tooth before, the count, and the first sample's place and the step, both in 2**-30 of that interval."""


@dataclass(frozen=True)
class Firing:
    cylinder: int
    status: Status
    time: int
    """Of its last tooth."""
    rpm: int = 0
    samples: Ints | None = None
    roughness: int = 0


def interpolator(step: float) -> Ints:
    """A windowed sinc for each phase, for outputs up to `step` samples apart. Each row adds up to exactly one."""
    half = round(2.7 * max(step, 1.0))
    offsets = np.arange(1 - half, half + 1) - (np.arange(PHASES)[:, None] + 0.5) / PHASES
    taps = np.sinc(0.8 * offsets / max(step, 1.0)) * np.i0(5 * np.sqrt(1 - (offsets / half) ** 2))
    return np.diff(
        nearest((taps / taps.sum(axis=1, keepdims=True)).cumsum(axis=1) * 2**TAP_BITS), prepend=0
    )


class Timed(Acquisition):
    """Gives samples `start` to `stop` of each firing's record. A cycle starts at a first tooth after the gap."""

    kind: Literal["timed"] = "timed"

    sample_rate_hz: Annotated[float, Field(gt=0, le=1e8)]
    ticks_per_sample: Annotated[int, Field(ge=1, le=2**16)]
    positions: Annotated[int, Field(ge=4, le=7200)]
    missing: Annotated[int, Field(ge=0, le=7)]
    revolutions: Annotated[int, Field(ge=1, le=2)]
    tdc_deg: Annotated[tuple[Annotated[float, Field(ge=0, lt=720)], ...], Field(min_length=1)]
    """From the start of a cycle to each cylinder's firing TDC."""
    samples: Count
    start: Position
    stop: Count
    lowest_rpm: Annotated[int, Field(ge=1, le=65535)]
    highest_rpm: Annotated[int, Field(ge=1, le=65535)]
    block_samples: Count
    taps: Matrix

    def over(self, start: int, stop: int) -> "Timed":
        return Timed.model_validate(self.model_dump() | {"start": start, "stop": stop})

    @property
    def teeth_a_turn(self) -> int:
        return self.positions - self.missing

    @property
    def teeth_a_cycle(self) -> int:
        return self.teeth_a_turn * self.revolutions

    def position_of(self, tooth: int) -> int:
        return tooth // self.teeth_a_turn * self.positions + tooth % self.teeth_a_turn

    @cached_property
    def plans(self) -> list[Plan]:
        """In the order in which they fall due."""
        return sorted(
            (self._plan(n, tdc) for n, tdc in enumerate(self.tdc_deg, 1)),
            key=lambda plan: plan.last_tooth,
        )

    def _plan(self, cylinder: int, tdc_deg: float) -> Plan:
        step = Fraction(self.positions * self.revolutions, self.samples)
        place = (
            Fraction(round(tdc_deg * 1000), 360_000) * self.positions
            + (self.start - self.samples // 2) * step
        )
        turn, rest = divmod(math.floor(place), self.positions)
        first = tooth = turn * self.teeth_a_turn + min(rest, self.teeth_a_turn - 1)
        left, pieces = self.stop - self.start, []
        while left:
            before, after = self.position_of(tooth), self.position_of(tooth + 1)
            if count := min(left, PIECE, max(0, math.ceil((after - place) / step))):
                shares = (
                    min(2**30 * own // (after - before), 2**30) for own in (place - before, step)
                )
                pieces.append((tooth - first, count, next(shares), next(shares)))
                place, left = place + count * step, left - count
            else:
                tooth += 1
        positions = self.position_of(tooth + 1) - self.position_of(first)
        return Plan(
            cylinder, (tooth + 1) % self.teeth_a_cycle, tooth + 2 - first, positions, tuple(pieces)
        )

    def ticks_at_one_rpm(self, positions: int) -> int:
        return round(60 * self.sample_rate_hz * self.ticks_per_sample * positions / self.positions)

    def longest(self, plan: Plan) -> int:
        return self.ticks_at_one_rpm(plan.positions) // self.lowest_rpm

    @property
    def speed_shift(self) -> int:
        return max(
            0, max(self.ticks_at_one_rpm(plan.positions) for plan in self.plans).bit_length() - 31
        )

    @property
    def ring_samples(self) -> int:
        """The longest window, a block for it to arrive, and a block for poll to come."""
        window = max(map(self.longest, self.plans)) // self.ticks_per_sample
        return window + 2 * self.block_samples + self.taps.shape[1] + 2

    @property
    def ring_teeth(self) -> int:
        waiting = (
            3 * self.block_samples / self.sample_rate_hz * self.highest_rpm / 60 * self.positions
        )
        return 1 << (max(plan.teeth for plan in self.plans) + math.ceil(waiting) + 4).bit_length()

    @property
    def ports(self) -> tuple[Port, ...]:
        return (Port(ROUGHNESS, 1, 0, INT32_MAX, "the roughness of its samples in time"),)

    @property
    def statuses(self) -> tuple[Status, ...]:
        return (
            Status.MISSING_SAMPLES,
            Status.SPEED_OUT_OF_RANGE,
            Status.TOOTH_FAULT,
            Status.POLLED_LATE,
        )

    def emit(self, constants: Constants) -> AcquisitionCode:
        constants.kernels.add("resample")
        pieces = [
            constants.table(f"timed_pieces_{plan.cylinder}", np.array(plan.pieces), 32, False)
            for plan in self.plans
        ]
        context = {
            "timed": self,
            "filters": constants.table("timed_filters", self.taps, 16),
            "pieces": pieces,
            "piece": PIECE,
            "probes": PROBES,
            "longest_interval": LONGEST_INTERVAL,
            "tolerances": (TOLERANCE, GAP_TOLERANCE),
        }
        return AcquisitionCode("guide_timed.md.j2", "engine.h.j2", "engine.c.j2", context)

    def prove(self, proof: Proof, signal: Signal, spans: Sequence[Span]) -> None:
        proof.stage = "timed"
        proof.require(list(spans) == [(self.start, self.stop)], "its own span")
        proof.require(
            (self.samples, len(self.tdc_deg), 360 * self.revolutions)
            == (signal.samples, signal.cylinders, signal.cycle_deg),
            "the signal's records",
        )
        proof.require(
            self.start < self.stop <= self.samples and self.teeth_a_turn > 2, "a span and a wheel"
        )
        proof.require(
            len(self.taps) == PHASES and self.taps.shape[1] in range(4, 1000, 2),
            "an even filter for each phase",
        )
        proof.require(
            self.ring_samples < MAX_SAMPLES,
            f"a window and two blocks in under {MAX_SAMPLES} samples",
        )
        proof.require(max(plan.teeth for plan in self.plans) < MOST_SOUND, "fewer teeth")
        slowest = self.ticks_at_one_rpm(self.missing + 2) // self.lowest_rpm
        proof.require(slowest < LONGEST_INTERVAL, "a slower timer")
        proof.fits("a tap", int(np.abs(self.taps).max()), 16)
        proof.fits(
            "a filtered sample", int(np.abs(self.taps).sum(axis=1).max()) * 2**15 + 2**TAP_BITS, 32
        )
        proof.fits("a place in the ring", self.ring_samples << PLACE_BITS, 32)
        proof.fits("the bends", 64 * PROBES * 2**17, 32)
        proof.fits("an age", 4 * self.ring_samples * self.ticks_per_sample, 32)

    def firings(self, stream: Stream) -> Iterator[Firing]:
        """The specification of `engine_poll`, for a caller that keeps its contract."""
        plans, cycle = self.plans, self.teeth_a_cycle
        tooth, due, sound, since, pitch = cycle, len(plans), 0, 0, 0
        intervals = np.minimum(
            np.diff(stream.teeth, prepend=stream.teeth[:1]), LONGEST_INTERVAL
        ).tolist()
        for number, (interval, mark) in enumerate(
            zip(intervals, stream.marks.tolist(), strict=True)
        ):
            for plan in plans[due:] if mark else []:
                if since >= plan.teeth:
                    yield Firing(plan.cylinder, Status.TOOTH_FAULT, int(stream.teeth[number - 1]))
            following = 0 if mark else min(tooth + 1, cycle)
            place = following % self.teeth_a_turn
            uneven = bool(self.missing) and place < 2 and following < cycle
            expected = 16 * (1 + self.missing * (place == 0))
            fits = (
                not pitch
                or abs(16 * interval - expected * pitch)
                <= (GAP_TOLERANCE if uneven else TOLERANCE) * pitch
            )
            goes_on = sound and fits and (tooth == cycle - 1 if mark else following < cycle)
            sound, since = (
                min(sound + 1, MOST_SOUND) if goes_on else int(mark),
                since + (mark or since > 0),
            )
            tooth, due, pitch = (
                following,
                0 if mark else due,
                pitch if uneven else ((pitch or interval) + interval) // 2,
            )
            while due < len(plans) and (plan := plans[due]).last_tooth == tooth:
                due += 1
                if sound >= plan.teeth:
                    yield self._firing(
                        stream, plan, stream.teeth[number + 1 - plan.teeth : number + 1]
                    )
                elif since >= plan.teeth:
                    yield Firing(plan.cylinder, Status.TOOTH_FAULT, int(stream.teeth[number]))

    def _firing(self, stream: Stream, plan: Plan, times: Ints) -> Firing:
        ticks, half, last = self.ticks_per_sample, self.taps.shape[1] // 2, int(times[-1])
        if (duration := last - int(times[0])) > self.longest(plan):
            return Firing(plan.cylinder, Status.SPEED_OUT_OF_RANGE, last)
        origin, end = (
            (int(times[0]) - stream.start) // ticks + 1 - half,
            (last - stream.start) // ticks + half,
        )
        # What follows a loss is distrusted for as long as the ring holds any of it.
        if (
            origin < 0
            or end >= len(stream.counts)
            or any(a <= end and origin < b + self.ring_samples for a, b in stream.lost)
        ):
            return Firing(plan.cylinder, Status.MISSING_SAMPLES, last)
        places = ((times - stream.start - (origin + half - 1) * ticks) << PLACE_BITS) // ticks
        tooth, count, first, step = np.array(plan.pieces).T
        lengths, within = (
            np.diff(places)[tooth],
            np.arange(count.sum()) - np.repeat(count.cumsum() - count, count),
        )
        at = np.repeat(places[tooth] + (lengths * first >> 30), count) + within * np.repeat(
            lengths * step >> 30, count
        )
        windows = stream.counts[origin + (at >> PLACE_BITS)[:, None] + np.arange(2 * half)]
        sums = np.einsum("ijk,ij->ik", windows, self.taps[(at * PHASES >> PLACE_BITS) % PHASES])
        divisor = max(duration >> self.speed_shift, 1)
        rpm = min(
            ((self.ticks_at_one_rpm(plan.positions) >> self.speed_shift) + divisor // 2) // divisor,
            65535,
        )
        samples = np.clip(round_shift(sums, TAP_BITS), -INT16_MAX - 1, INT16_MAX)
        probes = stream.counts[
            origin + np.arange(PROBES) * (duration // ticks // PROBES) + np.arange(3)[:, None]
        ]
        a, b, c = probes.astype(np.int64)
        roughness = (
            np.abs(a + c - 2 * b).sum(axis=0) * 64 // (np.abs(np.diff(a, axis=0)).sum(axis=0) + 1)
        )
        return Firing(plan.cylinder, Status.OK, last, rpm, samples, int(roughness.max()))


def timed_of(signal: Signal | None) -> Timed | None:
    """The timed front end, where the ECU samples in time."""
    return signal.acquisition if signal and isinstance(signal.acquisition, Timed) else None
