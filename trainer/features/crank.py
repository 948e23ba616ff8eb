"""The crank's kinetic energy against angle, from the times of the trigger wheel's teeth."""

from typing import Annotated, ClassVar

from pydantic import Field

from crankwise.codegen.acquisition.timed import CRANK_SPEED, CrankWindow, timed_of
from crankwise.codegen.acquisition.timed.crank import SPEED_BITS
from crankwise.codegen.acquisition.timed.settings import MAX_SEGMENTS
from crankwise.codegen.acquisition.wheel import Wheel
from crankwise.codegen.program import Quantity
from crankwise.codegen.stages.crank import SQUARE_SHIFT, KineticEnergy
from crankwise.trainer.config import SettingError
from crankwise.trainer.config.section import Window
from crankwise.trainer.features.channel import Feature, Inputs
from crankwise.trainer.features.feature_set import FeatureSet

CURVE = "crank energy"
SEGMENTS = 20  # at most, by default; more cost RAM, and add only the timing's noise
FINEST_SEGMENT_DEG = 12  # by default; the crank's inertia smooths away any finer detail
STROKE_DEG = 180
RECORD_MARGIN_DEG = 36  # the window keeps so far from a record's ends, to leave room for its teeth
SHARE_BEFORE_TDC = 2 / 3  # of a firing interval; it shows the load that the burn works against


class Crank(FeatureSet):
    name: ClassVar[str] = "crank"
    default_estimates = ("ca50", "imep_bar")
    default_kind = "small_mlp"
    stand_in_kind = "ridge"
    wants_speed = True
    needs_signal = False
    needs_teeth = True

    crank_window_deg: Window | None = None
    crank_segment_deg: Annotated[float, Field(ge=1, le=90)] | None = None

    def needs_only_the_window(self, window_is_stated: bool) -> bool:
        return True

    def crank_window(self, wheel: Wheel, cycle_deg: int, cylinders: int) -> CrankWindow:
        """By default up to the next cylinder's TDC, or on one cylinder nearly the whole cycle."""
        furthest_deg = cycle_deg / 2 - RECORD_MARGIN_DEG
        interval_deg = cycle_deg / cylinders
        start_deg, stop_deg = self.crank_window_deg or (
            -min(SHARE_BEFORE_TDC * max(interval_deg, STROKE_DEG), furthest_deg),
            min(interval_deg, furthest_deg),
        )
        if max(-start_deg, stop_deg) > cycle_deg / 2:
            raise SettingError(
                f"[features] crank_window_deg must lie within {cycle_deg // 2} degrees of TDC."
            )
        width_deg = stop_deg - start_deg
        segment_deg = self.crank_segment_deg or max(
            width_deg / SEGMENTS, FINEST_SEGMENT_DEG, wheel.pitch_deg
        )
        segments = int(round(width_deg / segment_deg, 6))
        if not 2 <= segments <= MAX_SEGMENTS:
            raise SettingError(
                f"[features] crank_window_deg holds {segments} segments of {segment_deg:g} "
                f"degrees, and needs 2 to {MAX_SEGMENTS}. Change it, or crank_segment_deg."
            )
        return CrankWindow(start_deg=start_deg, segment_deg=segment_deg, segments=segments)

    def add_features(self, inputs: Inputs) -> list[Feature]:
        timed = timed_of(inputs.signal)
        if not (timed and timed.crank):
            raise SettingError(
                'the set "crank" needs the tooth times, which are read only if [features] set '
                "names it."
            )
        window = timed.crank
        stage = inputs.graph.add(KineticEnergy(name="crank_energy", inputs=(CRANK_SPEED,)))
        scale = 2.0 ** (SQUARE_SHIFT - 2 * SPEED_BITS)
        features = []
        for number in range(window.segments):
            angle = window.start_deg + (number + 0.5) * window.segment_deg
            meaning = Quantity(name=f"crank_energy_at_{angle:.1f}", unit="rpm^2", scale=scale)
            features.append(Feature(stage, number, meaning, CURVE, on_curve=True))
        meaning = Quantity(name="mean_crank_energy", unit="rpm^2", scale=scale)
        # Several cylinders even out each other's work, so that their pistons' mass stands out.
        scales = CURVE if inputs.signal.cylinders > 1 else ""
        return [*features, Feature(stage, window.segments, meaning, meaning.name, scales=scales)]
