"""`init`: a commented config with what the files state, and marks on what only the user knows."""

import glob
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.cli.terminal import Document
from crankwise.codegen.errors import InputError
from crankwise.codegen.files import write_files
from crankwise.trainer.cutting import wheel
from crankwise.trainer.cutting.picker import BAR_PER
from crankwise.trainer.cutting.plausibility import likeness_by_lag, period_of
from crankwise.trainer.readers import Channel, Recording, read
from crankwise.trainer.readers.recording import TIME, plain, with_time_column

MARK = "TODO"
ROLES = {
    "time": (TIME, ""),
    "angle": (r"(crank)?angle|theta|cad?|deg\w*", r"deg\w*|°\w*|cad?"),
    "speed": (r".*(rpm|speed).*|n", r"rpm|1/min"),
    "cam": (r"cam.*", ""),
    "crank": (r".*(crank|trigger|wheel|tooth|ckp).*", ""),
    "pressure": (r".*(press|pcyl|druck).*|p\d*", r"bar|[km]?pa|psi"),
    "signal": (r".*(vib|acc|knock|mic).*", r"g|m/s.*"),
    "label": (r"label|class|target", ""),
}
TOO_WIDE = 30  # columns, past which a table holds records and not channels


def _line(key: str, value: Any, remark: str = "") -> str:
    return f"{key} = {json.dumps(value, ensure_ascii=False)}" + f"  # {remark}" * bool(remark)


def _todo(key: str, example: Any, remark: str) -> str:
    return "# " + _line(key, example, f"{MARK}: {remark}")


def _roles(recording: Recording) -> dict[str, list[Channel]]:
    """By name or unit, and in a file without names by what a column looks like."""
    roles: dict[str, list[Channel]] = {role: [] for role in (*ROLES, "other")}
    for number, channel in enumerate(recording.channels):
        role = next((role for role, (name, _) in ROLES.items() if re.fullmatch(name, plain(channel.name))), None)
        unit = channel.unit.lower()
        role = role or next((role for role, (_, units) in ROLES.items() if unit and re.fullmatch(units, unit)), None)
        values = channel.values
        if not role and values.ndim == 1 and len(values) > 100 and np.isfinite(values).all() and not recording.sound:
            if number == 0 and (np.diff(values) > 0).all():
                role = "angle" if 350 < np.ptp(values) < 730 and len(recording.channels) > 2 else "time"
            elif len(recording.channels) <= TOO_WIDE:
                low, middle, high = np.percentile(values, [0.5, 50, 99.5])
                if high - middle > 3 * (middle - low) and (period_of(likeness_by_lag(values)) or 0) > 200:
                    role = "pressure"
                elif (found := wheel.guess_wheel(times := wheel.edges(values))) and wheel.decode(times, *found, None):
                    role = "crank" if found[0] >= 12 else None
        roles[role or "other"].append(channel)
    return roles


def _reference(channels: list[Channel]) -> Any:
    names = [int(channel.name) if channel.name.isdigit() else channel.name for channel in channels]
    return names[0] if len(names) == 1 else names


def _shape(recording: Recording, roles: dict[str, list[Channel]]) -> list[str]:
    channels, time, crank, pressure = recording.channels, roles["time"], roles["crank"], roles["pressure"]
    if len(channels) > TOO_WIDE or (roles["angle"] and len(channels) > 4 and np.ptp(roles["angle"][0].values) < 730):
        if roles["angle"]:
            return [_line("layout", "columns"), _line("angle", _reference(roles["angle"][:1]), "degrees after TDC")]
        return [_line("layout", "rows", "a record a row")]
    rate = next((channel.sample_rate_hz for channel in channels if channel.sample_rate_hz), None)
    lines = [_line("time", _reference(time[:1]))] if time else [f"# The files state {rate:.6g} Hz."] if rate else []
    if crank or not pressure:
        lines = lines or [_todo("sample_rate_hz", 50000, "the files state no rate")]
    if crank:
        guess = wheel.guess_wheel(wheel.edges(crank[0].values))
        teeth = (
            _line("wheel", "{}-{}".format(*guess)) if guess else _todo("wheel", "60-2", "positions and missing teeth")
        )
        tdc = _todo("tdc_deg", 90.0, "from the first tooth after the gap to a TDC")
        return [*lines, _line("crank", _reference(crank[:1])), teeth, tdc]
    if not pressure:
        return [*lines, _line("window_samples", 4096 if recording.sound else 1024, "each window gets a verdict")]
    values = pressure[0].values.ravel()[:1_000_000].astype(float)
    period = period_of(likeness_by_lag(values)) or 0.0
    samples = round(period / 360) * 360
    if not samples or abs(period / samples - 1) > 0.002:
        return [
            _todo("samples_per_cycle", 7200, "samples in 720 degrees"),
            _todo("tdc_deg", 360.0, "first sample to a TDC"),
        ]
    peak = np.resize(values, (len(values) // samples, samples)).mean(axis=0).argmax() * 720 / samples
    return [
        _line("samples_per_cycle", samples, "from the period of the pressure"),
        _todo(
            "tdc_deg", 360.0, f"from the first sample to a TDC. The pressure peaks at {peak:.1f}, a little after one"
        ),
    ]


def _data(recording: Recording, patterns: list[str]) -> tuple[list[str], bool]:
    """The keys of [data], and whether there is cylinder pressure."""
    roles = _roles(recording)
    lines = [_line("files", patterns, "one file is one run"), *_shape(recording, roles)]
    if any(line.startswith("layout") for line in lines):
        return lines, bool(roles["angle"])
    signals = roles["signal"] or (roles["other"] if not roles["pressure"] else [])
    if signals and not recording.sound:
        lines.append(_line("signal", _reference(signals[:8])))
    elif not recording.sound:
        lines.append(_todo("signal", "vibration", "the accelerometer's channel; `label` can do without"))
    if pressure := roles["pressure"]:
        lines.append(_line("pressure", _reference(pressure), "by cylinder" * (len(pressure) > 1)))
        if pressure[0].unit.lower() not in ("bar", *BAR_PER):
            lines.append(_todo("bar_per_unit", 1.0, "the gain, unless the pressure is in bar"))
    lines += [_line(role, _reference(roles[role][:1])) for role in ("speed", "cam") if roles[role]]
    if pressure and not roles["speed"] and not roles["crank"]:
        lines.append(_todo("speed_rpm", 1500, "the engine's speed"))
    return lines, bool(pressure)


def _files(given: list[Path]) -> list[Path]:
    """Folders and patterns too, which not every shell expands."""
    found: list[Path] = []
    for path in given:
        inside = sorted(path.rglob("*")) if path.is_dir() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207
        files = [p for p in inside if p.is_file() and p.name[0] not in ".~" and p.suffix != ".toml"]
        if path.is_dir() and files:
            suffixes = [file.suffix for file in files]
            files = [file for file in files if file.suffix == max(sorted(set(suffixes)), key=suffixes.count)]
        found += [path] if path.is_file() else files or [path]
    return found


def _patterns(files: list[Path], folder: Path) -> list[str]:
    """A pattern for each folder whose files of that kind are all meant, so that later ones join in."""
    patterns = []
    for file in files:
        relative = Path(os.path.relpath(file, folder))
        whole = {p for p in file.parent.iterdir() if p.suffix == file.suffix} <= set(files) and len(files) > 1
        pattern = Path(glob.escape(relative.parent.as_posix())) / f"*{file.suffix}"
        patterns.append((pattern if whole else relative).as_posix())
    return list(dict.fromkeys(patterns))


def init(given: list[Path], out: Path, decimal: str | None) -> Document:
    out = out / "crankwise.toml" if out.is_dir() else out
    if out.exists():
        raise InputError(f"{out} exists. Move it away, or name another file with --out.")
    files = _files(given)
    for file in (file for file in files if not file.is_file()):
        raise InputError(f"{file} is no recording. Check the path.")
    recording = with_time_column(read(files[0], decimal))
    data, has_pressure = _data(recording, _patterns(files, out.parent))
    roles, engine = _roles(recording), []
    if has_pressure:
        examples = {"bore_mm": 84.0, "stroke_mm": 90.0, "rod_mm": 159.0, "compression_ratio": 11.5}
        engine = ["[engine]", *(_todo(key, value, "your engine's") for key, value in examples.items())]
        if (cylinders := len(roles["pressure"])) > 1 and not roles["angle"]:
            order = [1, 3, 4, 2] if cylinders == 4 else list(range(1, cylinders + 1))
            engine.append(_todo("firing_order", order, "your engine's"))
        labels = [
            _todo("classes", ["normal", "late", "very_late"], "from early to late"),
            _todo("ca50_limits_deg", [12, 20], "`crankwise label` helps to choose them"),
        ]
    elif roles["label"] or 'layout = "rows"' in data[1]:
        labels = [_line("from", "column"), _line("column", _reference(roles["label"][:1] or recording.channels[:1]))]
    else:
        source = "folder" if len({file.parent for file in files}) > 1 else "file"
        labels = [_line("from", source, "its name is the class; or column, table")]
    sections = [
        [f"# Fill in each {MARK}, and remove the # before it.", _line("name", "engine", "the prefix of the C")],
        engine,
        ["[data]", *data, *[_line("decimal", decimal)] * bool(decimal)],
        ["[labels]", *labels],
        ["[target]", _line("cpu", "cortex-m4"), _line("clock_mhz", 80)],
    ]
    text = "\n\n".join("\n".join(section) for section in sections if section) + "\n"
    write_files({out: text})
    return {"config": str(out), "files": len(files), "to_supply": re.findall(rf"(?m)^# (\w+) = .*# {MARK}:", text)}
