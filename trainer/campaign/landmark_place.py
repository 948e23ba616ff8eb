"""Where in a record a landmark may lie, and where one does.

Its place is settled before the records are made, since a timed front end must resample it too.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from crankwise.codegen.acquisition.timed import timed_of
from crankwise.codegen.ir.signal import Span
from crankwise.codegen.program import Signal
from crankwise.codegen.stages.landmark import Landmark
from crankwise.trainer.acquisition import widest_angle_centideg
from crankwise.trainer.campaign.landmark_search import Choice, CylinderRecords, find_landmark
from crankwise.trainer.cutting import Run

BURN_DEG = (-15, 75)  # about firing TDC. A burn may look steady, but it is the thing that moves
SURVEYED_SAMPLES = 12_000_000  # in all, shared evenly among the runs
FEWEST_CYCLES = 4  # of a run, to tell its mean from its scatter


def is_late(landmark: Landmark, window: Span) -> bool:
    """Whether it ends after the record is ready, and so can count only towards the next verdict."""
    _, window_stop = window
    return landmark.stop > window_stop


def serving(signal: Signal, window: Span, landmark: Landmark) -> Signal | None:
    """The signal whose acquisition delivers the landmark as well as the window, if one can.

    A record must be ready no later than without it, and one state must still serve all cylinders.
    """
    window_start, window_stop = window
    samples_a_degree = signal.samples / signal.cycle_deg
    burn_start, burn_stop = (signal.samples // 2 + deg * samples_a_degree for deg in BURN_DEG)
    if burn_start < landmark.stop and landmark.start < burn_stop:
        return None
    timed = timed_of(signal)
    if is_late(landmark, window) and (timed or signal.cylinders > 1):
        return None
    if signal.cylinders > 1:
        firings = sorted(signal.firing_deg)
        least_gap_deg = np.diff(firings, append=firings[0] + signal.cycle_deg).min()
        previous_stop = max(window_stop, burn_stop) - least_gap_deg * samples_a_degree
        if landmark.start < previous_stop:
            return None

    if timed is None:
        shift = math.ceil(widest_angle_centideg(signal) / 100 * samples_a_degree) + 1
        is_inside = shift <= landmark.start and landmark.stop + shift <= signal.samples
        return signal if is_inside else None
    if landmark.start >= window_start:
        return signal
    if landmark.stop > window_start:
        return None
    timed = timed.over([(landmark.start, landmark.stop), window], landmark.cylinder)
    if not timed.schedule.keeps_firings_apart:
        return None
    return signal.model_copy(update={"acquisition": timed})


def best_served(signal: Signal, window: Span, cylinders: list[CylinderRecords]) -> Choice | None:
    """The clearest steady event before the verdict, or failing that one after it."""

    def is_served_in_time(landmark: Landmark) -> bool:
        return not is_late(landmark, window) and serving(signal, window, landmark) is not None

    def is_served_late(landmark: Landmark) -> bool:
        return is_late(landmark, window) and serving(signal, window, landmark) is not None

    in_time = find_landmark(signal, cylinders, is_served_in_time)
    return in_time or find_landmark(signal, cylinders, is_served_late)


def place_landmark(
    signal: Signal, window: Span, runs: Iterable[Run], train: np.ndarray, run_count: int
) -> Landmark | None:
    """The clearest steady event. `train` marks the runs' cycles that may be used."""
    if not signal.channels or signal.sample_rate_hz:
        return None
    record_size = signal.samples * len(signal.channels) * signal.cylinders
    cycles_a_run = max(SURVEYED_SAMPLES // (record_size * run_count), FEWEST_CYCLES)
    parts = defaultdict(list)
    first_row = 0
    for number, run in enumerate(runs):
        assert run.signal is not None
        is_training = train[first_row : first_row + run.count]
        first_row += run.count
        for cylinder in np.unique(run.cylinders[is_training]).tolist():
            rows = np.flatnonzero(is_training & (run.cylinders == cylinder))[:cycles_a_run]
            counts = signal.counts(run.signal[rows])
            parts[cylinder].append((counts, run.rpm_at_start[rows, 0], np.full(len(rows), number)))

    cylinders = []
    for cylinder, its_parts in sorted(parts.items()):
        samples, rpm, run_numbers = map(np.concatenate, zip(*its_parts, strict=True))
        heard_by = cylinder if signal.cylinders > 1 else None
        cylinders.append(CylinderRecords(samples, rpm, run_numbers, heard_by))
    choice = best_served(signal, window, cylinders)
    return choice.landmark if choice else None
