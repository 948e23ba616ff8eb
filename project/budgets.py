"""What the firmware costs, set against the engine cycle and the budgets in `[target]`."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crankwise.codegen.acquisition.timed import timed_of
from crankwise.codegen.emit.firmware import estimated_flash_bytes, memory_by_stage
from crankwise.codegen.program import Program
from crankwise.project.campaign import Inputs
from crankwise.project.documents import Document
from crankwise.project.results.firmware import Memory, Timing
from crankwise.sim.hostile import hostile_records
from crankwise.sim.targets.cpus import cpu_named
from crankwise.sim.timing import Cost, measure
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.config.ecu import Target

LARGEST_FLASH_BYTES = 4_000_000  # of any ECU; a program past it is not worth compiling
GOVERNOR_OVERSHOOT = 1.03  # by which single cycles may pass a stated highest speed
DEG_PER_US_AT_ONE_RPM = 360 / 60e6
FEW_HOSTILE_RECORDS = slice(2, None, 5)  # noise and waves among them, which cost the most


@dataclass(frozen=True)
class Costs:
    timing: Timing
    memory: Memory

    def document(self) -> Document:
        """As they stand in summary.json."""
        return {
            "timing": self.timing.model_dump(exclude_unset=True),
            "memory": self.memory.model_dump(exclude_unset=True),
        }


@dataclass(frozen=True)
class Need:
    """How much of something the firmware takes, and the key under [target] that limits it."""

    key: str
    amount: float | None
    wording: str
    by_stage: dict[str, int]


def deadline_rpm(config: Config, program: Program) -> float | None:
    """The speed at which the firmware must keep up, if any is known."""
    recorded = program.origin.get("highest_rpm")
    stated = config.target.max_rpm
    if stated and recorded and stated * GOVERNOR_OVERSHOOT < recorded:
        raise SettingError(
            f"[target] max_rpm = {stated:g} is below the {recorded:g} rpm in the recordings. "
            "Raise it."
        )
    return max(stated or 0, recorded or 0) or None


def measured_costs(config: Config, program: Program, firmware: Path, inputs: Inputs) -> Costs:
    """Runs the C in `firmware` on these records, on the emulated target."""
    target = config.target
    cost = measure(
        program,
        firmware,
        inputs,
        target.cpu,
        wait_states=target.flash_wait_states,
        block_samples=target.block_samples,
        rpm=deadline_rpm(config, program),
        multiply_cycles=target.multiply_cycles,
    )
    table_bytes, state_bytes = memory_by_stage(program)
    flash_bytes = {
        stage: size + cost.code_by_stage.get(stage, 0) for stage, size in table_bytes.items()
    }
    memory = Memory(**cost.memory, flash_by_stage=flash_bytes, ram_by_stage=state_bytes)
    return Costs(_timing(config, program, cost), memory)


def _timing(config: Config, program: Program, cost: Cost) -> Timing:
    """The deadline is held against the upper bound, and not against the worst that was seen."""
    target = config.target
    signal = program.signal
    assert signal
    cpu = cpu_named(target.cpu, target.multiply_cycles)
    rpm = None if signal.sample_rate_hz else deadline_rpm(config, program)

    record_clocks = cost.cycles_bound_for_all + program.cylinders * cost.trim_cycles
    front_end_clocks = cost.timed.clock_cycles + cost.learning.clock_cycles
    time_us = (record_clocks + front_end_clocks) / target.clock_mhz
    deadline_s = signal.acquisition.deadline_s(signal, rpm, config.data.hop_samples)
    deadline_us = 1e6 * deadline_s if deadline_s else None
    timing = {
        "cpu": cpu.name,
        "clock_mhz": target.clock_mhz,
        "flash_wait_states": target.flash_wait_states,
        "multiply_cycles": cpu.timings.multiply,
        "max_rpm": rpm,
        "instructions_max": max(cost.instructions),
        "instructions_median": int(np.median(cost.instructions)),
        "instructions_bound": cost.instructions_bound,
        "instructions_by_stage": cost.by_stage,
        "clock_cycles_max": cost.cycles,
        "clock_cycles_bound": cost.cycles_bound,
        "clock_cycles_for_gain": cost.trim_cycles,
        "timed_instructions": cost.timed.instructions,
        "learning_instructions": cost.learning.instructions,
        "timed_clock_cycles": cost.timed.clock_cycles,
        "time_us": time_us,
        "deadline_us": deadline_us,
        "share_of_cycle": time_us / deadline_us if deadline_us else None,
    }
    if cost.streamed and not timed_of(signal):
        latency_us = cost.streamed.latency_cycles / target.clock_mhz
        timing["streaming"] = {
            "block_samples": target.block_samples,
            "block_us": cost.streamed.block_cycles / target.clock_mhz,
            "latency_us": latency_us,
            "latency_deg": latency_us * DEG_PER_US_AT_ONE_RPM * rpm if rpm else None,
        }
    return Timing.model_validate(timing)


def overruns(target: Target, costs: Costs) -> list[str]:
    """A sentence for each budget that is exceeded."""
    timing = costs.timing
    memory = costs.memory
    instructions = timing.instructions_by_stage
    needs = [
        Need(
            "max_share_of_cycle", timing.share_of_cycle, "up to {:.1%} of the cycle", instructions
        ),
        Need("max_instructions", timing.instructions_max, "{} instructions", instructions),
        Need("max_flash_bytes", memory.flash_bytes, "{} bytes of flash", memory.flash_by_stage),
        Need("max_ram_bytes", memory.ram_bytes, "{} bytes of RAM", memory.ram_by_stage),
    ]
    failures = []
    for need in needs:
        budget = getattr(target, need.key)
        if need.amount and budget and need.amount > budget:
            costliest = max(need.by_stage, key=need.by_stage.__getitem__)
            failures.append(
                f"the firmware needs {need.wording.format(need.amount)}, and [target] {need.key} "
                f"is {budget}. The stage {costliest!r} costs most."
            )
    return failures


def few_hostile_records(program: Program) -> Inputs:
    assert program.signal
    _, hostile = hostile_records(program.signal)
    return {name: rows[FEW_HOSTILE_RECORDS] for name, rows in hostile.items()}


def rough_costs(config: Config, program: Program) -> Costs | None:
    """The costs on a few hostile records. None where the flash is plainly past any ECU's."""
    most_flash = max(LARGEST_FLASH_BYTES, config.target.max_flash_bytes or 0)
    if estimated_flash_bytes(program) > most_flash:
        return None
    inputs = few_hostile_records(program)
    with tempfile.TemporaryDirectory(prefix="crankwise-") as folder:
        return measured_costs(config, program, program.save(folder), inputs)


def fits_budgets(config: Config, program: Program) -> bool:
    table_bytes, _ = memory_by_stage(program)
    if sum(table_bytes.values()) > (config.target.max_flash_bytes or np.inf):
        return False  # with no need to compile it
    costs = rough_costs(config, program)
    return costs is not None and not overruns(config.target, costs)
