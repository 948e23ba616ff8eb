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
from crankwise.trainer.cutting import guesses, wheel
from crankwise.trainer.cutting.plausibility import likeness_by_lag, period_of
from crankwise.trainer.readers import Channel, ReadOptions, Recording, read
from crankwise.trainer.sources import named_files

MARK = "TODO"
TIMED = ["# For an ECU that samples in time:", "# sample_rate_hz = 50000", '# wheel = "60-2"']


def _line(key: str, value: Any, remark: str = "") -> str:
    return f"{key} = {json.dumps(value, ensure_ascii=False)}" + f"  # {remark}" * bool(remark)


def _todo(key: str, example: Any, remark: str) -> str:
    return "# " + _line(key, example, f"{MARK}: {remark}")


def _reference(channels: list[Channel]) -> Any:
    names = [int(channel.name) if channel.name.isdigit() else channel.name for channel in channels]
    return names[0] if len(names) == 1 else names


def _shape(recording: Recording, roles: dict[str, list[Channel]]) -> list[str]:
    channels, time, crank, pressure = (
        recording.channels,
        roles["time"],
        roles["crank"],
        roles["pressure"],
    )
    if len(channels) > guesses.TOO_WIDE or (
        roles["angle"] and len(channels) > 4 and np.ptp(roles["angle"][0].values) < 730
    ):
        if roles["angle"]:
            return [
                _line("layout", "columns"),
                _line("angle", _reference(roles["angle"][:1]), "degrees after TDC"),
            ]
        return [_line("layout", "rows", "a record a row")]
    clocks = filter(None, map(recording.stated_clock, channels))
    rate = next((clock.rate_hz for clock in clocks if clock.rate_hz), None)
    lines = (
        [_line("time", _reference(time[:1]))]
        if time
        else [f"# The files state {rate:.6g} Hz."]
        if rate
        else []
    )
    if crank or not pressure:
        lines = lines or [_todo("sample_rate_hz", 50000, "the files state no rate")]
    if crank:
        guess = wheel.guess_wheel(wheel.edges(crank[0].values))
        teeth = (
            _line("wheel", "{}-{}".format(*guess))
            if guess
            else _todo("wheel", "60-2", "positions and missing teeth")
        )
        peak = guesses.peak_after_gap_deg(crank[0], pressure[0]) if pressure else None
        hint = "" if peak is None else f". Its pressure peaks at {peak:.0f}, a little after"
        tdc = _todo(
            "tdc_deg", 90.0, f"from the first tooth after the gap to cylinder 1's TDC{hint}"
        )
        return [*lines, _line("crank", _reference(crank[:1])), teeth, tdc]
    if not pressure:
        lines = (
            [_line("resample_hz", round(rate), "for files at other rates")]
            if recording.sound and rate
            else lines
        )
        return [
            *lines,
            _line(
                "window_samples", 4096 if recording.sound else 1024, "each window gets a verdict"
            ),
        ]
    values = pressure[0].values.ravel()[: guesses.LOOKED_AT].astype(float)
    period = period_of(likeness_by_lag(values)) or 0.0
    samples = round(period / 360) * 360
    if not samples or abs(period / samples - 1) > 0.002:
        return [
            _todo("samples_per_cycle", 7200, "samples in 720 degrees"),
            _todo("tdc_deg", 360.0, "first sample to a TDC"),
        ]
    peak = (
        np.resize(values, (len(values) // samples, samples)).mean(axis=0).argmax() * 720 / samples
    )
    return [
        _line("samples_per_cycle", samples, "from the period of the pressure"),
        _todo(
            "tdc_deg",
            360.0,
            f"from the first sample to a TDC. The pressure peaks at {peak:.1f}, a little after one",
        ),
    ]


def _data(
    recording: Recording, roles: dict[str, list[Channel]], patterns: list[str]
) -> tuple[list[str], bool]:
    """The keys of [data], and whether there is cylinder pressure."""
    lines = [_line("files", patterns, "one file is one run"), *_shape(recording, roles)]
    if any(line.startswith("layout") for line in lines):
        return lines, bool(roles["angle"])
    signals = roles["signal"] or (roles["other"] if not roles["pressure"] else [])
    if signals and not recording.sound:
        lines.append(_line("signal", _reference(signals[:8])))
    elif not recording.sound:
        lines.append(
            _todo("signal", "vibration", "the accelerometer's channel; `label` can do without")
        )
    if pressure := roles["pressure"]:
        lines.append(_line("pressure", _reference(pressure), "by cylinder" * (len(pressure) > 1)))
        if not units.size_of(pressure[0].unit, units.PRESSURE):
            lines.append(_todo("bar_per_unit", 1.0, "the gain, unless the pressure is in bar"))
    lines += [_line("cam", _reference(roles["cam"][:1]))] if roles["cam"] else []
    lines += (
        [_line("speed", _reference(roles["speed"][:1]))]
        if roles["speed"] and not roles["crank"]
        else []
    )
    if pressure and not roles["speed"] and not roles["crank"]:
        lines.append(_todo("speed_rpm", 1500, "the engine's speed"))
    return lines, bool(pressure)


def _patterns(files: list[Path], folder: Path) -> list[str]:
    """A pattern for each folder whose files of that kind are all meant, so that later ones join in."""
    patterns = []
    for file in files:
        relative = Path(os.path.relpath(file, folder))
        whole = {p for p in file.parent.iterdir() if p.suffix == file.suffix} <= set(files) and len(
            files
        ) > 1
        pattern = Path(glob.escape(relative.parent.as_posix())) / f"*{file.suffix}"
        patterns.append((pattern if whole else relative).as_posix())
    return list(dict.fromkeys(patterns))


def init(given: list[Path], out: Path, options: ReadOptions) -> Document:
    out = out / "crankwise.toml" if out.is_dir() else out
    if out.exists():
        raise InputError(f"{out} exists. Move it away, or name another file with --out.")
    files = named_files(given)
    recording = read(files[0], options)
    roles, engine = guesses.roles_of(recording), []
    data, has_pressure = _data(recording, roles, _patterns(files, out.parent))
    if has_pressure:
        examples = {"bore_mm": 84.0, "stroke_mm": 90.0, "rod_mm": 159.0, "compression_ratio": 11.5}
        engine = [
            "[engine]",
            *(_todo(key, value, "your engine's") for key, value in examples.items()),
        ]
        if (cylinders := len(roles["pressure"])) > 1 and not roles["angle"]:
            order = guesses.firing_order(roles["pressure"])
            engine.append(
                _line(
                    "firing_order", order, "from the peaks; add any cylinders that have no pressure"
                )
                if order
                else _todo("firing_order", list(range(1, cylinders + 1)), "your engine's")
            )
        labels = [
            _todo("classes", ["normal", "late", "very_late"], "from early to late"),
            _todo("ca50_limits_deg", [12, 20], "`crankwise label` helps to choose them"),
        ]
    elif roles["label"] or 'layout = "rows"' in data[1]:
        labels = [
            _line("from", "column"),
            _line("column", _reference(roles["label"][:1] or recording.channels[:1])),
        ]
    else:
        source = "folder" if len({file.parent for file in files}) > 1 else "file"
        labels = [_line("from", source, "its name is the class; or column, table")]
    sections = [
        [
            f"# Fill in each {MARK}, and remove the # before it.",
            _line("name", "engine", "the prefix of the C"),
        ],
        engine,
        [
            "[data]",
            *data,
            *(_line(*pair) for pair in options.model_dump(exclude_defaults=True).items()),
        ],
        ["[labels]", *labels],
        [
            "[features]",
            _line("set", "phasing" if has_pressure else "bands"),
            "",
            "[model]",
            _line("kind", "mlp"),
        ],
        [
            "[target]",
            _line("cpu", "cortex-m4"),
            _line("clock_mhz", 80),
            *TIMED * bool(roles["crank"]),
        ],
    ]
    text = "\n\n".join("\n".join(section) for section in sections if section) + "\n"
    write_files({out: text})
    to_supply = re.findall(rf"(?m)^# (\w+) = .*# {MARK}:", text)
    return {
        "config": str(out),
        "files": len(files),
        "to_supply": to_supply,
        "next": "label" if has_pressure else "build",
    }
