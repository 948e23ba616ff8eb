"""Log band energies of a Hann-windowed spectrum or averaged PSD, and the moments of that spectrum."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from crankwise.codegen.fixed import INT16_MAX, Ints, shift_to_fit
from crankwise.codegen.spectrum import Spectrum, add_tapered_spectrum
from crankwise.codegen.stages.bins import Bands, highest_powers
from crankwise.codegen.stages.ratios import Logarithm, Ratio
from crankwise.codegen.stages.statistics import MOMENTS, SHAPE_UNIT, Shape
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.features.channel import ChannelFeatures, Feature, feature, log_feature

LOWEST_BIN = 2  # the window spreads the mean into bin 1
SHAPES = {
    "centroid": "mean",
    "rms_frequency": "rms",
    "spectral_skewness": "skewness",
    "spectral_kurtosis": "kurtosis",
}
SPACINGS: dict[str, Any] = {
    "linear": (lambda b: b, lambda x: x),
    "root": (np.sqrt, np.square),
    "log": (np.log, np.exp),
}


def _length(config: Config, samples: int) -> int:
    return min(config.features.psd_samples or samples, samples) // 2 * 2


def choices(config: Config, samples: int) -> list[list[dict[str, Any]]]:
    top = _length(config, samples) // 2
    highest = sorted({max(round(top * 0.75**step), min(top, 8)) for step in range(9)})
    spans: list[dict[str, Any]] = [{"band_bins": (LOWEST_BIN, bin_)} for bin_ in reversed(highest)]
    spacings: list[dict[str, Any]] = [{"band_spacing": spacing} for spacing in SPACINGS]
    return [
        spans,
        spacings,
        [{"bands": count} for count in (30, 12, 20, 40)],
        [{"spectral_shape": s} for s in (True, False)],
    ]


def band_edges(config: Config, length: int) -> Ints:
    """The first bin of each band, and the one after the last."""
    settings = config.features
    first, last = settings.band_bins or (LOWEST_BIN, length // 2)
    first, end = max(first, LOWEST_BIN), min(last, length // 2) + 1
    if first >= end:
        raise SettingError(
            f"[features] band_bins must include one of the bins {LOWEST_BIN} to {length // 2}."
        )
    (warp, unwarp), edges = SPACINGS[settings.band_spacing or "linear"], [first]
    for left in range(min(settings.bands or 30, end - first), 0, -1):
        edges.append(
            max(
                edges[-1] + 1, round(unwarp(warp(edges[-1]) + (warp(end) - warp(edges[-1])) / left))
            )
        )
    return np.array(edges)


def _roots(
    channel: ChannelFeatures,
    spectrum: Spectrum,
    stem: str,
    spans: list[tuple[int, int]],
    shift: int,
) -> str:
    bins = np.vstack([spectrum.bins(first, end - 1) for first, end in spans])
    widths = np.array([end - first for first, end in spans])
    return channel.add(
        Bands,
        stem,
        spectrum.name,
        bins=bins,
        widths=widths,
        pieces=spectrum.fft.pieces,
        shift=shift,
    )


def bands(config: Config, channel: ChannelFeatures) -> list[Feature]:
    length = _length(config, channel.samples)
    edges, spectrum = (
        band_edges(config, length),
        add_tapered_spectrum(channel.graph, channel.record, length),
    )
    first, end, pieces = int(edges[0]), int(edges[-1]), spectrum.fft.pieces
    highest = max(
        highest_powers(spectrum.bins(first, end - 1), channel.graph.bounds(spectrum.name).peak)
    )
    shift = shift_to_fit(highest * pieces * (end - first), 2**61)
    # So that a band's energy is its share of the signal's mean square.
    scale = 2 ** (shift / 2) / spectrum.gain * math.sqrt(16 / 3 / pieces) / length
    found = []
    names = {span: f"band_{span[0]}_{span[1] - 1}" for span in pairwise(edges.tolist())}
    if spans := [span for span, name in names.items() if channel.wanted(name)]:
        logs = channel.add(Logarithm, "log_bands", _roots(channel, spectrum, "bands", spans, shift))
        thirds = [
            ("low", "middle", "high")[3 * list(names).index(span) // len(names)] for span in spans
        ]
        found = [
            log_feature(logs, n, names[span], scale, f"{thirds[n]} bands")
            for n, span in enumerate(spans)
        ]
    if config.features.spectral_shape:
        each = _roots(
            channel, spectrum, "magnitudes", [(b, b + 1) for b in range(first, end)], shift
        )
        total = _roots(channel, spectrum, "total", [(first, end)], shift)
        weights = channel.add(Ratio, "weights", each, total, fraction=15, limit=INT16_MAX)
        unit, higher = (
            2 ** max(0, 19 - end.bit_length()),
            any(map(channel.wanted, list(SHAPES)[2:])),
        )
        fields = {
            "starts": [0],
            "length": end - first,
            "unit": unit,
            "first_bin": first,
            "higher": higher,
        }
        shape = channel.add(Shape, "spectral_shape", weights, **fields)
        for name, moment in SHAPES.items():
            units, step = ("bins", 1 / unit) if moment in ("mean", "rms") else ("", 1 / SHAPE_UNIT)
            found.append(feature(shape, MOMENTS.index(moment), name, units, step, "spectral shape"))
    return found
