"""How loudly the block rings after the burn, in bands that stay fixed in hertz at any speed."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator, Field

from crankwise.codegen.fixed import shift_to_fit
from crankwise.codegen.spectrum import add_spectrum_in_time
from crankwise.codegen.stages.bins import Bands, highest_powers
from crankwise.codegen.stages.ratios import Logarithm
from crankwise.codegen.stages.retiming import RunningSum
from crankwise.trainer.config import SettingError
from crankwise.trainer.config.section import Window
from crankwise.trainer.features.channel import Channel, Feature, Span, log_feature
from crankwise.trainer.features.feature_set import FeatureSet, Round
from crankwise.trainer.features.phasing import Phasing

RATE_HZ = 32_000  # holds the first four modes of a car engine's chamber
LENGTH = 192  # 6 ms, in which knock dies away
BIN_HZ = RATE_HZ / LENGTH
LOWEST_HZ = 1000  # the first mode of a bore of half a metre
NARROWEST_WINDOW_DEG = 5

# What cross-validation tries. The first of each is the plain choice.
WINDOWS_DEG = ((0.0, 45.0), (0.0, 25.0), (-10.0, 35.0), (10.0, 55.0))
# All of a car engine's modes; only its first, for a slow sensor; and those of a wide bore.
BANDS_HZ = ((4000.0, 15000.0), (4000.0, 9000.0), (1500.0, 7000.0))
BAND_COUNTS = (11, 6)


def _rising(band_hz: tuple[float, float]) -> tuple[float, float]:
    if band_hz[1] - band_hz[0] < BIN_HZ:
        raise ValueError(f"the second value must be {math.ceil(BIN_HZ)} Hz or more above the first")
    return band_hz


Hertz = Annotated[float, Field(ge=LOWEST_HZ, le=RATE_HZ // 2)]


class Knock(FeatureSet):
    name: ClassVar[str] = "knock"
    default_window_deg = Phasing.default_window_deg  # so that the two sets go in either order
    default_estimates = ("knock_bar",)
    wants_speed = True
    needs_speed = True

    knock_window_deg: Window | None = None
    knock_band_hz: Annotated[tuple[Hertz, Hertz], AfterValidator(_rising)] | None = None
    knock_bands: Annotated[int, Field(ge=1, le=48)] | None = None

    def needs_only_the_window(self, window_is_stated: bool) -> bool:
        return True

    def choices(self, samples: int, window_deg: tuple[float, float]) -> list[Round]:
        windows: list[dict[str, Any]] = [
            {"knock_window_deg": window} for window in _windows_within(window_deg)
        ]
        return [
            windows,
            [{"knock_band_hz": band_hz} for band_hz in BANDS_HZ],
            [{"knock_bands": count} for count in BAND_COUNTS],
        ]

    def channel_features(self, channel: Channel) -> list[Feature]:
        window = self._window(channel)
        edges = self._band_edges()
        sums = channel.add(RunningSum, "sums", channel.adc, start=window.start, stop=window.stop)
        spectrum = add_spectrum_in_time(
            channel.graph,
            sums,
            peak=channel.graph.bounds(channel.adc).peak,
            step_at_1_rpm=6 * channel.samples_a_degree / RATE_HZ,
            length=LENGTH,
            lowest_bin=edges[0],
        )
        bins = spectrum.bins(edges[0], edges[-1] - 1)
        highest = max(highest_powers(bins, channel.graph.bounds(spectrum.name).peak))
        shift = shift_to_fit(highest * len(bins), 2**61)
        bands = channel.add(
            Bands,
            "knock_bands",
            spectrum.name,
            bins=bins,
            widths=np.diff(edges),
            pieces=1,
            shift=shift,
        )
        logs = channel.add(Logarithm, "log_knock_bands", bands)
        # So that each is the band's RMS over the 6 ms.
        scale = 2 ** (shift / 2) / spectrum.gain * math.sqrt(2) / LENGTH
        features = []
        for column, (first, end) in enumerate(pairwise(edges)):
            name = f"ringing_{first * BIN_HZ:.0f}_{end * BIN_HZ:.0f}_hz"
            band = log_feature(logs, column, name, scale, "ringing")
            features.append(replace(band, on_curve=True))
        return features

    def _window(self, channel: Channel) -> Span:
        """The samples of `knock_window_deg`, within those that `channel.adc` gives."""
        first_deg = channel.window_start_deg
        samples = channel.window.stop - channel.window.start
        last_deg = first_deg + samples / channel.samples_a_degree
        window_deg = self.knock_window_deg or _windows_within((first_deg, last_deg))[0]
        start, stop = (round((deg - first_deg) * channel.samples_a_degree) for deg in window_deg)
        # Rounding may carry the end one sample past the window's.
        if start < 0 or stop > samples + 1 or window_deg[1] - window_deg[0] < NARROWEST_WINDOW_DEG:
            raise SettingError(
                f"[features] knock_window_deg must span {NARROWEST_WINDOW_DEG} degrees or more "
                f"within window_deg, which is {first_deg:g} to {last_deg:g}. Change either."
            )
        return Span(channel.window.start + start, channel.window.start + min(stop, samples))

    def _band_edges(self) -> list[int]:
        """The first bin of each band, and the one after the last."""
        first, end = (math.floor(hz / BIN_HZ + 0.5) for hz in self.knock_band_hz or BANDS_HZ[0])
        count = min(self.knock_bands or BAND_COUNTS[0], end - first)
        return [first + (end - first) * number // count for number in range(count + 1)]


def _windows_within(window_deg: tuple[float, float]) -> list[tuple[float, float]]:
    """The usual windows for knock, cut to `[features] window_deg`; or else that window itself."""
    first_deg, last_deg = window_deg
    cut = [(max(start, first_deg), min(stop, last_deg)) for start, stop in WINDOWS_DEG]
    return [each for each in cut if each[1] - each[0] >= NARROWEST_WINDOW_DEG] or [window_deg]
