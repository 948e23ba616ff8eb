"""Plans the cheapest way to the DFT bins that a feature set needs: decimation, then an FFT."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Floats, Ints, nearest
from crankwise.codegen.ir.graph import Graph
from crankwise.codegen.stages.fft import LARGEST_BUTTERFLY, Fft
from crankwise.codegen.stages.records import Taper
from crankwise.codegen.stages.samples import Decimate

ALIAS_REJECTION_DB = 60.5  # 0.1 %, with a little to spare
ALIAS_REJECTION = 10 ** (ALIAS_REJECTION_DB / 20)
MAX_DROOP = 4.0  # undoing more would cost the lowest bins' weights too many bits
DESIGN_DROOP = 1.6  # leaves room within MAX_DROOP for the taps that are negative
MAX_TAPS = 128
MAX_GAIN = 2**17  # of the filter; more would only be shifted away before the FFT
FACTORS = (1, 2, 4, 6, 8, 10, 12, 14, 16)  # the kernel takes samples in pairs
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
        """`BinStage.bins` for these bins, inclusive. Bin 0 reads as zero, to remove the mean."""
        bins = np.arange(first, last + 1)
        bins = np.minimum(bins, self.length - bins)
        weights = self.gain * 65536 / (self.fft.gain * self.response[bins])
        weights[bins == 0] = 0
        # From packed points Z, the real transform is cos(a) Z[k] + i sin(a) conj(Z[-k]), but for
        # a phase that no feature needs.
        angles = np.zeros(len(bins))
        if self.fft.is_packed:
            angles = np.pi * (bins / self.fft.length + 0.25)
        places = self.fft.places
        columns = [
            places[bins % len(places)],
            places[-bins % len(places)],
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


def add_tapered_spectrum(graph: Graph, record: str, length: int) -> Spectrum:
    """Of a stored record, in Hann-windowed pieces of even `length` that overlap by half."""
    source = graph.bounds(record)
    hop = length // 2
    pieces = (len(source) - length) // hop + 1
    tapered = graph.unused("taper")
    fft = Fft(name=graph.unused("fft"), inputs=(tapered,), length=length, pieces=pieces)
    fft = fft.model_copy(update={"shift": _shift_before(fft, source.peak * INT16_MAX)})
    first_of_pair = 2 * np.argsort(fft.input_places)
    order = np.column_stack([first_of_pair, first_of_pair + 1]).ravel()
    hann = nearest(INT16_MAX * np.sin(np.pi * order / length) ** 2)
    graph.add(
        Taper(name=tapered, inputs=(record,), samples=order, weights=hann, pieces=pieces, hop=hop)
    )
    return Spectrum(graph.add(fft), length, fft, np.full(hop + 1, float(INT16_MAX)))


def _response(taps: Ints, length: int) -> Floats:
    """A filter's gain at each bin of a record."""
    return np.abs(np.fft.fft(taps, length))


def _instructions(fft: Fft, taps: Ints) -> float:
    """Roughly what a Cortex-M4 takes to filter and to transform."""
    per_output = 0.75 * len(taps) + 2
    per_point = sum(
        7 + 2 * sweep.radix if sweep.radix <= LARGEST_BUTTERFLY else 14 * sweep.radix
        for sweep in fft.passes
    )
    return fft.length * per_output + fft.points * per_point


@cache
def _cheapest_decimation(length: int, highest_bin: int, peak: int) -> _Decimation:
    gain = min(2**30 // peak, MAX_GAIN)
    plans = []
    for factor in FACTORS:
        kept, left_over = divmod(length, factor)
        if left_over or (factor > 1 and kept <= max(2 * highest_bin, 4)):
            continue
        fft = Fft(name="trial", inputs=(), length=kept)
        shift = _shift_before(fft, gain * peak)
        if factor == 1:
            # One tap loses nothing by being small, so the FFT needs no shift.
            tap = np.clip([gain >> shift], 1, INT16_MAX)
            plans.append(_Decimation(factor, tap, 0, _instructions(fft, tap)))
            continue
        taps = _low_pass(length, factor, highest_bin, gain)
        if taps is not None:
            plans.append(_Decimation(factor, taps, shift, _instructions(fft, taps)))
    return min(plans, key=lambda plan: plan.instructions)


def _shift_before(fft: Fft, peak: int) -> int:
    """The shift of an input up to `peak` that leaves room for the FFT's growth."""
    trial_peak = 2**40
    growth = fft.growth(trial_peak)
    largest_value = max(growth.intermediate, WEIGHT_HEADROOM * growth.output)
    largest_input = int(trial_peak * INT32_MAX / largest_value * HEADROOM)
    return max(0, math.ceil(math.log2(peak / largest_input)))


def _tap_counts(length: int, factor: int, highest_bin: int) -> range:
    """The lengths of filter that are worth trying, shortest first."""
    transition = (length // factor - 2 * highest_bin) / length  # in cycles a sample
    # Kaiser's rule is for a flat pass band. Without one, about half the taps do.
    kaiser = (ALIAS_REJECTION_DB - 8) / (14.36 * transition)
    fewest = 4 * math.ceil(max(factor, 0.3 * kaiser) / 4)
    return range(fewest, min(MAX_TAPS, length) + 1, 4)


def _low_pass(length: int, factor: int, highest_bin: int, gain: int) -> Ints | None:
    """The shortest filter that keeps everything which folds onto a bin far enough below that bin.

    Droop is undone bin by bin, so the pass band need not be flat. Frequencies that fold onto no
    bin are free. The magnitudes of the taps add up to `gain` at most.
    """
    bins = np.arange(1, highest_bin + 1)
    aliases = np.arange(1, factor)[:, None] * (length // factor) + bins
    for count in _tap_counts(length, factor, highest_bin):
        # The design sees a few bins for each ripple of the response, and the test sees all.
        grid = np.unique(nearest(np.linspace(0, highest_bin - 1, 3 * count // factor + 24)))
        shape = _least_aliasing(count, bins[grid] / length, aliases[:, grid] / length)
        scale = min((gain - count) / np.abs(shape).sum(), INT16_MAX / np.abs(shape).max())
        taps = nearest(shape * scale)
        response = _response(taps, length)
        rejects_aliases = (response[aliases] * ALIAS_REJECTION <= response[bins]).all()
        if rejects_aliases and np.abs(taps).sum() <= MAX_DROOP * response[bins].min():
            return taps
    return None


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
