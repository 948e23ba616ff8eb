"""Reads a sampled series at other places, without aliasing."""

import math

import numpy as np
from scipy.ndimage import map_coordinates, median_filter
from scipy.signal import resample_poly

from crankwise.codegen.fixed import Floats
from crankwise.trainer.readers import Clock
from crankwise.trainer.readers.clock import JUMP_STEPS

LOW_PASS = ("kaiser", 9.0)  # about 90 dB down in the stop band
# Output samples that the low-pass filter reaches on either side.
FILTER_REACH = 10
SPLINE_ORDER = 5
# Input samples beyond which the spline feels nothing of where a piece ends.
SPLINE_REACH = 32
# Room for a speed that dips below the slowest that was allowed for.
FINENESS_MARGIN = 1.25
# A step in time is compared with the median of so many around it.
USUAL_STEP_SAMPLES = 9


def fineness(input_samples_a_step: float) -> int:
    """How many places to interpolate for each output sample, so that no input sample is skipped."""
    return max(1, math.ceil(FINENESS_MARGIN * input_samples_a_step))


def resample(values: Floats, fine_places: Floats, finer: int) -> Floats:
    """The series at every `finer`-th of these places: interpolated at all, and filtered down."""
    fine = map_coordinates(values, [fine_places], order=SPLINE_ORDER, mode="nearest")
    if finer == 1:
        return fine
    return resample_poly(fine, 1, finer, window=LOW_PASS, padtype="edge")


def places_at(clock: Clock, start: int, stop: int, times: Floats) -> Floats:
    """Where these times fall among the samples from start to stop, counted from start.

    Times beyond those samples give places beyond them.
    """
    if clock.is_even:
        return (times - clock.start_s) * clock.mean_rate_hz - start
    stamps = clock.times(start, stop)
    beyond_s = times - np.clip(times, stamps[0], stamps[-1])
    return np.interp(times, stamps, np.arange(len(stamps))) + beyond_s * clock.mean_rate_hz


def beside_holes(clock: Clock, start: int, stop: int) -> np.ndarray:
    """Marks the samples on either side of a jump in time, where others are missing."""
    marks = np.zeros(stop - start, dtype=bool)
    if clock.is_even or len(marks) < 2:
        return marks
    steps = np.diff(clock.times(start, stop))
    # Stamps with few digits repeat, so that their median step may be nothing.
    usual = median_filter(steps, USUAL_STEP_SAMPLES, mode="mirror")
    is_hole = steps > JUMP_STEPS * np.where(usual > 0, usual, np.percentile(steps, 99))
    marks[:-1] |= is_hole
    marks[1:] |= is_hole
    return marks
