"""From samples clocked in time to samples at even angles: the reference of `cw_resample.h`."""

import math
from collections.abc import Sequence

import numpy as np

from crankwise.codegen.acquisition.timed.settings import Sampling
from crankwise.codegen.acquisition.timed.spans import SHARE_BITS, Piece
from crankwise.codegen.acquisition.timed.stream import Stream
from crankwise.codegen.fixed import INT16_MAX, Ints, nearest, round_shift

PHASES = 128  # between two samples; each has its own row of taps
TAP_BITS = 14
PLACE_BITS = 15  # a place counts in 2**-15 of a sample
PROBES = 40  # of three samples each, that measure a window's roughness
ROUGHNESS_ONE = 64

CUT_OFF = 0.8  # of the output's Nyquist frequency
HALF_WIDTH_STEPS = 2.7  # of the filter, in steps of its output
KAISER_BETA = 5  # what would alias is then down by 43 dB
# Half the filter rejects as well what would fold onto the lowest 30 % of the output's band.
SHORT_HALF_WIDTH_STEPS = 1.4
SHORT_KAISER_BETA = 4
LEAST_HALF_WIDTH = 3  # samples; fewer interpolate badly


def interpolator(step: float, guards_whole_band: bool = True) -> Ints:
    """A windowed sinc in Q14, shaped (phase, tap), for outputs up to `step` samples apart.

    Unless it `guards_whole_band`, it keeps aliases only out of the low frequencies, and is shorter.
    """
    step = max(step, 1.0)
    half_width = round(HALF_WIDTH_STEPS * step)
    beta = KAISER_BETA
    short_half_width = max(math.ceil(SHORT_HALF_WIDTH_STEPS * step), LEAST_HALF_WIDTH)
    if not guards_whole_band and short_half_width < half_width:
        half_width = short_half_width
        beta = SHORT_KAISER_BETA
    phases = (np.arange(PHASES)[:, None] + 0.5) / PHASES
    offsets = np.arange(1 - half_width, half_width + 1) - phases
    window = np.i0(beta * np.sqrt(1 - (offsets / half_width) ** 2))
    taps = np.sinc(CUT_OFF * offsets / step) * window
    # Rounding the running sum makes each row add up to exactly one.
    running_sums = (taps / taps.sum(axis=1, keepdims=True)).cumsum(axis=1)
    return np.diff(nearest(running_sums * 2**TAP_BITS), prepend=0)


def samples_needed(stream: Stream, sampling: Sampling, first: int, last: int) -> tuple[int, int]:
    """The numbers of the first and the last sample that the filter reads between two times."""
    half_width = sampling.tap_count // 2
    origin = (first - stream.start) // sampling.ticks_per_sample + 1 - half_width
    end = (last - stream.start) // sampling.ticks_per_sample + half_width
    return origin, end


def resample(stream: Stream, sampling: Sampling, pieces: Sequence[Piece], times: Ints) -> Ints:
    """A span's counts, shaped (sample, channel). `times` are its teeth's, the first first."""
    ticks = sampling.ticks_per_sample
    origin, _ = samples_needed(stream, sampling, int(times[0]), int(times[-1]))
    anchor = stream.start + (origin + sampling.tap_count // 2 - 1) * ticks
    place_by_age = ((times[::-1] - anchor) << PLACE_BITS) // ticks

    first_share, step_share, from_age, to_age, count = np.array(pieces).T
    length = place_by_age[to_age] - place_by_age[from_age]
    first_place = place_by_age[from_age] + (length * first_share >> SHARE_BITS)
    step = length * step_share >> SHARE_BITS
    number_in_piece = np.arange(count.sum()) - np.repeat(count.cumsum() - count, count)
    places = np.repeat(first_place, count) + number_in_piece * np.repeat(step, count)

    first_taps = origin + (places >> PLACE_BITS)
    windows = stream.samples(first_taps[:, None] + np.arange(sampling.tap_count))
    filters = sampling.taps[(places * PHASES >> PLACE_BITS) % PHASES]
    sums = np.einsum("ijk,ij->ik", windows, filters)
    return np.clip(round_shift(sums, TAP_BITS), -INT16_MAX - 1, INT16_MAX)


def probe_sums(stream: Stream, sampling: Sampling, origin: int, sample_count: int) -> Ints:
    """For one part of a window, shaped (2, channel): the bends of its probes, and their steps.

    A bend is a probe's second difference, and a step goes from probe to probe. Both are magnitudes.
    """
    count = PROBES // sampling.window_parts
    probes = origin + np.arange(count) * (sample_count // count)
    first, second, third = stream.samples(probes + np.arange(3)[:, None]).astype(np.int64)
    bends = np.abs(first + third - 2 * second).sum(axis=0)
    steps = np.abs(np.diff(first, axis=0)).sum(axis=0)
    return np.stack([bends, steps])


def roughness(sums: Ints) -> int:
    """The roughest channel's bends in 64ths of its steps, from a window's `probe_sums`.

    Resampling would smooth the noise that this looks for.
    """
    bends, steps = sums
    return int((bends * ROUGHNESS_ONE // (steps + 1)).max())
