"""Crank angle against time, from the edges of a wheel's teeth."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicHermiteSpline, CubicSpline

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.codegen.fixed import Floats, Ints
from crankwise.trainer.cutting.wheels import gaps, index
from crankwise.trainer.cutting.wheels.gaps import Stretch
from crankwise.trainer.cutting.wheels.groups import group_edges

# A tooth beside a gap is out of place if it is off by this many pitches...
MIN_DISPLACEMENT = 0.03
# ...and by this many times what the other teeth of the recording commonly are.
DISPLACEMENT_FACTOR = 2.0
DISPLACEMENT_PERCENTILE = 80
# So many edges on either side of a fault are distrusted.
FAULT_EDGES = 2
# Turns are counted across a fault from the speed on either side. The count holds if it comes
# this near to a whole number, and the speed is steady enough, for at most so many turns.
MAX_TURN_ERROR = 0.25
MAX_COUNTED_TURNS = 20
# Across fewer turns than this, the count cannot be off by a whole one.
SHORT_FAULT_TURNS = 1.0
# No starter turns an engine this fast, so it was running before its first tooth was seen.
RUNNING_RPM = 500.0
# Teeth beyond which a spline feels nothing of where it ends.
SPLINE_TEETH = 12


@dataclass(frozen=True)
class Break:
    """A long stretch without usable teeth, across which a turn may have been miscounted."""

    start_deg: float
    end_deg: float
    is_counted: bool
    """The speed on either side leaves no doubt about the number of turns."""


@dataclass(frozen=True)
class Crank:
    """The teeth that can be trusted. Angles count from position 0, on through the turns."""

    wheel: Wheel
    times: Floats
    """Seconds. The first and last are estimates where the recording starts or ends in a fault."""
    angles: Floats
    doubtful: np.ndarray
    """For each interval between them: teeth are lost or spurious there."""
    edges: Floats
    """The time of every edge, trusted or not."""
    edge_angles: Floats
    """The angle of the tooth that made each edge, or NaN where that is not known."""
    breaks: tuple[Break, ...] = ()
    is_high_in_gaps: bool | None = None
    """The signal's level there, where it has two levels as a Hall sensor's does."""

    def time_at(self, angles: Floats) -> Floats:
        """For rising angles. The curve is smooth, since the speed swings between coarse teeth."""
        first, stop = np.searchsorted(self.angles, angles[[0, -1]])
        near = slice(max(first - SPLINE_TEETH, 0), stop + SPLINE_TEETH)
        curve = _rising_spline(self.angles[near], self.times[near])
        within = np.clip(angles, self.angles[0], self.angles[-1])
        # Beyond the teeth, the engine goes on at the speed that it has there.
        seconds_a_degree = np.ptp(self.times[near]) / np.ptp(self.angles[near])
        return curve(within) + (angles - within) * seconds_a_degree

    def is_doubtful_at(self, angles: Floats) -> np.ndarray:
        intervals = np.searchsorted(self.angles, angles, side="right") - 1
        return self.doubtful[np.clip(intervals, 0, len(self.doubtful) - 1)]

    @property
    def decoded_share(self) -> float:
        """Of the edges, from 0 to 1."""
        return float(np.isfinite(self.edge_angles).mean())

    @property
    def trusted_from_deg(self) -> float:
        return float(self.angles[self.doubtful.argmin()])

    @property
    def absent_teeth_a_turn(self) -> float:
        """How many teeth beside a gap gave no edge, on average."""
        positions = np.round(self.edge_angles / self.wheel.pitch_deg)
        is_decoded = np.isfinite(positions)
        teeth = self.wheel.tooth_at_or_before(positions[is_decoded])
        skipped = np.diff(teeth)[np.diff(np.flatnonzero(is_decoded)) == 1] - 1
        return float(skipped[skipped <= 2].sum() * self.wheel.teeth / len(teeth))

    @property
    def unseen_positions(self) -> list[int]:
        """Where the wheel has a tooth that never gave an edge."""
        angles = self.edge_angles[np.isfinite(self.edge_angles)]
        seen = np.round(angles / self.wheel.pitch_deg).astype(np.int64) % self.wheel.positions
        return np.setdiff1d(self.wheel.tooth_positions, seen).tolist()

    def with_turn_added(self, before_deg: float) -> "Crank":
        """The same, with one more turn in the break that ends at this angle."""

        def shifted(angles: Any) -> Any:
            return angles + 360.0 * (angles >= before_deg)

        breaks = [
            Break(shifted(old.start_deg), shifted(old.end_deg), old.is_counted)
            for old in self.breaks
        ]
        return replace(
            self,
            angles=shifted(self.angles),
            edge_angles=shifted(self.edge_angles),
            breaks=tuple(breaks),
        )


def _rising_spline(angles: Floats, times: Floats) -> CubicHermiteSpline:
    """A cubic spline whose slopes are limited, so that time runs forwards even across a fault."""
    secants = np.diff(times) / np.diff(angles)
    gentlest = np.minimum(np.append(secants[0], secants), np.append(secants, secants[-1]))
    slopes = CubicSpline(angles, times, bc_type="natural")(angles, 1)
    return CubicHermiteSpline(angles, times, np.clip(slopes, gentlest / 2, 2 * gentlest))


def decode(
    edges: Floats,
    wheel: Wheel,
    pulse_times: Floats | None = None,
    recorded_s: tuple[float, float] | None = None,
) -> Crank | None:
    """The crank angle, or None where no whole turn looks like this wheel.

    `edges` and the index's `pulse_times` are in seconds. `recorded_s` is when the recording starts
    and ends: a fault that reaches either end still takes up its cycles.
    """
    if len(edges) <= wheel.teeth:
        return None
    groups = group_edges(edges)
    if wheel.missing:
        stretches = gaps.synchronise(groups, wheel)
    else:
        stretches = index.even_stretches(groups, wheel)
    if wheel.needs_index:
        assert pulse_times is not None
        stretches = index.align_to_index(stretches, edges, pulse_times, wheel)
    crank = _joined(stretches, edges, wheel) if stretches else None
    if crank is None:
        return None
    return _extended(crank, recorded_s or (edges[0], edges[-1]))


def _counted_on(
    stretches: list[Stretch], edges: Floats, wheel: Wheel
) -> tuple[list[Stretch], list[Break]]:
    """The stretches with their positions running on, by counting the turns between them."""
    turn = wheel.positions
    first = stretches[0]
    counted = [replace(first, positions=first.positions - first.positions[0] // turn * turn)]
    breaks = []
    for later in stretches[1:]:
        earlier = counted[-1]
        last_position = earlier.positions[-1]
        seconds = edges[later.first_edge] - edges[earlier.edges[-1]]
        speed_before = _speed(earlier, edges, slice(-wheel.teeth - 1, None))
        speed_after = _speed(later, edges, slice(wheel.teeth + 1))
        expected = seconds * (speed_before + speed_after) / 2
        turns = round((last_position + expected - later.positions[0]) / turn)
        positions = later.positions + turns * turn
        step = positions[0] - last_position

        # A spike close to a tooth leaves both stretches with an edge for that tooth.
        repeated = int((positions <= last_position).sum())
        if repeated >= len(positions) - 1:
            continue
        counted.append(Stretch(later.first_edge + repeated, positions[repeated:]))

        error = max(abs(expected - step), seconds * abs(speed_after - speed_before) / 2) / turn
        is_counted = error <= MAX_TURN_ERROR and step <= MAX_COUNTED_TURNS * turn
        if step > SHORT_FAULT_TURNS * turn or not is_counted:
            start_deg = float(last_position * 360 / turn)
            end_deg = float(positions[repeated] * 360 / turn)
            breaks.append(Break(start_deg, end_deg, bool(is_counted)))
    return counted, breaks


def _joined(stretches: list[Stretch], edges: Floats, wheel: Wheel) -> Crank | None:
    """One angle for all stretches, unless no two teeth in a row can be trusted."""
    stretches, breaks = _counted_on(stretches, edges, wheel)
    positions = np.concatenate([stretch.positions for stretch in stretches])
    numbers = np.concatenate([stretch.edges for stretch in stretches])
    lengths = [len(stretch.positions) for stretch in stretches]
    stretch_of = np.repeat(np.arange(len(stretches)), lengths)
    is_trusted = _in_place(edges[numbers], positions, stretch_of)
    is_trusted &= np.concatenate([_clear_of_faults(stretch, len(edges)) for stretch in stretches])
    if not (np.diff(stretch_of[is_trusted]) == 0).any():
        return None
    edge_angles = np.full(len(edges), np.nan)
    edge_angles[numbers] = positions * 360 / wheel.positions
    return Crank(
        wheel=wheel,
        times=edges[numbers[is_trusted]],
        angles=edge_angles[numbers[is_trusted]],
        doubtful=np.diff(stretch_of[is_trusted]) > 0,
        edges=edges,
        edge_angles=edge_angles,
        breaks=tuple(breaks),
    )


def _speed(stretch: Stretch, edges: Floats, teeth: slice) -> float:
    """Positions a second, over some of a stretch's teeth."""
    return float(np.ptp(stretch.positions[teeth]) / np.ptp(edges[stretch.edges[teeth]]))


def _in_place(times: Floats, positions: Ints, stretch_of: Ints) -> np.ndarray:
    """Which teeth may set the angle: not those that a gap displaces."""
    is_fault = np.diff(stretch_of) > 0
    is_gap = (np.diff(positions) > 1) & ~is_fault
    logs = np.where(is_gap | is_fault, np.nan, np.log(np.diff(times)))
    # How far three regular intervals are from a steady change of speed, in pitches.
    bends = np.abs(np.diff(logs, 2))
    if np.isnan(bends).all():
        return np.ones(len(times), dtype=bool)
    usual = np.nanpercentile(bends, DISPLACEMENT_PERCENTILE)
    limit = max(MIN_DISPLACEMENT, DISPLACEMENT_FACTOR * usual)
    unknown = np.full(3, np.nan)
    follows_gap = np.append(False, is_gap)
    precedes_gap = np.append(is_gap, False)
    is_late = follows_gap & (np.append(bends, unknown) > limit)
    is_early = precedes_gap & (np.append(unknown, bends) > limit)
    is_displaced = is_late | is_early
    # A lone tooth between two gaps has nothing to be checked by, so it goes with its neighbours.
    has_displaced_neighbour = np.roll(is_displaced, 1) | np.roll(is_displaced, -1)
    is_displaced |= follows_gap & precedes_gap & has_displaced_neighbour
    return ~is_displaced


def _clear_of_faults(stretch: Stretch, edge_count: int) -> np.ndarray:
    """The edges next to a fault may be part of it."""
    is_clear = np.ones(len(stretch.positions), dtype=bool)
    if stretch.first_edge > 0:
        is_clear[:FAULT_EDGES] = False
    if stretch.edges[-1] < edge_count - 1:
        is_clear[-FAULT_EDGES:] = False
    return is_clear


def _extended(crank: Crank, recorded_s: tuple[float, float]) -> Crank:
    """With a doubtful interval at either end of the recording that could not be decoded."""
    start = _undecoded_end(crank, 0, recorded_s[0])
    end = _undecoded_end(crank, -1, recorded_s[1])
    if start:
        crank = replace(
            crank,
            times=np.append(start.seconds, crank.times),
            angles=np.append(start.angle, crank.angles),
            doubtful=np.append(True, crank.doubtful),
        )
    if end:
        crank = replace(
            crank,
            times=np.append(crank.times, end.seconds),
            angles=np.append(crank.angles, end.angle),
            doubtful=np.append(crank.doubtful, True),
        )
    return crank


class _Instant(NamedTuple):
    seconds: float
    angle: float


def _undecoded_end(crank: Crank, end: int, limit_s: float) -> _Instant | None:
    """How far the engine turned beyond the first tooth (`end` is 0) or the last (-1)."""
    wheel = crank.wheel
    turn = slice(wheel.teeth + 1) if end == 0 else slice(-wheel.teeth - 1, None)
    deg_per_s = np.ptp(crank.angles[turn]) / np.ptp(crank.times[turn])
    seconds = limit_s if deg_per_s / 6 > RUNNING_RPM else crank.edges[end]
    distance_deg = (seconds - crank.times[end]) * deg_per_s
    # A sound recording may start in a gap, with a tooth on either side of it unseen.
    sound_deg = (wheel.pitches_before.max() + 2) * wheel.pitch_deg
    if abs(distance_deg) <= sound_deg:
        return None
    return _Instant(float(seconds), float(crank.angles[end] + distance_deg))
