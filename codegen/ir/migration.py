"""Format 1 of `model.json`, which release 0.1.0 wrote, as today's format.

The program gives the same bits as it did. Nothing past this door knows of the old format.
"""

from typing import Any

Fields = dict[str, Any]

_NEW_KINDS = {
    "watch": "sensor_health",
    "within": "limit_check",
    "duels": "one_vs_one_vote",
    "phase": "class_from_limits",
}
_NO_CA50 = -(2**15)


def from_format_1(old: Fields) -> Fields:
    program: Fields = old | {"format_version": 2}
    for part in ("front", "model", "checks"):
        program[part] = [_stage(stage) for stage in old.get(part, [])]
    program["outputs"] = [_output(output) for output in old["outputs"]]
    if old.get("signal"):
        program["signal"] = _signal(old["signal"])
    healthy = program.pop("healthy", [])
    if healthy:
        program |= _debouncing(old["outputs"], healthy)
    return program


def _stage(old: Fields) -> Fields:
    stage = old | {"kind": _NEW_KINDS.get(old["kind"], old["kind"])}
    if old["kind"] == "within":
        stage["rules"] = [_rule(rule, old["inputs"]) for rule in old["rules"]]
    if old["kind"] == "phase":
        stage["absent"] = _NO_CA50
    return stage


def _rule(old: Fields, inputs: list[str]) -> Fields:
    """Rules once had no names, and knew their inputs by number."""
    source, index = old["values"]
    limits, limit_index = old["limits"]
    return {
        "name": inputs[limits].replace("_", " "),
        "source": inputs[source],
        "index": index,
        "limits": inputs[limits],
        "limit_index": limit_index,
        "count": old["count"],
        "upper": old["upper"],
        "status": old["status"],
    }


def _output(old: Fields) -> Fields:
    """CA50 was the one estimate, and was known by the name of its field."""
    if old["field"] == "ca50_centideg":
        return old | {"short_name": "ca50", "estimate": "ca50", "absent": _NO_CA50}
    return old


def _signal(old: Fields) -> Fields:
    signal = dict(old)
    timed = signal.pop("timed", None)
    sample_rate_hz = signal.pop("sample_rate_hz", None)
    if timed:
        signal["acquisition"] = _timed(timed)
    elif sample_rate_hz:
        signal["acquisition"] = {"kind": "windows", "sample_rate_hz": sample_rate_hz}
    else:
        signal["acquisition"] = {"kind": "angle"}
    return signal


def _timed(old: Fields) -> Fields:
    """Its wheel had one gap, it always had an ADC, and angles rested on every tooth."""
    positions = old["positions"]
    missing = list(range(positions - old["missing"], positions))
    kept = ("revolutions", "tdc_deg", "lowest_rpm", "highest_rpm")
    of_the_adc = ("ticks_per_sample", "block_samples", "samples", "taps")
    return {key: old[key] for key in kept} | {
        "kind": "timed",
        "timer_hz": old["sample_rate_hz"] * old["ticks_per_sample"],
        "wheel": {"positions": positions, "missing": missing},
        "sampling": {key: old[key] for key in of_the_adc}
        | {"spans": [[old["start"], old["stop"]]]},
    }


def _debouncing(outputs: list[Fields], healthy: list[int]) -> Fields:
    """Debouncing was a function beside the stages, and is now one of them."""
    verdict = {output["field"]: output for output in outputs}["class_index"]
    stage = {
        "kind": "debounce",
        "name": "debounce",
        "inputs": ["status", verdict["stage"], "set_count", "clear_count"],
        "per_cylinder": True,
        "class_at": verdict["index"],
        "healthy": healthy,
    }
    fault = {
        "field": "fault",
        "stage": "debounce",
        "index": 0,
        "bits": 16,
        "meaning": {"name": "1 while the debounced fault is set"},
    }
    return {"monitors": [stage], "readouts": [fault]}
