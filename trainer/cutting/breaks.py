"""Keeps cycles in step across a long stretch without teeth, where a turn may be miscounted."""

import math
from dataclasses import replace

import numpy as np

from crankwise.trainer.cutting.channels import Channels
from crankwise.trainer.cutting.clocked import Clocked, Piece
from crankwise.trainer.cutting.faults import Fault
from crankwise.trainer.cutting.revolution import Evidence, Templates

# Which revolution fires is judged from up to so many cycles after a break.
EVIDENCE_CYCLES = 8
UNCOUNTED = Fault("the turns before them could not be counted")


def across_breaks(channels: Channels, clocked: Clocked, templates: Templates | None) -> Clocked:
    """The series with the same revolution firing throughout, or else with the rest excluded."""
    assert clocked.crank
    plan = channels.plan
    if not clocked.crank.breaks:
        return clocked
    fires_before = None
    for section in range(len(clocked.crank.breaks) + 1):
        assert clocked.crank
        evidence = _evidence(channels, clocked, section)
        if evidence and templates is None:
            templates = evidence.profiles() or None
        fires = evidence.fires_at_tdc(templates) if evidence else None
        if section > 0:
            gap = clocked.crank.breaks[section - 1]
            # Only pressure is sure enough to overrule a count of the turns.
            is_trusted = gap.is_counted and not channels.pressures
            has_changed_revolution = None not in (fires, fires_before) and fires != fires_before
            is_miscounted = has_changed_revolution and not is_trusted
            if is_miscounted or not gap.is_counted:
                is_unclear = evidence is not None and fires is None and fires_before is not None
                if plan.labels_by_cycle or is_unclear:
                    return _excluded_from(channels, clocked, gap.end_deg)
                clocked = _with_note(clocked, gap.end_deg)
            if is_miscounted:
                clocked = _with_turn_added(clocked, gap.end_deg)
        if fires_before is None:
            fires_before = fires
    return clocked


def _sample_at(channels: Channels, clocked: Clocked, angle: float) -> int:
    return math.ceil((angle - clocked.first_deg) * clocked.samples / channels.plan.engine.cycle_deg)


def _evidence(channels: Channels, clocked: Clocked, section: int) -> Evidence | None:
    """The first cycles between two breaks, if there is a whole one and it has two revolutions."""
    crank = clocked.crank
    assert crank and clocked.tdc is not None
    first_deg = crank.breaks[section - 1].end_deg if section else crank.trusted_from_deg
    last_deg = crank.breaks[section].start_deg if section < len(crank.breaks) else crank.angles[-1]
    start = max(_sample_at(channels, clocked, first_deg), 0)
    stop = min(_sample_at(channels, clocked, last_deg), clocked.length)
    cycle_count = min((stop - start) // clocked.samples, EVIDENCE_CYCLES)
    if cycle_count < 1 or channels.plan.engine.strokes == 2:
        return None
    piece = clocked.read(start, start + cycle_count * clocked.samples)
    return Evidence(channels.plan, piece, clocked.samples, clocked.tdc - start)


def _with_turn_added(clocked: Clocked, before_deg: float) -> Clocked:
    assert clocked.crank and clocked.with_crank
    rebuilt = clocked.with_crank(clocked.crank.with_turn_added(before_deg))
    return replace(rebuilt, notes=clocked.notes)


def _with_note(clocked: Clocked, end_deg: float) -> Clocked:
    assert clocked.crank
    seconds = clocked.crank.time_at(np.array([end_deg]))[0]
    note = (
        f"the turns before {seconds:.2f} s could not be counted, so later cycles have numbers "
        "that are only estimates"
    )
    return replace(clocked, notes=(*clocked.notes, note))


def _excluded_from(channels: Channels, clocked: Clocked, first_deg: float) -> Clocked:
    first_sample = _sample_at(channels, clocked, first_deg)

    def read(start: int, stop: int) -> Piece:
        piece = clocked.read(start, stop)
        is_after = np.arange(start, stop) >= first_sample
        return replace(piece, faults=piece.faults | {UNCOUNTED: is_after})

    return replace(clocked, read=read, trusted_length=first_sample)
