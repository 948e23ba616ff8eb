"""Opens the model.json of release 0.1.0, which holds digests of its config in place of plans."""

import hashlib
from typing import Any

from pydantic_core import to_json

from crankwise.codegen.program import Program
from crankwise.project.documents import Document
from crankwise.trainer.config import Config
from crankwise.trainer.features import feature_plan

# The keys that were hashed, in the release's order and with the release's defaults. Never change
# these: a key that was left out meant the value here, whatever it means today.
DEFAULTS: dict[str, Document] = {
    "engine": {
        "bore_mm": None,
        "stroke_mm": None,
        "rod_mm": None,
        "compression_ratio": None,
        "pin_offset_mm": 0.0,
        "strokes": 4,
        "firing_order": [1],
        "firing_intervals_deg": [],
    },
    "data": {
        "files": None,
        "test_files": [],
        "simulated": False,
        "layout": "continuous",
        "decimal": None,
        "signal": [],
        "counts_per_unit": [],
        "counts_at_zero": 0,
        "adc_bits": 12,
        "pressure": [],
        "bar_per_unit": 1.0,
        "speed": None,
        "speed_rpm": None,
        "samples_per_cycle": None,
        "tdc_deg": 360.0,
        "tdc_offset_deg": 0.0,
        "angle": None,
        "time": None,
        "sample_rate_hz": None,
        "crank": None,
        "wheel": None,
        "crank_edge": "rising",
        "index": None,
        "cam": None,
        "cam_deg": None,
        "window_samples": None,
        "hop_samples": None,
        "resample_hz": None,
    },
    "labels": {
        "source": "ca50",
        "column": None,
        "pattern": None,
        "table": None,
        "table_tdc_deg": 0.0,
        "classes": [],
        "ca50_limits_deg": [],
        "gamma": 1.32,
        "charge_temperature_k": 400.0,
        "pegging": "polytropic",
        "pegging_deg": None,
        "pegging_bar": 1.0,
        "burn_window_deg": [-60.0, 90.0],
        "smoothing_deg": 0.6,
        "misfire_heat": 0.2,
        "loss_angle_deg": 0.7,
        "check_pressure": True,
    },
    "features": {
        "set": ["spectral"],
        "peak_bins": [1, 512],
        "low_bins": [1, 80],
        "window_deg": [-10.0, 50.0],
        "segment_deg": None,
        "envelopes": None,
        "augment": True,
        "bands": None,
        "band_bins": None,
        "band_spacing": None,
        "psd_samples": None,
        "spectral_shape": True,
        "wavelet": "db4",
        "depth": 4,
        "rocket": "rocket",
        "kernels": 1000,
        "average_samples": 1,
        "standardise": False,
        "difference": False,
        "with_speed": False,
        "select": "none",
        "keep": None,
    },
    "model": {
        "kind": "mlp",
        "parameters": {},
        "estimate": None,
        "per_cylinder": True,
        "weight_bits": None,
        "backend": "crankwise",
        "trees": "auto",
    },
    "training": {
        "seed": 0,
        "test_share": 0.2,
        "balance": "undersample",
        "costs": [],
    },
    "tuning": {
        "method": "none",
        "trials": 30,
        "folds": 10,
        "objective": "macro_f1",
    },
}
TIMED_KEYS = ("block_samples", "sample_rate_hz", "wheel", "timer_hz", "tdc_deg")


def changed_since_release(program: Program, config: Config) -> list[str]:
    """The sections of the config that are not as they were when 0.1.0 trained this program."""
    assert program.signal
    stated = {name: _stated(config, name) for name in DEFAULTS}
    # A feature set checks and normalises its own keys.
    resolved = feature_plan(config).settings
    stated["features"] |= {key: resolved[key] for key in stated["features"] if key in resolved}
    stated["data"]["counts_at_zero"] = program.signal.counts_at_zero  # now applied at generation

    texts = {}
    for name, values in stated.items():
        defaults = DEFAULTS[name]
        unlike_default = {
            key: value
            for key, value in (defaults | values).items()
            if key not in defaults or value != defaults[key]
        }
        if unlike_default:
            texts[name] = to_json({name: unlike_default})
    if config.name != "engine":
        texts["name"] = to_json({"name": config.name})
    if config.target.wheel:
        target = config.target.model_dump(mode="json")
        texts["target"] = to_json({key: _as_released(key, target[key]) for key in TIMED_KEYS})

    now = {name: hashlib.sha256(text).hexdigest()[:16] for name, text in texts.items()}
    before = program.origin["config"]
    changed = {name for name in now.keys() | before.keys() if now.get(name) != before.get(name)}

    # All the rest of [firmware] is now applied at generation.
    changed.discard("firmware")
    if config.firmware.checks != bool(program.checks):
        changed.add("firmware")
    if _window_changed(program, stated["features"]):
        changed.add("features")
    return sorted(changed)


def _stated(config: Config, name: str) -> Document:
    """The keys that the user wrote in a section, with their values as the release held them."""
    values = getattr(config, name).model_dump(mode="json", exclude_unset=True)
    return {key: _as_released(key, value) for key, value in values.items()}


def _as_released(key: str, value: Any) -> Any:
    if key == "wheel" and value:
        positions = value["positions"]
        missing = value["missing"]
        is_one_gap_at_the_end = missing == list(range(positions - len(missing), positions))
        return [positions, len(missing)] if is_one_gap_at_the_end else value
    if key == "estimate" and len(value) == 1:
        return value[0].lower()
    return value


def _window_changed(program: Program, features: Document) -> bool:
    """The digests miss a `window_deg` that equals its default, which `phasing` did not use."""
    model = program.origin["results"]["model"]
    was_stated = "window_deg" not in model["chosen_features"]
    return "phasing" in model["set"] and was_stated != ("window_deg" in features)
