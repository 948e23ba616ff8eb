"""Reads a recording's crank signal as crank angle, or says what wheel it would fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.codegen.fixed import Floats
from crankwise.trainer.cutting.channels import Channels
from crankwise.trainer.cutting.faults import without_gaps
from crankwise.trainer.cutting.wheels.crank import Crank, decode
from crankwise.trainer.cutting.wheels.edges import logged_edges, pulse_edges, tooth_edges
from crankwise.trainer.cutting.wheels.index import edges_between_pulses
from crankwise.trainer.cutting.wheels.recognition import (
    EDGES,
    SHARE_MARGIN,
    Edge,
    Reading,
    has_even_teeth,
    recognise,
)
from crankwise.trainer.readers import PIECE_VALUES, Channel, Clock, pieces

# Each piece is read with this much of its neighbours, for the comparator's levels to settle.
OVERLAP_S = 0.5
# An index's height is the median of up to so many stretches, each of so many turns.
MAX_PULSE_STRETCHES = 9
PULSE_STRETCH_TURNS = 2.5
# In a log with a row for each edge, the level changes in at least this share of the rows.
LOGGED_SHARE = 0.9
# A wheel that explains less of the signal, or lacks more teeth a turn, may be the wrong one.
MIN_SURE_SHARE = 0.7
MAX_SURE_ABSENT = 0.4
# Wheels are built with up to so many teeth missing in a row. A longer gap hides a runt.
MAX_USUAL_MISSING = 2
# The level in the gaps is judged on so many of the first samples, which hold several turns.
LEVEL_SAMPLES = 200_000
# A signal is at one of its two levels within this share of its swing, in this share of the gaps.
LEVEL_TOLERANCE = 0.2
LEVEL_AGREEMENT = 0.9

Detector = Callable[[Floats], Floats]
"""Gives the places of the rising edges in some samples."""


@dataclass(frozen=True)
class CrankSignal:
    crank: Crank
    cam: Channel | None
    """The index, if it comes once in two turns, as a cam's pulse does."""
    notes: tuple[str, ...]


def read_crank(channels: Channels) -> CrankSignal:
    data = channels.plan.data
    channel = channels.named(data.crank, "crank")
    assert channel and data.wheel
    clock = channels.clock(channel)
    read = _reader(channels, channel)
    edges = tooth_times(read, clock, data.crank_edge)
    recorded_s = float(clock.times(0, 1)[0]), float(clock.times(clock.length - 1)[0])
    if data.wheel.needs_index:
        return _by_index(channels, edges, recorded_s)

    crank = decode(edges, data.wheel, recorded_s=recorded_s)
    if crank is None or crank.decoded_share < MIN_SURE_SHARE:
        reading = recognise({edge: tooth_times(read, clock, edge) for edge in EDGES})
        if crank is None or (reading and _is_better(reading, crank)):
            raise _misfit(channels, edges, reading)
    elif crank.absent_teeth_a_turn > MAX_SURE_ABSENT:
        reading = _without_absent_teeth(crank, data.crank_edge)
        if reading:
            raise _misfit(channels, edges, reading)
    crank = replace(crank, is_high_in_gaps=_is_high_in_gaps(read, clock, crank))
    return CrankSignal(crank, None, _notes(crank))


def tooth_times(read: Callable[[int, int], Floats], clock: Clock, edge: Edge) -> Floats:
    """The seconds at which teeth pass, from a sampled signal or a log with a row for each edge."""
    first_rows = read(0, min(clock.length, PIECE_VALUES))
    if not clock.is_even and (np.diff(first_rows) >= 0).all():
        # It counts teeth, or is their time: the log has no other rows.
        return np.unique(clock.times())
    sign = 1 if edge == "rising" else -1
    return _edge_times(
        lambda start, stop: sign * read(start, stop),
        clock,
        lambda values: tooth_edges(values, clock.mean_rate_hz),
    )


def pulse_times(read: Callable[[int, int], Floats], clock: Clock, turns: float) -> Floats:
    """The seconds at which an index rises, in a recording of about so many turns."""

    def detect(values: Floats) -> Floats:
        stretches = turns * len(values) / clock.length / PULSE_STRETCH_TURNS
        return pulse_edges(values, min(int(stretches), MAX_PULSE_STRETCHES))

    return _edge_times(read, clock, detect)


def _reader(channels: Channels, channel: Channel) -> Callable[[int, int], Floats]:
    """A gap is bridged, and so loses its teeth."""
    return lambda start, stop: without_gaps(channel.name, channels.series(channel, start, stop))[0]


def _edge_times(read: Callable[[int, int], Floats], clock: Clock, detect: Detector) -> Floats:
    overlap = min(round(OVERLAP_S * clock.mean_rate_hz) + 1, PIECE_VALUES // 4)
    times = [np.zeros(0)]
    resume_at = 0.0
    for start, stop in pieces(clock.length):
        first = max(start - overlap, 0)
        values = read(first, min(stop + overlap, clock.length))
        places = first + (logged_edges(values) if _is_log(values, clock) else detect(values))
        kept = places[(places >= resume_at) & (places < stop)]
        stamps = clock.times(first, first + len(values))
        times.append(np.interp(kept - first, np.arange(len(values)), stamps))
        # The next piece may place an edge a little differently, so it takes over between two.
        later = places[places >= stop]
        resume_at = (kept[-1] + later[0]) / 2 if len(kept) and len(later) else stop
    return np.unique(np.concatenate(times))


def _is_log(values: Floats, clock: Clock) -> bool:
    """In a log, a level holds until the next row: nothing lies between them to interpolate."""
    has_two_levels = bool(((values == values.min()) | (values == values.max())).all())
    if not has_two_levels or len(values) < 2:
        return False
    return not clock.is_even or (values[1:] != values[:-1]).mean() >= LOGGED_SHARE


def _is_high_in_gaps(read: Callable[[int, int], Floats], clock: Clock, crank: Crank) -> bool | None:
    """None for a signal that is at neither end there, as an inductive sensor's is."""
    values = read(0, min(clock.length, LEVEL_SAMPLES))
    times = clock.times(0, len(values))
    is_gap = np.round(np.diff(crank.edge_angles) / crank.wheel.pitch_deg) > 1
    middles_s = ((crank.edges[:-1] + crank.edges[1:]) / 2)[is_gap]
    rows = np.searchsorted(times, middles_s[middles_s < times[-1]], side="right") - 1
    if not len(rows):
        return None
    low, high = np.percentile(values, [1, 99])
    tolerance = LEVEL_TOLERANCE * (high - low)
    if np.mean(values[rows] > high - tolerance) >= LEVEL_AGREEMENT:
        return True
    if np.mean(values[rows] < low + tolerance) >= LEVEL_AGREEMENT:
        return False
    return None


def _by_index(channels: Channels, edges: Floats, recorded_s: tuple[float, float]) -> CrankSignal:
    data = channels.plan.data
    wheel = data.wheel
    key = "index" if data.index else "cam"
    index = channels.named(data.index or data.cam, key)
    assert wheel and index
    pulses = pulse_times(_reader(channels, index), channels.clock(index), len(edges) / wheel.teeth)
    spacing = edges_between_pulses(edges, pulses)
    if spacing is None:
        raise channels.error(
            f"the crank signal has {len(edges)} edges, and {index.name!r} does not rise twice "
            f"among them. Check the sensors, and [data] crank and {key}."
        )
    is_cam = channels.plan.engine.strokes == 4 and spacing == 2 * wheel.teeth
    if spacing != wheel.teeth and not is_cam:
        of_a_cam = f', or "{spacing // 2}" if that is a cam' if spacing % 2 == 0 else ""
        raise channels.error(
            f"the crank signal does not fit the wheel {wheel}: it has {spacing} edges from one "
            f'pulse of {index.name!r} to the next. It looks like "{spacing}"{of_a_cam}. '
            f"Check [data] wheel and {key}."
        )
    crank = decode(edges, wheel, pulses, recorded_s)
    if crank is None:
        raise _misfit(channels, edges, None)
    return CrankSignal(crank, index if is_cam else None, _notes(crank))


def _is_better(reading: Reading, crank: Crank) -> bool:
    return reading.crank.decoded_share > crank.decoded_share + SHARE_MARGIN


def _without_absent_teeth(crank: Crank, edge: Edge) -> Reading | None:
    """Another wheel in common use that these edges fit as they are, such as 36-2 for 36-1."""
    unseen = crank.unseen_positions
    if unseen:
        seen = Wheel(positions=crank.wheel.positions, missing=(*crank.wheel.missing, *unseen))
        if seen.pitches_before.max() - 1 > MAX_USUAL_MISSING:
            return None
    reading = recognise({edge: crank.edges})
    if reading is None or reading.crank.absent_teeth_a_turn > MAX_SURE_ABSENT:
        return None
    is_as_good = reading.crank.decoded_share > crank.decoded_share - SHARE_MARGIN
    is_usual = reading.wheel.pitches_before.max() - 1 <= MAX_USUAL_MISSING
    return reading if is_as_good and is_usual else None


def _notes(crank: Crank) -> tuple[str, ...]:
    unseen = crank.unseen_positions
    if not unseen:
        return ()
    return (
        f"the wheel's tooth at position {' and '.join(map(str, unseen))} gives no edge, as is "
        "common beside a gap. Angles still count from position 0",
    )


def _misfit(channels: Channels, edges: Floats, reading: Reading | None) -> Exception:
    data = channels.plan.data
    if reading is None and has_even_teeth(edges):
        advice = (
            "Its teeth are evenly spaced: give their number as [data] wheel, and name the index "
            "or cam pulse as index."
        )
    elif reading is None:
        advice = "Check the sensor, and [data] crank and wheel."
    elif reading.wheel == data.wheel:
        advice = f'The {reading.edge} edge fits: set [data] crank_edge = "{reading.edge}".'
    elif reading.edge == data.crank_edge:
        advice = f"It looks like {reading.wheel}: set [data] wheel = {reading.wheel.toml}."
    else:
        advice = (
            f"It looks like {reading.wheel} on the {reading.edge} edge: set [data] wheel = "
            f'{reading.wheel.toml} and crank_edge = "{reading.edge}".'
        )
    return channels.error(
        f"the crank signal's {len(edges)} {data.crank_edge} edges do not fit the wheel "
        f"{data.wheel}. {advice}"
    )
