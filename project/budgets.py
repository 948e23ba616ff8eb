"""What the firmware costs, set against the engine cycle and the budgets in `[target]`."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.acquisition.timed import timed_of
from crankwise.codegen.emit.firmware import estimated_flash_bytes, memory_by_stage
from crankwise.codegen.program import Program
from crankwise.project.documents import Document
from crankwise.sim.hostile import hostile_records
from crankwise.sim.targets.cpus import cpu_named
from crankwise.sim.timing import Cost, measure
from crankwise.trainer.config import Config, SettingError

LARGEST_FLASH = 4_000_000


def deadline_rpm(config: Config, program: Program) -> float | None:
    highest, wanted = program.origin.get("highest_rpm"), config.target.max_rpm
    if wanted and highest and wanted < highest:
        raise SettingError(
            f"[target] max_rpm = {wanted:g} is below the {highest:g} rpm in the recordings. Raise it."
        )
    return wanted or highest


def cost_figures(config: Config, program: Program, cost: Cost) -> Document:
    """The deadline is held against the upper bound, and not against the worst that was seen."""
    target, rpm, signal = config.target, deadline_rpm(config, program), program.signal
    assert signal
    clocks = (cost.cycles_bound + cost.trim_cycles) * program.cylinders + cost.timed.clock_cycles
    time_us, deadline_us = clocks / target.clock_mhz, None
    if signal.sample_rate_hz:
        rpm, deadline_us = (
            None,
            1e6 * (config.data.hop_samples or signal.samples) / signal.sample_rate_hz,
        )
    elif rpm:
        deadline_us = 1e6 * signal.cycle_deg / (6 * rpm)
    timing = {
        "cpu": cpu_named(target.cpu).name,
        "clock_mhz": target.clock_mhz,
        "flash_wait_states": target.flash_wait_states,
        "multiply_cycles": cpu_named(target.cpu, target.multiply_cycles).timings.multiply,
        "max_rpm": rpm,
        "instructions_max": max(cost.instructions),
        "instructions_median": int(np.median(cost.instructions)),
        "instructions_bound": cost.instructions_bound,
        "instructions_by_stage": cost.by_stage,
        "clock_cycles_max": cost.cycles,
        "clock_cycles_bound": cost.cycles_bound,
        "clock_cycles_for_gain": cost.trim_cycles,
        "timed_instructions": cost.timed.instructions,
        "timed_clock_cycles": cost.timed.clock_cycles,
        "time_us": time_us,
        "deadline_us": deadline_us,
        "share_of_cycle": deadline_us and time_us / deadline_us,
    }
    if cost.streamed and not timed_of(signal):
        latency_us = cost.streamed.latency_cycles / target.clock_mhz
        timing["streaming"] = {
            "block_samples": target.block_samples,
            "block_us": cost.streamed.block_cycles / target.clock_mhz,
            "latency_us": latency_us,
            "latency_deg": rpm and latency_us * 6e-6 * rpm,
        }
    tables, state = memory_by_stage(program)
    flash = {stage: cost.code_by_stage.get(stage, 0) + size for stage, size in tables.items()}
    return {
        "timing": timing,
        "memory": cost.memory | {"flash_by_stage": flash, "ram_by_stage": state},
    }


def overruns(config: Config, figures: Document) -> list[str]:
    target, timing, memory = config.target, figures["timing"], figures["memory"]
    budgets = [
        (
            "max_share_of_cycle",
            timing["share_of_cycle"],
            "up to {:.1%} of the cycle",
            timing["instructions_by_stage"],
        ),
        (
            "max_instructions",
            timing["instructions_max"],
            "{} instructions",
            timing["instructions_by_stage"],
        ),
        ("max_flash_bytes", memory["flash_bytes"], "{} bytes of flash", memory["flash_by_stage"]),
        ("max_ram_bytes", memory["ram_bytes"], "{} bytes of RAM", memory["ram_by_stage"]),
    ]
    return [
        f"the firmware needs {form.format(needed)}, and [target] {key} is {getattr(target, key)}. "
        f"The stage {max(stages, key=stages.get)!r} costs most."
        for key, needed, form, stages in budgets
        if needed and getattr(target, key) and needed > getattr(target, key)
    ]


def measured(config: Config, program: Program, firmware: Path, inputs: dict[str, Any]) -> Document:
    target, rpm = config.target, deadline_rpm(config, program)
    cost = measure(
        program,
        firmware,
        inputs,
        target.cpu,
        target.flash_wait_states,
        target.block_samples,
        rpm,
        target.multiply_cycles,
    )
    return cost_figures(config, program, cost)


def rough_figures(config: Config, program: Program) -> Document | None:
    """The costs on a few hostile records, without the recordings. None where the flash is plainly past any ECU's."""
    assert program.signal
    if estimated_flash_bytes(program) > max(LARGEST_FLASH, config.target.max_flash_bytes or 0):
        return None
    inputs = {name: rows[2::5] for name, rows in hostile_records(program.signal)[1].items()}
    with tempfile.TemporaryDirectory(prefix="crankwise-") as folder:
        return measured(config, program, program.save(folder), inputs)


def fits_budgets(config: Config, program: Program) -> bool:
    if sum(memory_by_stage(program)[0].values()) > (config.target.max_flash_bytes or np.inf):
        return False  # by its tables alone, without compiling
    figures = rough_figures(config, program)
    return figures is not None and not overruns(config, figures)
