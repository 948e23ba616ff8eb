"""Log band energies of a Hann-windowed spectrum or averaged PSD, and that spectrum's moments."""

import math
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from crankwise.codegen.fixed import INT16_MAX, shift_to_fit
from crankwise.codegen.spectrum import Spectrum, add_tapered_spectrum
from crankwise.codegen.stages.base import MAX_SAMPLES
from crankwise.codegen.stages.bins import Bands, highest_powers
from crankwise.codegen.stages.ratios import Logarithm, Ratio
from crankwise.codegen.stages.statistics import MOMENTS, SHAPE_UNIT, Shape
from crankwise.trainer.config import SettingError
from crankwise.trainer.config.section import Bins, LowerCase
from crankwise.trainer.features.channel import Channel, Feature, Span, feature, log_feature
from crankwise.trainer.features.feature_set import FeatureSet, Round

LOWEST_BIN = 2  # the Hann window spreads the mean into bin 1
BAND_COUNTS = (30, 12, 20, 40)  # the first is the plain choice
TRIED_TOP_BINS = 9
TOP_BIN_RATIO = 0.75  # from one tried top bin to the next
HANN_POWER_GAIN = 3 / 16  # on one side of the spectrum
FREQUENCY_MOMENTS = {"centroid": "mean", "rms_frequency": "rms"}
HIGHER_MOMENTS = {"spectral_skewness": "skewness", "spectral_kurtosis": "kurtosis"}
# For each spacing, the axis on which the bands are equally wide, and the way back to bins.
SPACINGS: dict[str, Any] = {
    "linear": (float, float),
    "root": (np.sqrt, np.square),
    "log": (np.log, np.exp),
}


class BandEnergies(FeatureSet):
    name: ClassVar[str] = "bands"

    bands: Annotated[int, Field(ge=1, le=256)] | None = None
    band_bins: Bins | None = None
    band_spacing: Annotated[Literal["linear", "root", "log"], LowerCase] | None = None
    psd_samples: Annotated[int, Field(ge=16, le=MAX_SAMPLES, multiple_of=2)] | None = None
    spectral_shape: bool | None = None

    def choices(self, samples: int, window_deg: tuple[float, float]) -> list[Round]:
        nyquist_bin = self._transform_length(samples) // 2
        top_bins = {
            max(round(nyquist_bin * TOP_BIN_RATIO**step), min(nyquist_bin, 8))
            for step in range(TRIED_TOP_BINS)
        }
        return [
            [{"band_bins": (LOWEST_BIN, top)} for top in sorted(top_bins, reverse=True)],
            [{"band_spacing": spacing} for spacing in SPACINGS],
            [{"bands": count} for count in BAND_COUNTS],
            [{"spectral_shape": True}, {"spectral_shape": False}],
        ]

    def channel_features(self, channel: Channel) -> list[Feature]:
        length = self._transform_length(channel.samples)
        edges = self._band_edges(length)
        all_bins = Span(edges[0], edges[-1])
        spectrum = add_tapered_spectrum(channel.graph, channel.record, length, hop=length // 2)
        pieces = spectrum.fft.pieces

        peak = channel.graph.bounds(spectrum.name).peak
        highest = max(highest_powers(spectrum.bins(all_bins.start, all_bins.stop - 1), peak))
        shift = shift_to_fit(highest * pieces * (all_bins.stop - all_bins.start), 2**61)
        # So that a band's energy is its share of the signal's mean square.
        scale = 2 ** (shift / 2) / spectrum.gain / math.sqrt(HANN_POWER_GAIN * pieces) / length

        features = _band_energies(channel, spectrum, edges, shift, scale)
        if self.spectral_shape is not False:
            features += _spectral_shape(channel, spectrum, all_bins, shift)
        return features

    def _transform_length(self, samples: int) -> int:
        length = min(self.psd_samples or samples, samples)
        return length - length % 2

    def _band_edges(self, length: int) -> list[int]:
        """The first bin of each band, and the one after the last."""
        first, last = self.band_bins or (LOWEST_BIN, length // 2)
        first = max(first, LOWEST_BIN)
        end = min(last, length // 2) + 1
        if first >= end:
            raise SettingError(
                f"[features] band_bins must include one of the bins {LOWEST_BIN} to {length // 2}."
            )
        to_axis, to_bin = SPACINGS[self.band_spacing or "linear"]
        count = min(self.bands or BAND_COUNTS[0], end - first)
        edges = [first]
        # What is left is shared out anew each time, since no band is narrower than one bin.
        for bands_left in range(count, 0, -1):
            width = (to_axis(end) - to_axis(edges[-1])) / bands_left
            edge = round(to_bin(to_axis(edges[-1]) + width))
            edges.append(max(edges[-1] + 1, edge))
        return edges


def _add_root_energies(
    channel: Channel, spectrum: Spectrum, name: str, bands: list[Span], shift: int
) -> str:
    return channel.add(
        Bands,
        name,
        spectrum.name,
        bins=spectrum.bins_at(np.concatenate([np.arange(*band) for band in bands])),
        widths=np.array([band.stop - band.start for band in bands]),
        pieces=spectrum.fft.pieces,
        shift=shift,
    )


def _band_energies(
    channel: Channel, spectrum: Spectrum, edges: list[int], shift: int, scale: float
) -> list[Feature]:
    bands = [Span(*pair) for pair in pairwise(edges)]
    names = {band: f"band_{band.start}_{band.stop - 1}" for band in bands}
    wanted = [band for band in bands if channel.is_wanted(names[band])]
    if not wanted:
        return []
    roots = _add_root_energies(channel, spectrum, "bands", wanted, shift)
    logs = channel.add(Logarithm, "log_bands", roots)
    features = []
    for column, band in enumerate(wanted):
        third = ("low", "middle", "high")[3 * bands.index(band) // len(bands)]
        features.append(log_feature(logs, column, names[band], scale, f"{third} bands"))
    return features


def _spectral_shape(channel: Channel, spectrum: Spectrum, bins: Span, shift: int) -> list[Feature]:
    """The moments of frequency, with each bin weighted by its share of the energy."""
    single_bins = [Span(number, number + 1) for number in range(*bins)]
    magnitudes = _add_root_energies(channel, spectrum, "magnitudes", single_bins, shift)
    total = _add_root_energies(channel, spectrum, "total", [bins], shift)
    weights = channel.add(Ratio, "weights", magnitudes, total, fraction=15, limit=INT16_MAX)
    steps_a_bin = 2 ** max(0, 19 - bins.stop.bit_length())
    shape = channel.add(
        Shape,
        "spectral_shape",
        weights,
        starts=[0],
        length=bins.stop - bins.start,
        unit=steps_a_bin,
        first_bin=bins.start,
        higher=any(channel.is_wanted(name) for name in HIGHER_MOMENTS),
    )
    group = "spectral shape"
    features = [
        feature(shape, MOMENTS.index(moment), name, "bins", 1 / steps_a_bin, group)
        for name, moment in FREQUENCY_MOMENTS.items()
    ]
    features += [
        feature(shape, MOMENTS.index(moment), name, "", 1 / SHAPE_UNIT, group)
        for name, moment in HIGHER_MOMENTS.items()
    ]
    return features
