"""Plans the cheapest way to the DFT bins that a feature set needs: decimate as far as they allow, then FFT."""

import math
import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.signal.windows import chebwin

from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Floats, Ints, nearest
from crankwise.codegen.graph import Graph
from crankwise.codegen.stages.fft import Fft
from crankwise.codegen.stages.samples import Decimate

ALIAS_REJECTION_DB = 62.0
MAX_DROOP = 4.0  # undoing more would cost the lowest bins' weights too many bits
MAX_TAPS = 128
MIN_TAP_SUM = 2**13  # coarser taps cannot reach the rejection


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
        return np.stack([*points, nearest(weights * np.cos(angles)), nearest(weights * np.sin(angles))], axis=1)


def add_spectrum(graph: Graph, samples: str, highest_bin: int) -> Spectrum:
    length, peak = len(graph.bounds(samples)), graph.bounds(samples).peak
    highest_bin = min(highest_bin, length // 2)
    factor, taps, shift = _cheapest_plan(length, highest_bin, peak)
    record = graph.add(Decimate(name=graph.unused("decimate"), inputs=(samples,), taps=taps, factor=factor))
    fft = Fft(name=graph.unused("fft"), inputs=(record,), length=length // factor, shift=shift)
    return Spectrum(graph.add(fft), length, fft, _response(taps, length)[: highest_bin + 1] / factor)


def _response(taps: Ints, length: int) -> Floats:
    return np.abs(np.fft.fft(taps, length))


@cache
def _cheapest_plan(length: int, highest_bin: int, peak: int) -> tuple[int, Ints, int]:
    plans = []
    for factor in (1, *range(2, 17, 2)):
        if length % factor or (factor > 1 and length // factor <= 2 * highest_bin):
            continue
        fft = Fft(name="trial", inputs=(), length=length // factor)
        shift, gain = _headroom(fft, peak, 1 if factor == 1 else MIN_TAP_SUM)
        taps = np.array([min(gain, INT16_MAX)]) if factor == 1 else _low_pass(length, factor, highest_bin, gain)
        if taps is not None:
            # Roughly Cortex-M4 instructions.
            butterflies = sum(11 + radix if radix <= 5 else 14 * radix for radix, _ in fft.passes)
            plans.append((fft.length * (len(taps) * 0.75 + 2) + fft.points * butterflies, factor, taps, shift))
    return min(plans, key=lambda plan: plan[0])[1:]


def _headroom(fft: Fft, peak: int, least_gain: int) -> tuple[int, int]:
    """The smallest shift before the FFT that allows this filter gain, and the gain that it then allows."""
    trial = 2**40
    # The bins' weights need the spare factor.
    largest_input = int(trial * INT32_MAX / max(fft.growth(trial)[0], 1.02 * fft.growth(trial)[1]) * 0.99)
    shift = max(0, math.ceil(math.log2(least_gain * peak / largest_input)))
    return shift, min(largest_input << shift, INT32_MAX - (1 << shift)) // peak


def _low_pass(length: int, factor: int, highest_bin: int, gain: int) -> Ints | None:
    """The shortest filter that keeps everything which folds onto a bin far enough below that bin.

    Droop is undone bin by bin, so the pass band need not be flat. A Dolph-Chebyshev window whose main
    lobe ends at the first alias is then very nearly the best filter there is.
    """
    kept, bins = length // factor, np.arange(1, highest_bin + 1)
    aliases = np.arange(1, factor)[:, None] * kept + bins
    for count in range(4 * math.ceil(factor / 4), min(MAX_TAPS, length) + 1, 4):
        depth = math.cosh((count - 1) * math.acosh(1 / math.cos(math.pi * (kept - highest_bin) / length)))
        with warnings.catch_warnings(action="ignore"):  # shallow windows are rejected below anyway
            window = chebwin(count, min(20 * math.log10(depth), 120))
        window = window + window[::-1]
        taps = nearest(window * min((gain - count) / window.sum(), INT16_MAX / window.max()))
        response = _response(taps, length)
        rejected = (response[aliases] * 10 ** (ALIAS_REJECTION_DB / 20) <= response[bins]).all()
        if rejected and response[0] <= MAX_DROOP * response[bins].min():
            return taps
    return None
