"""Which of a four-stroke engine's two revolutions fires.

The evidence, best first: the pressure, a cam at its stated angle, the look of the cam or of the
vibration as training saw it, and on one cylinder the speed, which dips at compression.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.trainer.cutting.clocked import Piece
from crankwise.trainer.cutting.plan import CuttingPlan
from crankwise.trainer.cutting.wheels.edges import pulse_edges

CYCLE_DEG = 720
BINS = 72  # of a profile: 10° each
# The least correlation with a template, in what differs between the revolutions.
LIKENESS = 0.6
# The least RMS of that difference. For the signal it is in natural logarithms of power.
LEAST_CONTRAST = 0.15
# Of the mean power, so that silence has a logarithm.
POWER_FLOOR = 1e-3
# The pressure is compared between the revolutions over so many bins on either side of TDC.
COMPRESSION_BINS = 3
# The mean cosine between the cam's edges and their stated angle, or its opposite.
MIN_CAM_AGREEMENT = 0.5
CAM_STRETCHES = 9
# The speed within so many degrees of TDC is compared with that from here to there on either side.
DIP_DEG = 15
SHOULDER_DEG = (60, 120)
# The dip must be deeper in one revolution by this share of the speed, in this share of cycles.
MIN_DIP = 0.001
MIN_DIP_AGREEMENT = 0.75

PICTURES = ("cam", "signal")
"""Profiles with a value for each bin."""
AS_STATED = "as_stated"
"""A profile of one value: 1 where a run that is clocked by angle fires at the stated TDC."""
SPEED_DIP = "speed_dip"
"""A profile of one value: 1 where the speed dips at the firing TDC, and -1 where at the other."""

Templates = Mapping[str, Any]
"""Profiles that new recordings are matched with."""


class Unclear(Exception):
    """The message says why."""


@dataclass(frozen=True)
class Evidence:
    """A piece of a recording, and one of the two TDCs in it that may be the firing one."""

    plan: CuttingPlan
    piece: Piece
    samples: int
    """In a cycle."""
    tdc: float

    def fires_at_tdc(self, templates: Templates | None) -> bool | None:
        """True at this TDC, False at the other, and None where nothing tells.

        `templates` is None while nothing has been learnt.
        """
        if self.piece.pressures:
            return self._by_pressure()
        if self.piece.cam is not None and self.plan.data.cam_deg is not None:
            return self._by_cam_angle(self.piece.cam, self.plan.data.cam_deg)
        if templates is None:
            # Any revolution does for the first picture, which the other runs will then follow.
            return None if self.piece.signals else self._by_speed()
        verdict = self._by_pictures(templates)
        if verdict is None and _holds(templates, SPEED_DIP):
            verdict = self._by_speed()
        if verdict is None and _holds(templates, AS_STATED):
            verdict = True
        return verdict

    def profiles(self) -> dict[str, Floats]:
        """What this run would teach, if it fires at this TDC."""
        profiles = self._pictures()
        dips_here = self._by_speed()
        if dips_here is not None:
            profiles[SPEED_DIP] = np.array([1.0 if dips_here else -1.0])
        return profiles

    def _by_pressure(self) -> bool:
        lead = 0.0
        for cylinder, pressure in self.piece.pressures.items():
            mean = self._folded(pressure, self.plan.engine.firing_deg[cylinder])
            rise = np.abs(mean - np.median(mean))
            near_tdc = np.arange(-COMPRESSION_BINS, COMPRESSION_BINS)
            lead += rise[near_tdc].sum() - rise[near_tdc + BINS // 2].sum()
        return bool(lead >= 0)

    def _by_cam_angle(self, cam: Floats, cam_deg: float) -> bool:
        edges = pulse_edges(cam, min(len(cam) // self.samples, CAM_STRETCHES))
        offsets = (edges - self.tdc) / self.samples - cam_deg / CYCLE_DEG
        agreement = np.cos(2 * np.pi * offsets).mean() if len(edges) else 0.0
        if abs(agreement) < MIN_CAM_AGREEMENT:
            raise Unclear("the cam does not rise once a cycle near cam_deg")
        return bool(agreement > 0)

    def _by_pictures(self, templates: Templates) -> bool | None:
        pictures = self._pictures()
        if _holds(templates, AS_STATED) and len(self.plan.engine.firing_order) > 1:
            # One loud cylinder could outvote the others, and the bench is known to start alike.
            pictures.pop("signal", None)
        for key, picture in pictures.items():
            score = likeness(picture, templates[key]) if key in templates else 0.0
            if abs(score) >= LIKENESS:
                if key == "cam":
                    _check_cam_polarity(picture, templates[key])
                return score > 0
        return None

    def _by_speed(self) -> bool | None:
        """Compression slows a single cylinder down, and expansion speeds it up, fired or not."""
        cycle_count = self.piece.length // self.samples
        is_single = len(self.plan.engine.firing_order) == 1
        if not (self.plan.data.crank and is_single and cycle_count):
            return None
        assert self.piece.speed is not None
        cycles = self.piece.speed[: cycle_count * self.samples].reshape(cycle_count, -1)
        # The pistons' inertia and the wheel's errors are the same in both turns, and cancel.
        leads = self._dips(cycles, 0) - self._dips(cycles, 360)
        for verdict, signed in ((True, leads), (False, -leads)):
            if (signed > MIN_DIP).mean() >= MIN_DIP_AGREEMENT:
                return verdict
        return None

    def _dips(self, cycles: Floats, at_deg: float) -> Floats:
        """The share by which each cycle is slower at this angle than on either side."""
        after_deg = self._angles() - at_deg
        distance_deg = np.abs((after_deg + 360) % CYCLE_DEG - 360)
        is_shoulder = (distance_deg >= SHOULDER_DEG[0]) & (distance_deg <= SHOULDER_DEG[1])
        is_dip = distance_deg <= max(DIP_DEG, distance_deg.min())
        return 1 - cycles[:, is_dip].mean(axis=1) / cycles[:, is_shoulder].mean(axis=1)

    def _pictures(self) -> dict[str, Floats]:
        pictures = {}
        cam = self.piece.cam
        if cam is not None:
            pictures["cam"] = self._folded((cam - cam.mean()) / (cam.std() or 1))
        if self.piece.signals:
            signal = self.piece.signals[0]
            power = self._folded((signal - signal.mean()) ** 2)
            logs = np.log(power + POWER_FLOOR * power.mean() + 1e-300)
            pictures["signal"] = logs - logs.mean()
        return pictures

    def _angles(self) -> Floats:
        """Of a cycle's samples, after the TDC."""
        return (np.arange(self.samples) - self.tdc) * CYCLE_DEG / self.samples

    def _folded(self, values: Floats, from_deg: float = 0.0) -> Floats:
        """The mean in each bin, from so many degrees after the TDC on."""
        cycle_count = max(len(values) // self.samples, 1)
        mean = np.resize(values, (cycle_count, self.samples)).mean(axis=0)
        bins = np.floor((self._angles() - from_deg) * BINS / CYCLE_DEG + 1e-9).astype(np.int64)
        counts = np.bincount(bins % BINS, minlength=BINS)
        return np.bincount(bins % BINS, mean, BINS) / np.maximum(counts, 1)


def likeness(picture: Floats, template: Any) -> float:
    """1 where the revolutions are as in the template, -1 where exchanged, 0 if nothing shows."""
    ours = picture - np.roll(picture, BINS // 2)
    theirs = np.asarray(template) - np.roll(template, BINS // 2)
    if min(ours.std(), theirs.std()) < LEAST_CONTRAST:
        return 0.0
    return float(np.corrcoef(ours, theirs)[0, 1])


def _check_cam_polarity(picture: Floats, template: Any) -> None:
    """Upside down, a cam differs between the revolutions just as if they were exchanged.

    What the two revolutions share tells these apart. A cam that is high for one whole turn has
    nothing of the kind.
    """
    ours = picture + np.roll(picture, BINS // 2)
    theirs = np.asarray(template) + np.roll(template, BINS // 2)
    if min(ours.std(), theirs.std()) < LEAST_CONTRAST:
        return
    if np.corrcoef(ours, theirs)[0, 1] <= -LIKENESS:
        raise Unclear("its cam signal is upside down against the training runs'")


def learn_templates(profiles: Sequence[Mapping[str, Floats]]) -> dict[str, list[float]] | None:
    """The training runs' mean profiles, but for any that would have misled on one of those runs.

    None where the config alone settles the revolution.
    """
    if not any(profiles):
        return None
    templates = {}
    for key in (*PICTURES, AS_STATED, SPEED_DIP):
        seen = [profile[key] for profile in profiles if key in profile]
        if not seen:
            continue
        mean = np.mean(seen, axis=0).round(3)
        if key in PICTURES:
            misleads = min(likeness(picture, mean) for picture in seen) <= -LIKENESS / 3
        else:
            misleads = bool(np.min(seen) <= 0)
        if not misleads:
            templates[key] = mean.tolist()
    return templates


def _holds(templates: Templates, key: str) -> bool:
    return key in templates and templates[key][0] > 0
