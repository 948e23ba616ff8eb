"""The six features of the HCCI study: three spectral peaks, RMS, combustion-window energy and low-band sum."""

import numpy as np

from crankwise.codegen.fixed import Floats, shift_to_fit
from crankwise.codegen.spectrum import add_spectrum
from crankwise.codegen.stages.bins import MagnitudeSum, Peaks, highest_magnitudes
from crankwise.codegen.stages.samples import Energy, Moments
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.features.channel import ChannelFeatures, Feature, feature


def _bins(config: Config, key: str, samples: int) -> tuple[int, int]:
    first, last = getattr(config.features, key)
    first, last = max(first, 1), min(last, samples // 2)
    if first > last:
        raise SettingError(
            f"[features] {key} must include one of the bins 1 to {samples // 2} that a record has."
        )
    return first, last


def spectral(config: Config, channel: ChannelFeatures) -> list[Feature]:
    graph, samples = channel.graph, channel.samples
    start, stop = channel.window
    peak_bins, low_bins = (_bins(config, key, samples) for key in ("peak_bins", "low_bins"))
    peak = graph.bounds(channel.adc).peak

    whole = channel.add(Moments, "moments", channel.adc, start=0, stop=samples)
    window = channel.add(Moments, "window_moments", channel.adc, start=start, stop=stop)
    spectrum = add_spectrum(graph, channel.adc, max(peak_bins[1] + 1, low_bins[1]))
    peaks = channel.add(
        Peaks, "peaks", spectrum.name, bins=spectrum.bins(peak_bins[0] - 1, peak_bins[1] + 1)
    )
    low = spectrum.bins(*low_bins)
    shift = shift_to_fit(int(highest_magnitudes(low, graph.bounds(spectrum.name).peak).sum()))
    low_sum = channel.add(MagnitudeSum, "low_band_sum", spectrum.name, bins=low, shift=shift)
    rms = Energy.widest(graph.unused("rms"), (whole, whole), (samples, samples), peak, root=True)
    energy = Energy.widest(
        graph.unused("window_energy"), (whole, window), (samples, stop - start), peak, root=False
    )
    return [
        *(
            feature(peaks, rank, f"peak{rank + 1}", "counts", 1 / spectrum.gain, "peaks")
            for rank in range(3)
        ),
        feature(graph.add(rms), 0, "rms", "counts", 1 / (rms.gain * samples**0.5)),
        feature(graph.add(energy), 0, "window_energy", "counts^2", 1 / energy.gain),
        feature(low_sum, 0, "low_band_sum", "counts", 2**shift / spectrum.gain),
    ]


def float_features(
    counts: np.ndarray,
    peak_bins: tuple[int, int] = (1, 512),
    low_bins: tuple[int, int] = (1, 80),
    window_deg: tuple[float, float] = (-10, 50),
) -> Floats:
    """The definition of the six features, in float64, for records a row each. Errors are measured against it."""
    samples = counts.shape[1]
    centred = counts - counts.mean(axis=1, keepdims=True)
    magnitudes = np.abs(np.fft.rfft(centred))
    neighbours = np.arange(peak_bins[0] - 1, min(peak_bins[1], samples // 2) + 2)
    band = magnitudes[:, np.minimum(neighbours, samples - neighbours)]
    maxima = band[:, 1:-1] * ((band[:, 1:-1] > band[:, :-2]) & (band[:, 1:-1] >= band[:, 2:]))
    angles = (np.arange(samples) - samples // 2) * 720 / samples
    window = centred[:, (angles >= window_deg[0]) & (angles < window_deg[1])]
    return np.column_stack(
        [
            np.sort(np.pad(maxima, ((0, 0), (3, 0))))[:, :-4:-1],
            centred.std(axis=1),
            (window**2).sum(axis=1),
            magnitudes[:, low_bins[0] : low_bins[1] + 1].sum(axis=1),
        ]
    )
