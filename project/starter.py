"""`init`: a commented config with what the files state, and marks on what only the user knows."""

import glob
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.project.documents import Document
from crankwise.trainer import units
from crankwise.trainer.cutting import guesses
from crankwise.trainer.cutting.guesses import Roles
from crankwise.trainer.readers import Channel, ReadOptions, Recording, read
from crankwise.trainer.readers.names import unit_for
from crankwise.trainer.sources import named_files

MARK = "TODO"
EXAMPLE_ENGINE = {"bore_mm": 84.0, "stroke_mm": 90.0, "rod_mm": 159.0, "compression_ratio": 11.5}
MAX_SIGNALS = 8
# Beside a column of angles, more columns than this are cycles and not channels.
MAX_CHANNELS_WITH_ANGLE = 4
# A period this near to a whole number of samples a degree shows a recording clocked by angle.
ANGLE_CLOCK_TOLERANCE = 0.002
SOUND_WINDOW_SAMPLES = 4096
WINDOW_SAMPLES = 1024


def init(given: list[Path], out: Path, options: ReadOptions) -> Document:
    """Write a config for these recordings, going by the first of them."""
    out = out / "crankwise.toml" if out.is_dir() else out
    if out.exists():
        raise InputError(f"{out} exists. Move it away, or name another file with --out.")
    files = named_files(given)
    draft = _Draft(read(files[0], options))
    data = [
        _line("files", _patterns(files, out.parent), "one file is one run"),
        *draft.data(),
        *(_line(key, value) for key, value in options.model_dump(exclude_defaults=True).items()),
    ]
    heading = [
        f"# Fill in each {MARK}, and remove the # before it.",
        _line("name", "engine", "the prefix of the C"),
    ]
    sections = {
        "engine": draft.engine(),
        "data": data,
        "labels": draft.labels(files),
        "features": draft.features(),
        "model": draft.model(),
        "target": draft.target(),
    }
    blocks = [heading, *([f"[{name}]", *lines] for name, lines in sections.items() if lines)]
    text = "\n\n".join("\n".join(block) for block in blocks) + "\n"
    write_files({out: text})
    return {
        "config": str(out),
        "files": len(files),
        "to_supply": re.findall(rf"(?m)^# (\w+) = .*# {MARK}:", text),
        "next": "label" if draft.has_pressure else "build",
    }


def _line(key: str, value: Any, remark: str = "") -> str:
    setting = f"{key} = {json.dumps(value, ensure_ascii=False)}"
    return f"{setting}  # {remark}" if remark else setting


def _todo(key: str, example: Any, remark: str) -> str:
    return "# " + _line(key, example, f"{MARK}: {remark}")


def _reference(channels: list[Channel]) -> Any:
    """How the config names these channels. Columns with no heading go by number."""
    names = [int(channel.name) if channel.name.isdigit() else channel.name for channel in channels]
    return names[0] if len(names) == 1 else names


def _patterns(files: list[Path], folder: Path) -> list[str]:
    """A pattern for each folder whose files of that kind are all meant, so later ones join in."""
    meant = set(files)
    is_whole = {
        (parent, suffix): {path for path in parent.iterdir() if path.suffix == suffix} <= meant
        for parent, suffix in {(file.parent, file.suffix) for file in files}
    }
    patterns = []
    for file in files:
        relative = Path(os.path.relpath(file, folder))
        if len(files) > 1 and is_whole[file.parent, file.suffix]:
            relative = Path(glob.escape(relative.parent.as_posix())) / f"*{file.suffix}"
        patterns.append(relative.as_posix())
    return list(dict.fromkeys(patterns))


class _Draft:
    """The lines of each section, from what one recording shows."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._roles = guesses.roles_of(recording)
        self._layout = _layout_of(recording, self._roles)

    @property
    def has_pressure(self) -> bool:
        if self._layout == "continuous":
            return bool(self._roles.pressure)
        return self._layout == "columns"

    @property
    def _signals(self) -> list[Channel]:
        """Beside a pressure, a channel with no telling name is more likely something else."""
        roles = self._roles
        unnamed = [] if roles.pressure else roles.other
        return (roles.signal or unnamed)[:MAX_SIGNALS]

    @property
    def _has_teeth_alone(self) -> bool:
        return bool(self._roles.crank and not self._signals)

    def engine(self) -> list[str]:
        if not self.has_pressure:
            firing_order = _todo("firing_order", [1, 3, 4, 2], "your engine's; [1] for a single")
            return [firing_order] if self._roles.crank else []
        lines = [_todo(key, value, "your engine's") for key, value in EXAMPLE_ENGINE.items()]
        pressures = self._roles.pressure
        if len(pressures) > 1 and not self._roles.angle:
            order = guesses.firing_order(pressures)
            if order:
                remark = "from the peaks; add any cylinders that have no pressure"
                lines.append(_line("firing_order", order, remark))
            else:
                numbers = list(range(1, len(pressures) + 1))
                lines.append(_todo("firing_order", numbers, "your engine's"))
        return lines

    def data(self) -> list[str]:
        roles = self._roles
        if self._layout == "columns":
            angle = _line("angle", _reference(roles.angle[:1]), "degrees after TDC")
            return [_line("layout", "columns"), angle]
        if self._layout == "rows":
            return [_line("layout", "rows", "a record a row")]
        if roles.crank:
            clocking = self._time() + self._wheel()
        elif roles.pressure:
            clocking = self._angle_clock()
        else:
            clocking = self._windows()
        return clocking + self._channels()

    def _rate_hz(self) -> float | None:
        clocks = filter(None, map(self._recording.stated_clock, self._recording.channels))
        return next((clock.rate_hz for clock in clocks if clock.rate_hz), None)

    def _time(self) -> list[str]:
        if len(self._roles.time) == 1:
            return [_line("time", _reference(self._roles.time))]
        rate_hz = self._rate_hz()
        if rate_hz:
            return [f"# The files state {rate_hz:.6g} Hz."]
        return [_todo("sample_rate_hz", 50000, "the files state no rate")]

    def _wheel(self) -> list[str]:
        guess = self._roles.wheel
        lines = [_line("crank", _reference(self._roles.crank[:1]))]
        origin = "the first tooth after the gap"
        if guess is None:
            lines.append(_todo("wheel", "60-2", "positions and missing teeth"))
        else:
            wheel = guess.crank.wheel
            lines.append(f"wheel = {wheel.toml}")
            if guess.crank.unseen_positions:
                lines.append("# The first tooth after the gap gives no edge here, but it counts.")
            if guess.edge != "rising":
                lines.append(_line("crank_edge", guess.edge))
            if guess.index:
                lines.append(_line("index", _reference([guess.index])))
                origin = "the first tooth at or after the index"
            elif not wheel.short_form:
                origin = "position 0"
        remark = f"from {origin} to cylinder 1's TDC"
        peak_deg = guesses.peak_on_wheel_deg(self._recording, self._roles)
        if peak_deg is not None:
            remark += f". Its pressure peaks at {peak_deg:.0f}, a little after"
        return [*lines, _todo("tdc_deg", 90.0, remark)]

    def _angle_clock(self) -> list[str]:
        pressure = self._roles.pressure[0]
        period = guesses.period_samples(pressure) or 0.0
        samples = round(period / 360) * 360
        if not samples or abs(period / samples - 1) > ANGLE_CLOCK_TOLERANCE:
            return [
                _todo("samples_per_cycle", 7200, "samples in 720 degrees"),
                _todo("tdc_deg", 360.0, "first sample to a TDC"),
            ]
        values = guesses.sample_of(pressure)
        mean = np.resize(values, (len(values) // samples, samples)).mean(axis=0)
        peak_deg = mean.argmax() * 720 / samples
        hint = f"The pressure peaks at {peak_deg:.1f}, a little after one"
        return [
            _line("samples_per_cycle", samples, "from the period of the pressure"),
            _todo("tdc_deg", 360.0, f"from the first sample to a TDC. {hint}"),
        ]

    def _windows(self) -> list[str]:
        rate_hz = self._rate_hz()
        if self._recording.sound and rate_hz:
            timing = [_line("resample_hz", round(rate_hz), "for files at other rates")]
        else:
            timing = self._time()
        samples = SOUND_WINDOW_SAMPLES if self._recording.sound else WINDOW_SAMPLES
        return [*timing, _line("window_samples", samples, "each window gets a verdict")]

    def _channels(self) -> list[str]:
        roles = self._roles
        if self._recording.sound:
            return []
        lines = []
        if self._signals:
            lines.append(_line("signal", _reference(self._signals)))
        elif not roles.crank:
            remark = "the accelerometer's channel; `label` can do without"
            lines.append(_todo("signal", "vibration", remark))
        if roles.pressure:
            remark = "by cylinder" if len(roles.pressure) > 1 else ""
            lines.append(_line("pressure", _reference(roles.pressure), remark))
            if not units.size_of(unit_for(roles.pressure[0], units.PRESSURE), units.PRESSURE):
                lines.append(_todo("bar_per_unit", 1.0, "the gain, unless the pressure is in bar"))
        is_index = roles.wheel and roles.wheel.index in roles.cam
        if roles.cam and not is_index:
            lines.append(_line("cam", _reference(roles.cam[:1])))
            if roles.crank and not roles.pressure:
                remark = "where it rises after cylinder 1's firing TDC, if once a cycle"
                lines.append(_todo("cam_deg", -200.0, remark))
        if roles.speed and not roles.crank:
            lines.append(_line("speed", _reference(roles.speed[:1])))
        elif roles.pressure and not roles.crank:
            lines.append(_todo("speed_rpm", 1500, "the engine's speed"))
        return lines

    def labels(self, files: list[Path]) -> list[str]:
        if self.has_pressure:
            return [
                _todo("classes", ["normal", "late", "very_late"], "from early to late"),
                _todo("ca50_limits_deg", [12, 20], "`crankwise label` helps to choose them"),
            ]
        if self._roles.label or self._layout == "rows":
            column = self._roles.label[:1] or self._recording.channels[:1]
            return [_line("from", "column"), _line("column", _reference(column))]
        source = "folder" if len({file.parent for file in files}) > 1 else "file"
        return [_line("from", source, "its name is the class; or column, table")]

    def features(self) -> list[str]:
        if self._has_teeth_alone:
            return [_line("set", "crank", "tooth times alone; for vibration, name [data] signal")]
        return [_line("set", "phasing" if self.has_pressure else "bands")]

    def model(self) -> list[str]:
        """Tooth times have a default of their own, which suits a few hundred cycles."""
        return [] if self._has_teeth_alone else [_line("kind", "mlp")]

    def target(self) -> list[str]:
        lines = [_line("cpu", "cortex-m4"), _line("clock_mhz", 80)]
        if self._roles.crank and self._signals:
            wheel = self._roles.wheel.crank.wheel.toml if self._roles.wheel else '"60-2"'
            lines += [
                "# For an ECU that samples in time:",
                "# sample_rate_hz = 50000",
                f"# wheel = {wheel}",
            ]
        return lines


def _layout_of(recording: Recording, roles: Roles) -> str:
    column_count = len(recording.channels)
    if roles.angle and column_count > MAX_CHANNELS_WITH_ANGLE:
        spans_one_cycle = np.ptp(guesses.sample_of(roles.angle[0])) < guesses.CYCLE_SPAN_DEG[1]
        if spans_one_cycle or column_count > guesses.TOO_WIDE:
            return "columns"
    return "rows" if column_count > guesses.TOO_WIDE else "continuous"
