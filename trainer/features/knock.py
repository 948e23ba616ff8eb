"""How loudly the block rings after the burn, in bands that stay fixed in hertz at any speed."""

import math
from dataclasses import replace
from itertools import pairwise, product
from typing import Annotated, ClassVar

import numpy as np
from pydantic import AfterValidator, Field

from crankwise.codegen.fixed import shift_to_fit
from crankwise.codegen.spectrum import add_spectrum_in_time
from crankwise.codegen.stages.bins import Bands, highest_powers
from crankwise.codegen.stages.ratios import Logarithm
from crankwise.codegen.stages.retiming import RunningSum
from crankwise.trainer.config import SettingError
from crankwise.trainer.config.section import Window
from crankwise.trainer.features.channel import Channel, Feature, Inputs, Span, log_feature
from crankwise.trainer.features.feature_set import FeatureSet, Round

KNOCK_BAR = "knock_bar"

RATE_HZ = 32_000  # holds the first four modes of a car engine's chamber
LONE_FRAME_STEPS = 192  # 6 ms, in which knock dies away
FRAME_STEPS = 96  # a shorter frame could not tell the chamber's ringing from the block's own
HOP_STEPS = 32  # 1 ms, so that knock is loudest near the middle of one frame
MOST_FRAMES = 4  # which cover those 6 ms
NARROWEST_BAND_HZ = math.ceil(RATE_HZ / FRAME_STEPS)  # a frame's bin
LOWEST_HZ = 1000  # the first mode of a bore of half a metre
NARROWEST_WINDOW_DEG = 5
HANN_RMS = math.sqrt(3 / 8)
# Of the ADC's full scale, added to each band's RMS. In plain decibels, the noise of the quiet bands
# would count as much as knock does.
FLOOR_SHARE = 1 / 250

# What cross-validation tries. The first of each is the plain choice.
# Frames tell knock from a valve that strikes in the window, whose ringing dies sooner.
FRAME_COUNTS = (1, 3)
WINDOWS_DEG = ((-5.0, 55.0), (-5.0, 25.0), (10.0, 55.0), (-15.0, 35.0))
# All of a car engine's modes; only its first, for a slow sensor; and those of a wide bore.
BANDS_HZ = ((4000.0, 14700.0), (4000.0, 9300.0), (1700.0, 7000.0))
BAND_COUNTS = (16, 8)


def _rising(band_hz: tuple[float, float]) -> tuple[float, float]:
    if band_hz[1] - band_hz[0] < NARROWEST_BAND_HZ:
        raise ValueError(f"the second value must be {NARROWEST_BAND_HZ} Hz or more above the first")
    return band_hz


Hertz = Annotated[float, Field(ge=LOWEST_HZ, le=RATE_HZ // 2)]


class Knock(FeatureSet):
    name: ClassVar[str] = "knock"
    default_estimates = (KNOCK_BAR,)
    clear_gain = 0.05  # most of the error cannot be heard, so no choice lowers it by much
    wants_speed = True
    needs_speed = True

    knock_frames: Annotated[int, Field(ge=1, le=MOST_FRAMES)] | None = None
    knock_window_deg: Window | None = None
    knock_band_hz: Annotated[tuple[Hertz, Hertz], AfterValidator(_rising)] | None = None
    knock_bands: Annotated[int, Field(ge=1, le=48)] | None = None

    @property
    def lowest_hz(self) -> float:
        return (self.knock_band_hz or BANDS_HZ[0])[0]

    def default_window_deg(self, firing_gap_deg: float) -> tuple[float, float]:
        return (-5.0, 55.0)

    def needs_only_the_window(self, window_is_stated: bool) -> bool:
        return True

    def choices(self, samples: int, window_deg: tuple[float, float]) -> list[Round]:
        # Together, since a window that shuts a valve out needs no frames to tell it from knock.
        frames_and_windows: Round = [
            {"knock_frames": count, "knock_window_deg": window}
            for count, window in product(FRAME_COUNTS, _windows_within(window_deg))
        ]
        return [
            frames_and_windows,
            [{"knock_band_hz": band_hz} for band_hz in BANDS_HZ],
            [{"knock_bands": count} for count in BAND_COUNTS],
        ]

    def add_features(self, inputs: Inputs) -> list[Feature]:
        return [channel.named(band) for channel in inputs.channels for band in self._bands(channel)]

    def _bands(self, channel: Channel) -> list[Feature]:
        """In decibels, since heavy knock lies so far out in amplitude that it would be refused."""
        frames = self.knock_frames or FRAME_COUNTS[0]
        length = LONE_FRAME_STEPS if frames == 1 else FRAME_STEPS
        bin_hz = RATE_HZ / length
        window = self._window(channel)
        edges = self._band_edges(bin_hz)
        sums = channel.add(RunningSum, "sums", channel.adc, start=window.start, stop=window.stop)
        peak = channel.graph.bounds(channel.adc).peak
        spectrum = add_spectrum_in_time(
            channel.graph,
            sums,
            peak=peak,
            step_at_1_rpm=6 * channel.samples_a_degree / RATE_HZ,
            length=length,
            frames=frames,
            hop=HOP_STEPS,
            lowest_bin=edges[0],
        )
        bins = spectrum.of_every_piece(spectrum.bins(edges[0], edges[-1] - 1))
        highest = max(highest_powers(bins, channel.graph.bounds(spectrum.name).peak))
        shift = shift_to_fit(highest * len(bins), 2**61)
        bands = channel.add(
            Bands,
            "knock_bands",
            spectrum.name,
            bins=bins,
            widths=np.tile(np.diff(edges), frames),
            pieces=1,
            shift=shift,
        )

        # So that each is the band's RMS over its frame.
        taper_rms = HANN_RMS if frames > 1 else 1.0
        scale = 2 ** (shift / 2) / spectrum.gain * math.sqrt(2) / length / taper_rms
        floor = round(FLOOR_SHARE * peak / scale)
        levels = channel.add(Logarithm, "log_knock_bands", bands, offset=floor)

        features = []
        for column, (frame, (first, end)) in enumerate(product(range(frames), pairwise(edges))):
            name = f"ringing_{first * bin_hz:.0f}_{end * bin_hz:.0f}_hz"
            if frames > 1:
                name += f"_frame_{frame + 1}"
            band = log_feature(levels, column, name, scale, group="ringing")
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

    def _band_edges(self, bin_hz: float) -> list[int]:
        """The first bin of each band, and the one after the last."""
        first, end = (math.floor(hz / bin_hz + 0.5) for hz in self.knock_band_hz or BANDS_HZ[0])
        count = min(self.knock_bands or BAND_COUNTS[0], end - first)
        return [first + (end - first) * number // count for number in range(count + 1)]


def _windows_within(window_deg: tuple[float, float]) -> list[tuple[float, float]]:
    """The usual windows for knock, cut to `[features] window_deg`; or else that window itself."""
    first_deg, last_deg = window_deg
    cut = [(max(start, first_deg), min(stop, last_deg)) for start, stop in WINDOWS_DEG]
    return [each for each in cut if each[1] - each[0] >= NARROWEST_WINDOW_DEG] or [window_deg]
