"""Plans the cheapest way to the DFT bins that a feature set needs: decimation, then an FFT."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Floats, Ints, nearest
from crankwise.codegen.ir.graph import RPM, Graph
from crankwise.codegen.stages.fft import LARGEST_BUTTERFLY, Fft
from crankwise.codegen.stages.records import Taper
from crankwise.codegen.stages.retiming import STEP_FRACTION, Retime
from crankwise.codegen.stages.samples import Decimate

ALIAS_REJECTION_DB = 60.5  # 0.1 %, with a little to spare
ALIAS_REJECTION = 10 ** (ALIAS_REJECTION_DB / 20)
MAX_DROOP = 4.0  # undoing more would cost the lowest bins' weights too many bits
DESIGN_DROOP = 1.6  # leaves room within MAX_DROOP for the taps that are negative
MAX_TAPS = 128
MAX_GAIN = 2**17  # of the filter; more would only be shifted away before the FFT
FACTORS = (2, 4, 6, 8, 10, 12, 14, 16)  # the kernel takes samples in pairs
ROUNDINGS = 40  # scales that are tried for each gain of a filter
HEADROOM = 0.99  # for what rounding adds to a bound
WEIGHT_HEADROOM = 1.02  # for the rounding of the bins' weights


@dataclass(frozen=True)
class Spectrum:
    """An FFT in a graph, and how to read the record's DFT from it."""

    name: str
    length: int
    """The samples of the record."""
    fft: Fft
    response: Floats
    """The gain of filtering and decimating at each bin, up to the highest that was asked for."""

    @property
    def gain(self) -> float:
        """Integer magnitude per unit of DFT magnitude."""
        largest_weight = HEADROOM * INT16_MAX / 65536
        return float(self.fft.gain * self.response.min() * largest_weight)

    def bins(self, first: int, last: int) -> Ints:
        """`BinStage.bins` for these bins, inclusive."""
        return self.bins_at(np.arange(first, last + 1))

    def of_every_piece(self, bins: Ints) -> Ints:
        """These rows of `BinStage.bins` for each piece in turn, to keep the pieces apart."""
        to_next_piece = np.array([self.fft.points, self.fft.points, 0, 0])
        return np.vstack([bins + piece * to_next_piece for piece in range(self.fft.pieces)])

    def bins_at(self, bins: Ints) -> Ints:
        """`BinStage.bins` for any bins. Bin 0 reads as zero, to remove the mean."""
        bins = np.minimum(bins, self.length - bins)
        weights = self.gain * 65536 / (self.fft.gain * self.response[bins])
        weights[bins == 0] = 0
        # From packed points Z, the real transform is cos(a) Z[k] + i sin(a) conj(Z[-k]), but for
        # a phase that no feature needs.
        angles = np.zeros(len(bins))
        if self.fft.is_packed:
            angles = np.pi * (bins / self.fft.length + 0.25)
        columns = [
            self.fft.places_of(bins),
            self.fft.places_of(-bins),
            nearest(weights * np.cos(angles)),
            nearest(weights * np.sin(angles)),
        ]
        return np.stack(columns, axis=1)


class _Decimation(NamedTuple):
    factor: int
    taps: Ints
    shift: int
    """Of the FFT's input."""
    instructions: float


def add_spectrum(graph: Graph, samples: str, highest_bin: int) -> Spectrum:
    """Add the stages that give bins 0 to `highest_bin` of the samples as they arrive."""
    source = graph.bounds(samples)
    length = len(source)
    highest_bin = min(highest_bin, length // 2)
    plan = _cheapest_decimation(length, highest_bin, source.peak)
    decimated = graph.unused("decimate")
    fft = Fft(
        name=graph.unused("fft"),
        inputs=(decimated,),
        length=length // plan.factor,
        shift=plan.shift,
    )
    graph.add(
        Decimate(
            name=decimated,
            inputs=(samples,),
            taps=plan.taps,
            factor=plan.factor,
            places=fft.input_places,
            paired=fft.is_packed,
        )
    )
    response = _response(plan.taps, length)[: highest_bin + 1] / plan.factor
    return Spectrum(graph.add(fft), length, fft, response)


def add_tapered_spectrum(
    graph: Graph, record: str, length: int, hop: int, top_weight: int = INT16_MAX
) -> Spectrum:
    """Of a stored record, in Hann-windowed pieces of even `length` that start `hop` apart."""
    source = graph.bounds(record)
    pieces = (len(source) - length) // hop + 1
    tapered = graph.unused("taper")
    fft = Fft(name=graph.unused("fft"), inputs=(tapered,), length=length, pieces=pieces)
    fft = fft.model_copy(update={"shift": _shift_before(fft, source.peak * top_weight)})
    first_of_pair = 2 * np.argsort(fft.input_places)
    order = np.column_stack([first_of_pair, first_of_pair + 1]).ravel()
    hann = nearest(top_weight * np.sin(np.pi * order / length) ** 2)
    graph.add(
        Taper(name=tapered, inputs=(record,), samples=order, weights=hann, pieces=pieces, hop=hop)
    )
    return Spectrum(graph.add(fft), length, fft, np.full(length // 2 + 1, float(top_weight)))


def add_spectrum_in_time(
    graph: Graph,
    sums: str,
    peak: int,
    step_at_1_rpm: float,
    length: int,
    frames: int,
    hop: int,
    lowest_bin: int,
) -> Spectrum:
    """Of frames of an even `length` of steps of time, so that a bin is one frequency at any speed.

    Several frames are Hann-windowed and start `hop` steps apart. `sums` is the `RunningSum` of
    samples up to `peak`, and a step has `step_at_1_rpm` of them for each rpm. Only the bins from
    `lowest_bin` up are right.
    """
    retimed = graph.unused("retime")
    fft = Fft(name=graph.unused("fft"), inputs=(retimed,), length=length)
    limit = 2 * peak
    gain = _largest_input(fft) // limit
    retime = partial(
        Retime,
        name=retimed,
        inputs=(sums, RPM),
        step_at_1_rpm=round(step_at_1_rpm * 2 ** (16 + STEP_FRACTION)),
        limit=limit,
    )
    if frames == 1:
        first_of_pair = 2 * fft.input_places
        places = np.column_stack([first_of_pair, first_of_pair + 1]).ravel()
        graph.add(retime(places=places, gain=gain))
        spectrum = Spectrum(graph.add(fft), length, fft, np.full(length // 2 + 1, float(gain)))
    else:
        graph.add(retime(places=np.arange((frames - 1) * hop + length), gain=1))
        top_weight = min(gain, INT16_MAX)
        spectrum = add_tapered_spectrum(graph, retimed, length, hop, top_weight)

    # Retiming takes the mean over a step, and then the change from one step to the next.
    turns_a_step = np.maximum(np.arange(length // 2 + 1), lowest_bin) / length
    retiming_gain = np.sinc(turns_a_step) * 2 * np.sin(np.pi * turns_a_step)
    return replace(spectrum, response=spectrum.response * retiming_gain)


def _response(taps: np.ndarray, length: int) -> Floats:
    """A filter's gain at each bin of a record."""
    return np.abs(np.fft.fft(taps, length))


def _instructions(fft: Fft, tap_count: int) -> float:
    """Roughly what a Cortex-M4 takes to filter and to transform."""
    per_output = 0.75 * tap_count + 2
    per_point = sum(
        7 + 2 * sweep.radix if sweep.radix <= LARGEST_BUTTERFLY else 14 * sweep.radix
        for sweep in fft.passes
    )
    return fft.length * per_output + fft.points * per_point


@cache
def _cheapest_decimation(length: int, highest_bin: int, peak: int) -> _Decimation:
    def unshifted_gain(fft: Fft) -> int:
        return min(_largest_input(fft) // peak, MAX_GAIN)

    def planned(fft: Fft, taps: Ints) -> _Decimation:
        shift = _shift_before(fft, int(np.abs(taps).sum()) * peak)
        return _Decimation(length // fft.length, taps, shift, _instructions(fft, len(taps)))

    whole = Fft(name="trial", inputs=(), length=length)
    best = planned(whole, np.clip([unshifted_gain(whole)], 1, INT16_MAX))
    for factor in FACTORS:
        kept, left_over = divmod(length, factor)
        if left_over or kept <= max(2 * highest_bin, 4):
            continue
        fft = Fft(name="trial", inputs=(), length=kept)
        # Coarse taps spare the FFT a shift of its input, if they are fine enough.
        gains = (unshifted_gain(fft), min(2**30 // peak, MAX_GAIN))
        for count in _tap_counts(length, factor, highest_bin):
            if _instructions(fft, count) >= best.instructions:
                break
            taps = _low_pass(count, length, factor, highest_bin, gains)
            if taps is not None:
                best = planned(fft, taps)
    return best


def _largest_input(fft: Fft) -> int:
    """The largest magnitude that leaves room for the FFT's growth."""
    trial_peak = 2**40
    growth = fft.growth(trial_peak)
    largest_value = max(growth.intermediate, WEIGHT_HEADROOM * growth.output)
    return int(trial_peak * INT32_MAX / largest_value * HEADROOM)


def _shift_before(fft: Fft, peak: int) -> int:
    """The shift that takes an input up to `peak` within what the FFT has room for."""
    return max(0, math.ceil(math.log2(peak / _largest_input(fft))))


def _tap_counts(length: int, factor: int, highest_bin: int) -> range:
    """The lengths of filter that are worth trying, shortest first."""
    transition = (length // factor - 2 * highest_bin) / length  # in cycles a sample
    # Kaiser's rule is for a flat pass band. Without one, a third of the taps may do.
    kaiser = (ALIAS_REJECTION_DB - 8) / (14.36 * transition)
    fewest = 4 * math.ceil(max(factor, 0.25 * kaiser) / 4)
    return range(fewest, min(MAX_TAPS, length) + 1, 4)


def _low_pass(
    count: int, length: int, factor: int, highest_bin: int, gains: tuple[int, ...]
) -> Ints | None:
    """`count` taps that keep everything which folds onto a bin far enough below it, if any do.

    Droop is undone bin by bin, so the pass band need not be flat. Frequencies that fold onto no
    bin are free. The magnitudes of the taps add up to the first of `gains` that will do, at most.
    """
    bins = np.arange(1, highest_bin + 1)
    aliases = np.arange(1, factor)[:, None] * (length // factor) + bins

    def will_do(taps: np.ndarray) -> bool:
        response = _response(taps, length)
        rejects_aliases = (response[aliases] * ALIAS_REJECTION <= response[bins]).all()
        return bool(rejects_aliases and 0 < np.abs(taps).sum() <= MAX_DROOP * response[bins].min())

    # The design sees a few bins for each ripple of the response, and the test sees all.
    grid = np.unique(nearest(np.linspace(0, highest_bin - 1, 3 * count // factor + 24)))
    shape = _least_aliasing(count, bins[grid] / length, aliases[:, grid] / length)
    if not will_do(shape):
        return None
    return next(filter(will_do, _roundings(shape, gains)), None)


def _roundings(shape: Floats, gains: tuple[int, ...]) -> Iterator[Ints]:
    """A filter in integers at many scales, since some happen to round much better than others."""
    for gain in gains:
        room = max(gain - len(shape), 0)  # rounding may add to each tap
        largest = min(room / np.abs(shape).sum(), INT16_MAX / np.abs(shape).max())
        for scale in np.linspace(largest, largest / 2, ROUNDINGS):
            yield nearest(shape * scale)


def _least_aliasing(count: int, kept: Floats, aliases: Floats) -> Floats:
    """Symmetric taps with the widest margin below the allowed aliasing, by a linear program.

    Frequencies are in cycles a sample. `aliases` has a column for each of those that are `kept`.
    """
    half = count // 2

    def gains(frequencies: Floats) -> Floats:
        """What each pair of taps adds to the response, a row for each frequency."""
        return 2 * np.cos(2 * np.pi * frequencies.reshape(-1, 1) * (np.arange(half) + 0.5))

    passed = gains(kept)
    folded = gains(aliases) * ALIAS_REJECTION
    allowed = np.tile(passed, (len(aliases), 1))
    # The unknowns are half the taps, which in all add up to 1, and the margin.
    limits = np.vstack([folded - allowed, -folded - allowed, 1 / DESIGN_DROOP - passed])
    needs_margin = np.arange(len(limits)) < 2 * len(folded)
    solution = linprog(
        [0] * half + [-1],
        A_ub=np.column_stack([limits, needs_margin]),
        b_ub=np.zeros(len(limits)),
        A_eq=[[2] * half + [0]],
        b_eq=[1],
        bounds=[(None, None)] * (half + 1),
    )
    taps = solution.x[:-1] if solution.success else np.ones(half)
    return np.concatenate([taps[::-1], taps])
