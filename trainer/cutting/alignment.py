"""Checks clocked series against the config, and finds cylinder 1's firing TDC in them."""

from dataclasses import dataclass, field, replace

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.trainer.cutting import plausibility
from crankwise.trainer.cutting.breaks import across_breaks
from crankwise.trainer.cutting.channels import Channels
from crankwise.trainer.cutting.clocked import Clocked, Piece
from crankwise.trainer.cutting.plan import CuttingPlan
from crankwise.trainer.cutting.revolution import AS_STATED, PICTURES, Evidence, Templates, Unclear


@dataclass(frozen=True)
class Alignment:
    clocked: Clocked
    tdc: float
    """The sample of one of cylinder 1's firing TDCs. Windows have theirs in the middle."""
    realigned: bool = False
    profiles: dict[str, Floats] = field(default_factory=dict)


def align(channels: Channels, clocked: Clocked, templates: Templates | None) -> Alignment:
    if clocked.tdc is None:
        return Alignment(clocked, clocked.samples // 2)
    if clocked.length < clocked.samples:
        return Alignment(clocked, clocked.tdc)  # cutting says that it is too short
    try:
        if clocked.crank:
            clocked = across_breaks(channels, clocked, templates)
        clocked, overview = _checked(channels, clocked)
        return _at_firing_tdc(channels, clocked, overview, templates)
    except Unclear as doubt:
        raise channels.error(
            f"it is unclear which revolution fires: {doubt}. {_way_out(channels)}"
        ) from None


def _way_out(channels: Channels) -> str:
    wanted = channels.plan.data.cam
    if channels.cam:
        return f"Check {channels.cam.name!r} and the cam's timing, or record the pressure too."
    if wanted:
        return f"Record the cam signal {wanted!r} too."
    return (
        "Check [data] tdc_deg and the sensor, or record the pressure or a cam signal too, and "
        "name it under [data]."
    )


def firing_delays(plan: CuttingPlan, samples: int) -> dict[int, int]:
    """How many samples after cylinder 1 each cylinder fires, earliest first."""
    engine = plan.engine
    return {
        cylinder: round(angle / engine.cycle_deg * samples)
        for cylinder, angle in engine.firing_deg.items()
    }


def _checked(channels: Channels, clocked: Clocked) -> tuple[Clocked, Piece]:
    """The series with all pressures on cylinder 1's angle, and an overview of them."""
    plan = channels.plan
    engine = plan.engine
    overview = clocked.overview()
    if plan.check_pressure and not clocked.wraps:
        for pressure in overview.pressures.values():
            plausibility.check_period(plan, channels.recording, pressure, clocked.samples)
    if len(overview.pressures) < 2:
        return clocked, overview

    delays_deg = plausibility.peak_delays_deg(overview.pressures, clocked.samples, engine.cycle_deg)
    if plausibility.peaks_fit(delays_deg, engine.firing_deg, engine.cycle_deg):
        return clocked, overview
    all_at_once = dict.fromkeys(engine.firing_deg, 0.0)
    if clocked.wraps and plausibility.peaks_fit(delays_deg, all_at_once, engine.cycle_deg):
        clocked = _on_common_angle(plan, clocked)
        return clocked, clocked.overview()
    if plan.check_pressure:
        for pressure in overview.pressures.values():
            plausibility.check_shape(channels.recording, pressure)
        plausibility.check_firing_order(plan, channels.recording, delays_deg)
    return clocked, overview


def _on_common_angle(plan: CuttingPlan, clocked: Clocked) -> Clocked:
    """Indicating systems export each cylinder's cycles against its own TDC."""
    delays = firing_delays(plan, clocked.samples)

    def read(start: int, stop: int) -> Piece:
        piece = clocked.piece(start, stop)
        pressures = {
            cylinder: np.roll(bar.reshape(-1, clocked.samples), delays[cylinder], axis=1).ravel()
            for cylinder, bar in piece.pressures.items()
        }
        return replace(piece, pressures=pressures)

    return replace(clocked, read=read)


def _at_firing_tdc(
    channels: Channels, clocked: Clocked, overview: Piece, templates: Templates | None
) -> Alignment:
    assert clocked.tdc is not None
    if channels.plan.engine.strokes == 2:
        return Alignment(clocked, clocked.tdc)
    evidence = Evidence(channels.plan, overview, clocked.samples, clocked.tdc)
    fires_as_stated = evidence.fires_at_tdc(templates)
    if fires_as_stated is None:
        has_pictures = any(key in (templates or {}) for key in PICTURES)
        if has_pictures or (channels.predicting and templates is not None):
            raise Unclear("its two revolutions look alike, or unlike those that were learnt")
        # With no evidence, a recording is taken as it comes.
        return Alignment(
            clocked, clocked.tdc, profiles=evidence.profiles() if clocked.crank else {}
        )

    tdc = clocked.tdc if fires_as_stated else clocked.tdc + clocked.samples / 2
    profiles = replace(evidence, tdc=tdc).profiles()
    if clocked.crank:
        # A recording starts at any gap, so neither revolution is the stated one.
        return Alignment(clocked, tdc, profiles=profiles)
    profiles[AS_STATED] = np.array([float(fires_as_stated)])
    return Alignment(clocked, tdc, realigned=not fires_as_stated, profiles=profiles)
