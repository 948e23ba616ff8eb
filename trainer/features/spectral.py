"""The HCCI paper's six features: three spectral peaks, RMS, window energy and low-band sum."""

from typing import ClassVar

import numpy as np

from crankwise.codegen.fixed import Floats, shift_to_fit
from crankwise.codegen.spectrum import add_spectrum
from crankwise.codegen.stages.bins import MagnitudeSum, Peaks, highest_magnitudes
from crankwise.codegen.stages.energy import Energy, Moments
from crankwise.trainer.config import SettingError
from crankwise.trainer.config.section import Bins
from crankwise.trainer.features.channel import Channel, Feature, feature
from crankwise.trainer.features.feature_set import FeatureSet

PEAKS = 3


class Spectral(FeatureSet):
    name: ClassVar[str] = "spectral"

    peak_bins: Bins = (1, 512)
    low_bins: Bins = (1, 80)

    def channel_features(self, channel: Channel) -> list[Feature]:
        graph = channel.graph
        samples = channel.samples
        start, stop = channel.window
        first_peak_bin, last_peak_bin = _capped("peak_bins", self.peak_bins, samples)
        first_low_bin, last_low_bin = _capped("low_bins", self.low_bins, samples)

        moments = channel.add(Moments, "moments", channel.adc, start=0, stop=samples)
        window_moments = channel.add(Moments, "window_moments", channel.adc, start=start, stop=stop)

        # A peak is higher than both of its neighbours, so one more bin is needed on either side.
        spectrum = add_spectrum(graph, channel.adc, max(last_peak_bin + 1, last_low_bin))
        peak_bins = spectrum.bins(first_peak_bin - 1, last_peak_bin + 1)
        peaks = channel.add(Peaks, "peaks", spectrum.name, bins=peak_bins)

        low_bins = spectrum.bins(first_low_bin, last_low_bin)
        largest_sum = highest_magnitudes(low_bins, graph.bounds(spectrum.name).peak).sum()
        shift = shift_to_fit(int(largest_sum))
        low_sum = channel.add(
            MagnitudeSum, "low_band_sum", spectrum.name, bins=low_bins, shift=shift
        )

        full_scale = graph.bounds(channel.adc).peak
        rms = Energy.widest(
            graph.unused("rms"), (moments, moments), (samples, samples), full_scale, root=True
        )
        energy = Energy.widest(
            graph.unused("window_energy"),
            (moments, window_moments),
            (samples, stop - start),
            full_scale,
            root=False,
        )
        peak_features = [
            feature(peaks, rank, f"peak{rank + 1}", "counts", 1 / spectrum.gain, "peaks")
            for rank in range(PEAKS)
        ]
        return [
            *peak_features,
            feature(graph.add(rms), 0, "rms", "counts", 1 / (rms.gain * samples**0.5)),
            feature(graph.add(energy), 0, "window_energy", "counts^2", 1 / energy.gain),
            feature(low_sum, 0, "low_band_sum", "counts", 2**shift / spectrum.gain),
        ]


def _capped(key: str, bins: tuple[int, int], samples: int) -> tuple[int, int]:
    """Those of the bins that a record of this length has."""
    first = max(bins[0], 1)
    last = min(bins[1], samples // 2)
    if first > last:
        raise SettingError(
            f"[features] {key} must include one of the bins 1 to {samples // 2} that a record has."
        )
    return first, last


def float_features(
    counts: np.ndarray,
    peak_bins: tuple[int, int] = (1, 512),
    low_bins: tuple[int, int] = (1, 80),
    window_deg: tuple[float, float] = (-10, 50),
) -> Floats:
    """The definition of the six features in float64, against which errors are measured.

    `counts` is shaped (record, sample), and the result (record, 6).
    """
    samples = counts.shape[1]
    centred = counts - counts.mean(axis=1, keepdims=True)
    magnitudes = np.abs(np.fft.rfft(centred))

    with_neighbours = np.arange(peak_bins[0] - 1, min(peak_bins[1], samples // 2) + 2)
    band = magnitudes[:, np.minimum(with_neighbours, samples - with_neighbours)]
    below, middle, above = band[:, :-2], band[:, 1:-1], band[:, 2:]
    maxima = np.where((middle > below) & (middle >= above), middle, 0)
    padded = np.pad(maxima, ((0, 0), (PEAKS, 0)))
    peaks = np.sort(padded)[:, ::-1][:, :PEAKS]

    angles = (np.arange(samples) - samples // 2) * 720 / samples
    window = centred[:, (angles >= window_deg[0]) & (angles < window_deg[1])]
    low_band = magnitudes[:, low_bins[0] : low_bins[1] + 1]
    return np.column_stack(
        [peaks, centred.std(axis=1), (window**2).sum(axis=1), low_band.sum(axis=1)]
    )
