"""The constants and tables that the fixed C of `firmware_c/cw_engine.h` runs on."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from crankwise.codegen.acquisition.timed import crank, resampling
from crankwise.codegen.acquisition.timed.buffers import Buffers
from crankwise.codegen.acquisition.timed.engine import delay_ticks
from crankwise.codegen.acquisition.timed.pattern import ordinary_runs
from crankwise.codegen.acquisition.timed.schedule import Schedule
from crankwise.codegen.acquisition.timed.spans import Span, Task
from crankwise.codegen.ir.names import ANGLE
from crankwise.codegen.ir.stage_code import Constants

# The sizes in bytes of the C's structs, with 32-bit pointers.
_RULE_BYTES = 20
_PIECE_BYTES = 16
_TERM_BYTES = 6
_BENCH_TOOTH_BYTES = 12
_SPAN_BYTES = 56


def _c_value(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return value if isinstance(value, str) else f"{value}u"


def _array(
    constants: Constants, ctype: str, name: str, rows: Iterable[Mapping[str, Any]], row_bytes: int
) -> str:
    """Store an array of structs. Integers are unsigned; give any other value as text."""
    fields = [{key: _c_value(value) for key, value in row.items()} for row in rows]
    return constants.structs(ctype, name, fields, row_bytes)


def context(schedule: Schedule, constants: Constants) -> dict[str, Any]:
    """Store the tables, and give what the templates fill in."""
    settings = schedule.settings
    buffers = Buffers(schedule)
    constants.kernels.add("engine_tables")
    distinct_rules = list(dict.fromkeys(schedule.rules))
    rule_numbers = np.array([distinct_rules.index(rule) for rule in schedule.rules])
    runs = np.array(ordinary_runs(schedule.rules))
    rules = [rule._asdict() for rule in distinct_rules]
    spans = [
        _span_fields(schedule, number, span, constants) | {"teeth_to_next": teeth_to_next}
        for number, (span, teeth_to_next) in enumerate(
            zip(schedule.spans, schedule.teeth_to_next, strict=True)
        )
    ]
    macros = {
        "CW_TOOTH_RULES": _array(constants, "cw_tooth_rule", "tooth_rules", rules, _RULE_BYTES),
        "CW_RULE_NUMBERS": constants.table("rule_numbers", rule_numbers, 16, signed=False),
        "CW_ORDINARY_RUNS": constants.table("ordinary_runs", runs, 16, signed=False),
        "CW_SPANS": _array(constants, "cw_span", "spans", spans, _SPAN_BYTES),
        "CW_SPAN_COUNT": len(spans),
        "CW_FIRST_DUE_TOOTH": schedule.due_tooth(schedule.spans[0]),
        "CW_TEETH_PER_CYCLE": settings.teeth_per_cycle,
        "CW_MOST_TEETH": schedule.most_teeth,
        "CW_STALL_TICKS": schedule.stall_ticks,
        "CW_SPEED_SHIFT": schedule.speed_shift,
    }
    if settings.sampling:
        macros |= {
            "CW_FILTERS": constants.table("timed_filters", settings.sampling.taps, 16),
            "CW_FED_AT_ONCE": buffers.fed_at_once,
            "CW_DELAY_TICKS": delay_ticks(settings.sampling),
            "CW_ROUGHNESS_PROBES": resampling.PROBES // settings.sampling.window_parts,
        }
    if settings.crank:
        scale = crank.SpeedScale.of(settings)
        shortest_turn, longest_turn = crank.turn_limits(settings)
        macros |= {
            "CW_SEGMENT_NUMERATOR": scale.numerator,
            "CW_SEGMENT_SHIFT": scale.shift,
            "CW_SHORTEST_SEGMENT": str(scale.shortest),
            "CW_CAN_LEARN": "1" if settings.crank.fuel_cut else "0",
            "CW_SHORTEST_TURN_TICKS": shortest_turn,
            "CW_LONGEST_TURN_TICKS": longest_turn,
        }
    return {
        "timed": settings,
        "buffers": buffers,
        "angle_parameter": ANGLE,
        "learning_turns": crank.LEARNING_TURNS,
        "engine_macros": {name: _c_value(value) for name, value in macros.items()},
    }


def _span_fields(
    schedule: Schedule, number: int, span: Span, constants: Constants
) -> dict[str, Any]:
    settings = schedule.settings
    fields: dict[str, Any] = {"task": span.task.value, "teeth": span.teeth}
    if span.task == Task.TURN:
        profile = settings.crank and settings.crank.fuel_cut
        if profile:
            teeth = [
                {"share": str(share), "per_slowness": str(per_slowness), "per_slowing": str(bow)}
                for share, per_slowness, bow in zip(
                    profile.shares[span.turn],
                    profile.shares_per_slowness[span.turn],
                    crank.shares_per_slowing(profile.shares[span.turn]),
                    strict=True,
                )
            ]
            name = f"span_{number}_bench"
            fields["bench"] = _array(constants, "cw_bench_tooth", name, teeth, _BENCH_TOOTH_BYTES)
            fields["first_tooth"] = span.first_tooth % settings.wheel.teeth
        return fields

    fields |= {
        "cylinder": span.cylinder,
        "opens_firing": span.opens_firing,
        "closes_firing": span.closes_firing,
        "firing_teeth": span.firing_teeth,
        "longest_ticks": span.longest_ticks,
    }
    if span.speed_teeth:
        ticks_at_one_rpm = settings.ticks_at_one_rpm(schedule.speed_positions(span))
        fields |= {
            "speed_teeth": span.speed_teeth,
            "ticks_at_one_rpm": ticks_at_one_rpm >> schedule.speed_shift,
        }
    if span.task == Task.SAMPLES:
        pieces = [piece._asdict() for piece in span.pieces]
        return fields | {
            "pieces": _array(constants, "cw_piece", f"span_{number}_pieces", pieces, _PIECE_BYTES),
            "piece_count": len(pieces),
            "first_sample": span.first_sample,
            "is_window": span.is_window,
            "centideg_share": schedule.centideg_share(span),
        }

    terms = [
        term._asdict() | {"weight": str(term.weight)} for angle in span.angles for term in angle
    ]
    term_counts = np.array([len(angle) for angle in span.angles])
    return fields | {
        "terms": _array(constants, "cw_term", f"span_{number}_terms", terms, _TERM_BYTES),
        "term_counts": constants.table(f"span_{number}_term_counts", term_counts, 16, signed=False),
        "first_segment": span.first_segment,
        "segments": len(span.angles) - 1,
        "turn_ratio": schedule.turn_ratio(span),
    }
