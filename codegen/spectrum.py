"""Plans the cheapest way to the DFT bins that a feature set needs: decimate as far as they allow, then FFT."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import linprog

from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Floats, Ints, nearest
from crankwise.codegen.ir.graph import Graph
from crankwise.codegen.stages.fft import Fft
from crankwise.codegen.stages.records import Taper
from crankwise.codegen.stages.samples import Decimate

ALIAS_REJECTION_DB = 60.5
MAX_DROOP = 4.0  # undoing more would cost the lowest bins' weights too many bits
MAX_TAPS = 128
MAX_GAIN = 2**17


@dataclass(frozen=True)
class Spectrum:
    """An FFT in a graph, and how to read the record's DFT from it."""

    name: str
    length: int
    fft: Fft
    response: Floats
    """The gain of filtering and decimating at each bin, from 0 to the highest that was asked for."""

    @property
    def gain(self) -> float:
        """Integer magnitude per unit of DFT magnitude."""
        return float(self.fft.gain * self.response.min() * 0.99 * INT16_MAX / 65536)

    def bins(self, first: int, last: int) -> Ints:
        """The table for these bins, inclusive. Bin 0 reads as zero, since the mean is removed."""
        bins = np.arange(first, last + 1)
        bins = np.minimum(bins, self.length - bins)
        # The real transform is cos(a) Z[k] + i sin(a) conj(Z[-k]), but for a phase that no feature needs.
        angles = np.pi * (bins / self.fft.length + 0.25) * (self.fft.length % 2 == 0)
        weights = (bins > 0) * self.gain * 65536 / (self.fft.gain * self.response[bins])
        places = self.fft.places
        points = places[bins % len(places)], places[-bins % len(places)]
        return np.stack(
            [*points, nearest(weights * np.cos(angles)), nearest(weights * np.sin(angles))], axis=1
        )


def add_spectrum(graph: Graph, samples: str, highest_bin: int) -> Spectrum:
    length, peak = len(graph.bounds(samples)), graph.bounds(samples).peak
    highest_bin = min(highest_bin, length // 2)
    factor, taps, shift = _cheapest_plan(length, highest_bin, peak)
    fft = Fft(
        name=graph.unused("fft"),
        inputs=(graph.unused("decimate"),),
        length=length // factor,
        shift=shift,
    )
    places, paired = fft.input_places, fft.length % 2 == 0
    graph.add(
        Decimate(
            name=fft.inputs[0],
            inputs=(samples,),
            taps=taps,
            factor=factor,
            places=places,
            paired=paired,
        )
    )
    return Spectrum(
        graph.add(fft), length, fft, _response(taps, length)[: highest_bin + 1] / factor
    )


def add_tapered_spectrum(graph: Graph, record: str, length: int) -> Spectrum:
    """Of a stored record, in Hann-windowed pieces of even length that overlap by half."""
    samples, peak = len(graph.bounds(record)), graph.bounds(record).peak
    pieces = (samples - length) // (length // 2) + 1
    fft = Fft(
        name=graph.unused("fft"), inputs=(graph.unused("taper"),), length=length, pieces=pieces
    )
    fft = fft.model_copy(update={"shift": _shift_before(fft, peak * INT16_MAX)})
    order = (2 * np.argsort(fft.input_places)[:, None] + np.arange(2)).ravel()
    hann = nearest(INT16_MAX * np.sin(np.pi * order / length) ** 2)
    graph.add(
        Taper(
            name=fft.inputs[0],
            inputs=(record,),
            samples=order,
            weights=hann,
            pieces=pieces,
            hop=length // 2,
        )
    )
    return Spectrum(graph.add(fft), length, fft, np.full(length // 2 + 1, float(INT16_MAX)))


def _response(taps: Ints, length: int) -> Floats:
    return np.abs(np.fft.fft(taps, length))


@cache
def _cheapest_plan(length: int, highest_bin: int, peak: int) -> tuple[int, Ints, int]:
    plans = []
    for factor in (1, *range(2, 17, 2)):
        if length % factor or (factor > 1 and length // factor <= max(2 * highest_bin, 4)):
            continue
        fft = Fft(name="trial", inputs=(), length=length // factor)
        gain = min(2**30 // peak, MAX_GAIN)
        shift = _shift_before(fft, gain * peak)
        taps = (
            np.array([min(gain >> shift, INT16_MAX) or 1])
            if factor == 1
            else _low_pass(length, factor, highest_bin, gain)
        )
        if taps is not None:
            # Roughly Cortex-M4 instructions.
            butterflies = sum(
                7 + 2 * radix if radix <= 5 else 14 * radix for radix, *_ in fft.passes
            )
            plans.append(
                (
                    fft.length * (len(taps) * 0.75 + 2) + fft.points * butterflies,
                    factor,
                    taps,
                    shift * (factor > 1),
                )
            )
    return min(plans, key=lambda plan: plan[0])[1:]


def _shift_before(fft: Fft, peak: int) -> int:
    """What leaves room for the FFT's growth. The bins' weights need a spare factor too."""
    trial = 2**40
    largest_input = int(
        trial * INT32_MAX / max(fft.growth(trial)[0], 1.02 * fft.growth(trial)[1]) * 0.99
    )
    return max(0, math.ceil(math.log2(peak / largest_input)))


def _low_pass(length: int, factor: int, highest_bin: int, gain: int) -> Ints | None:
    """The shortest filter that keeps everything which folds onto a bin far enough below that bin.

    Droop is undone bin by bin, so the pass band need not be flat, and frequencies that fold onto no bin are free.
    """
    kept, bins = length // factor, np.arange(1, highest_bin + 1)
    aliases = np.arange(1, factor)[:, None] * kept + bins
    # Kaiser's rule for a flat pass band; ours needs about half of that.
    usual = (ALIAS_REJECTION_DB - 8) / (14.36 * (kept - 2 * highest_bin) / length)
    for count in range(4 * math.ceil(max(factor, 0.3 * usual) / 4), min(MAX_TAPS, length) + 1, 4):
        coarse = np.unique(nearest(np.linspace(0, highest_bin - 1, 3 * count // factor + 24)))
        shape = _least_aliasing(count, bins[coarse] / length, aliases[:, coarse] / length)
        taps = nearest(
            shape * min((gain - count) / np.abs(shape).sum(), INT16_MAX / np.abs(shape).max())
        )
        response = _response(taps, length)
        rejected = (response[aliases] * 10 ** (ALIAS_REJECTION_DB / 20) <= response[bins]).all()
        if rejected and np.abs(taps).sum() <= MAX_DROOP * response[bins].min():
            return taps
    return None


def _least_aliasing(count: int, kept: Floats, aliases: Floats) -> Floats:
    """Symmetric taps with the widest margin below the allowed aliasing. Frequencies are in cycles a sample."""

    def amplitudes(frequencies: Floats) -> Floats:
        return 2 * np.cos(2 * np.pi * frequencies.reshape(-1, 1) * (np.arange(count // 2) + 0.5))

    passed, folded = amplitudes(kept), amplitudes(aliases) * 10 ** (ALIAS_REJECTION_DB / 20)
    allowed = np.tile(passed, (len(aliases), 1))
    # The unknowns are half the taps, which in all add up to 1, and the margin.
    limits = np.vstack([folded - allowed, -folded - allowed, 2.5 / MAX_DROOP - passed])
    margins = np.arange(len(limits)) < 2 * len(folded)
    solved = linprog(
        [0] * (count // 2) + [-1],
        A_ub=np.column_stack([limits, margins]),
        b_ub=np.zeros(len(limits)),
        A_eq=[[2] * (count // 2) + [0]],
        b_eq=[1],
        bounds=[(None, None)] * (count // 2 + 1),
    )
    half = solved.x[:-1] if solved.success else np.ones(count // 2)
    return np.concatenate([half[::-1], half])
