"""When each sample was taken: an even raster, or the file's own time stamps."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.trainer.readers.channel import PIECE_VALUES, Channel, pieces

# A step this many times the usual one has lost a sample; jitter stays below it.
JUMP_STEPS = 1.9
# A raster is even but for its gaps if this share of its steps is within STEADY_TOLERANCE of usual.
STEADY_SHARE = 0.9
STEADY_TOLERANCE = 0.1
# A wheel has a gap every few hundred edges at most. Lost samples are rarer, or few.
MIN_STEPS_BETWEEN_GAPS = 1000
FEW_GAPS = 3
# With fewer steps, a short first or last one would pull the mean step off.
MIN_STEPS_FOR_MEAN = 200
# Stamps beyond this are dates. They count from the first, since float64 would blur them.
MAX_START_S = 1e6
# The mean step is itself a little off where the last stamp is rounded.
SHARING_MARGIN = 1.1
# Stamps that move by more than so many steps are too coarse for the last one to give the rate.
COARSE_STEPS = 20


@dataclass(frozen=True)
class Clock:
    length: int
    mean_rate_hz: float
    rate_hz: float | None
    """None where the raster is uneven, as in a log with a row for each edge."""
    start_s: float = 0.0
    gap_at: int | None = None
    """The first sample at which an otherwise even raster jumps."""
    stamps: Callable[[int, int], Floats] | None = None
    """Seconds from start to stop, wherever the rate alone does not give them."""
    backwards_at: int | None = None
    """The first sample that is stamped before the one that it follows."""
    has_jumps: bool = False
    """Some step is far longer than the others, whether or not those are even."""

    @classmethod
    def even(cls, length: int, rate_hz: float, start_s: float = 0.0) -> "Clock":
        return cls(length, rate_hz, rate_hz, start_s)

    @property
    def is_even(self) -> bool:
        """Sample n was taken at `start_s + n / rate_hz`."""
        return self.stamps is None

    def times(self, start: int = 0, stop: int | None = None) -> Floats:
        """The time of each sample from start to stop, in seconds."""
        stop = self.length if stop is None else min(stop, self.length)
        if self.stamps:
            return self.stamps(start, stop)
        return self.start_s + np.arange(start, stop) / self.mean_rate_hz

    def span(self, first_s: float, last_s: float) -> tuple[int, int]:
        """Start and stop of the samples that enclose this time, as far as there are any."""
        if self.is_even:
            start = math.floor((first_s - self.start_s) * self.mean_rate_hz)
            stop = math.ceil((last_s - self.start_s) * self.mean_rate_hz) + 1
        else:
            start = bisect_right(range(self.length), first_s, key=self._time_of) - 1
            stop = bisect_left(range(self.length), last_s, key=self._time_of) + 1
        start = min(max(start, 0), self.length - 1)
        return start, min(max(stop, start + 1), self.length)

    def _time_of(self, sample: int) -> float:
        return float(self.times(sample, sample + 1)[0])


def rounded_rate(step_s: float) -> float:
    """A step of 2e-05 s is 50 kHz, and not a hair less."""
    return float(f"{1 / step_s:.9g}")


def _in_seconds(stamps: Channel, seconds_per_unit: float) -> Callable[[int, int], Floats]:
    first = stamps.read(0, 1)[0]
    is_date = abs(float(first)) * seconds_per_unit > MAX_START_S

    def seconds(start: int, stop: int) -> Floats:
        raw = stamps.read(start, stop)
        origin = first if is_date else 0
        if raw.dtype.kind in "iu":  # nanoseconds since 1970 have more digits than a float
            return (raw.astype(np.int64) - int(origin)).astype(np.float64) * seconds_per_unit
        return (raw.astype(np.float64) - float(origin)) * seconds_per_unit

    return seconds


def _grain(steps: Floats, mean_step: float) -> float:
    """Stamps with few digits repeat and then jump by this much, yet stay near an even line."""
    if not (steps == 0).any():
        return 0.0
    # With a fixed number of significant digits, the coarsest jumps come last and may be rare.
    # The samples that share the stamp before or after such a jump account for it.
    moves = np.flatnonzero(steps)
    sharing = np.diff(moves, prepend=-1, append=len(steps))
    most_sharing = np.maximum(sharing[:-1], sharing[1:])
    is_rounding = (most_sharing > 1) & (steps[moves] <= SHARING_MARGIN * most_sharing * mean_step)
    return float(steps[moves][is_rounding].max(initial=np.percentile(steps, 99)))


def _step_between_moves(seconds: Callable[[int, int], Floats], length: int) -> float | None:
    """The mean step of very coarse stamps, which are exact only at the moments when they move."""
    last_start = max(length - PIECE_VALUES, 0)
    early = seconds(0, min(length, PIECE_VALUES))
    late = seconds(last_start, length)
    early_moves = np.flatnonzero(np.diff(early))
    late_moves = np.flatnonzero(np.diff(late))
    if not (len(early_moves) and len(late_moves)):
        return None
    first = early_moves[0]
    last = late_moves[-1]
    samples = last_start + last - first
    elapsed_s = late[last : last + 2].mean() - early[first : first + 2].mean()
    return float(elapsed_s / samples) if samples > 0 else None


def _first(flags: np.ndarray, offset: int) -> int | None:
    return offset + int(flags.argmax()) if flags.any() else None


def clock_from_stamps(stamps: Channel, seconds_per_unit: float) -> Clock | None:
    """The clock that these stamps show, or None if some are missing or time never moves."""
    length = stamps.length
    if length < 2 or not np.isfinite(stamps.read(0, 1)[0]):
        return None
    seconds = _in_seconds(stamps, seconds_per_unit)
    early_times = seconds(0, min(length, PIECE_VALUES))
    if not np.isfinite(early_times).all():
        return None
    early_steps = np.diff(early_times)
    start_s = float(early_times[0])
    mean_step = float(seconds(length - 1, length)[0] - start_s) / (length - 1)
    usual_step = float(np.median(early_steps))
    if not math.isfinite(mean_step) or max(mean_step, usual_step) <= 0:
        return None

    jumps = 0
    jump_at = None
    backwards_at = None
    strays = False
    steady_steps = 0
    coarsest_grain = 0.0
    for start, stop in pieces(length - 1):
        times = seconds(start, stop + 1)
        if not np.isfinite(times).all():
            return None
        steps = np.diff(times)
        grain = 1.01 * _grain(steps, mean_step)
        coarsest_grain = max(coarsest_grain, grain)
        longest_step = max(JUMP_STEPS * max(usual_step, mean_step), grain)
        is_jump = (steps < 0) | (steps > longest_step)
        jumps += int(is_jump.sum())
        jump_at = jump_at or _first(is_jump, start + 1)
        backwards_at = backwards_at or _first(steps < 0, start + 1)
        even_line = start_s + np.arange(start, stop + 1) * mean_step
        strays = strays or np.abs(times - even_line).max() > max(mean_step, grain)
        is_steady = np.abs(steps - usual_step) <= max(STEADY_TOLERANCE * usual_step, grain)
        steady_steps += int(is_steady.sum())

    if jump_at is None and not strays:
        is_short = length <= MIN_STEPS_FOR_MEAN and not coarsest_grain
        is_steady_throughout = steady_steps >= length - 3
        step = usual_step if is_short and is_steady_throughout else mean_step
        if coarsest_grain > COARSE_STEPS * mean_step:
            step = _step_between_moves(seconds, length) or step
        return Clock.even(length, rounded_rate(step), start_s)
    has_few_jumps = 0 < jumps <= FEW_GAPS + length // MIN_STEPS_BETWEEN_GAPS
    is_mostly_steady = usual_step > 0 and steady_steps + jumps >= STEADY_SHARE * (length - 1)
    is_broken_raster = has_few_jumps and is_mostly_steady
    return Clock(
        length=length,
        mean_rate_hz=rounded_rate(mean_step if mean_step > 0 else usual_step),
        rate_hz=rounded_rate(usual_step) if is_broken_raster else None,
        start_s=start_s,
        gap_at=jump_at if is_broken_raster else backwards_at,
        stamps=seconds,
        backwards_at=backwards_at,
        has_jumps=jump_at is not None,
    )
