"""What each of many programs costs. Most of that time is compiling, so less is compiled.

Programs that differ only in their model share a front end and checks. The first of them is measured
whole. Each other one costs that, less the first one's model, plus its own model measured alone.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from joblib import Parallel, delayed

from crankwise.codegen.emit.firmware import estimated_flash_bytes
from crankwise.codegen.emit.source import Source
from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import FEATURES
from crankwise.codegen.program import Program
from crankwise.project.budgets import Costs, few_hostile_records, overruns, rough_costs
from crankwise.sim.timing import Cost, measure
from crankwise.trainer.config import Config
from crankwise.trainer.config.ecu import Target

MOST_MEASURED_WHOLE = 30  # programs, at about two seconds each
LARGEST_MODEL_BYTES = 1_000_000  # past it, the model is most of the compiling anyway
NEAR_BUDGET = 0.1  # a sum within this share of a budget might lie on the wrong side of it


@dataclass(frozen=True)
class Price:
    """A row's costs. A program that is plainly past any ECU's flash has only its size."""

    flash_bytes: int
    fits: bool
    instructions: int | None = None
    ram_bytes: int | None = None
    share_of_cycle: float | None = None
    summed: bool = False
    """It is a sum of parts, and was not measured whole."""


@dataclass(frozen=True)
class _Sibling:
    """A program that was measured both whole and as its model alone."""

    whole: Costs
    model: Cost
    state_bytes: int
    features: Ints
    """Of the records on which it was measured."""


def prices(config: Config, programs: list[Program], jobs: int) -> Iterator[Price | InputError]:
    """For each program in turn, its costs or why it cannot be measured."""
    families = [_family(program) for program in programs]
    eldest: dict[str, Program] = {}
    if len(programs) > MOST_MEASURED_WHOLE:
        for family, program in zip(families, programs, strict=True):
            if families.count(family) > 2 and _can_be_summed(program):
                eldest.setdefault(family, program)
    measured = Parallel(jobs)(delayed(_sibling)(config, program) for program in eldest.values())
    siblings = dict(zip(eldest, measured, strict=True))
    return Parallel(jobs, return_as="generator")(
        delayed(_price)(config, program, siblings.get(family))
        for family, program in zip(families, programs, strict=True)
    )


def _family(program: Program) -> str:
    """The same for programs that differ only in their model."""
    return program.model_dump_json(include={"signal", "front", "checks", "monitors", "parameters"})


def _can_be_summed(program: Program) -> bool:
    """A model for each cylinder cannot run without its signal."""
    return program.cylinders == 1 and estimated_flash_bytes(program) <= LARGEST_MODEL_BYTES


def _sibling(config: Config, program: Program) -> _Sibling | None:
    """None where it cannot be measured, which its own row then says."""
    try:
        whole = rough_costs(config, program)
    except InputError:
        return None
    assert whole
    records = few_hostile_records(program)
    features = graph.evaluate(program.front, records, [FEATURES], program.calibration)[FEATURES]
    model = _model_cost(config.target, program, features)
    return _Sibling(whole, model, _state_bytes(program), features)


def _price(config: Config, program: Program, sibling: _Sibling | None) -> Price | InputError:
    try:
        if sibling and _can_be_summed(program):
            price = _summed(config.target, program, sibling)
            if price:
                return price
        costs = rough_costs(config, program)
    except InputError as refusal:
        return refusal
    if costs is None:
        return Price(flash_bytes=estimated_flash_bytes(program), fits=False)
    return _price_of(config.target, costs)


def _price_of(target: Target, costs: Costs) -> Price:
    return Price(
        flash_bytes=costs.memory.flash_bytes,
        fits=not overruns(target, costs),
        instructions=costs.timing.instructions_max,
        ram_bytes=costs.memory.ram_bytes,
        share_of_cycle=costs.timing.share_of_cycle,
    )


def _summed(target: Target, program: Program, sibling: _Sibling) -> Price | None:
    """None where the sum lies too near a budget to say whether the program fits."""
    model = _model_cost(target, program, sibling.features)
    timing = sibling.whole.timing
    memory = sibling.whole.memory

    instructions = timing.instructions_max
    instructions += max(model.instructions) - max(sibling.model.instructions)
    flash_bytes = memory.flash_bytes + model.flash_bytes - sibling.model.flash_bytes
    # Stages share their room in the state, so only the whole program's layout gives its size.
    ram_bytes = memory.ram_bytes + _state_bytes(program) - sibling.state_bytes
    ram_bytes += max(model.stack_bytes - memory.stack_bytes, 0)
    share_of_cycle = None
    if timing.share_of_cycle:
        added_us = (model.cycles_bound - sibling.model.cycles_bound) / target.clock_mhz
        share_of_cycle = timing.share_of_cycle * (1 + added_us / timing.time_us)

    needs_and_budgets = [
        (instructions, target.max_instructions),
        (flash_bytes, target.max_flash_bytes),
        (ram_bytes, target.max_ram_bytes),
        (share_of_cycle, target.max_share_of_cycle),
    ]
    shares = [need / budget for need, budget in needs_and_budgets if need and budget]
    tightest = max(shares, default=0)
    if abs(tightest - 1) < NEAR_BUDGET:
        return None
    return Price(flash_bytes, tightest < 1, instructions, ram_bytes, share_of_cycle, summed=True)


def _model_cost(target: Target, program: Program, features: Ints) -> Cost:
    names_read = {name for stage in program.model for name in stage.inputs}
    alone = Program(
        name=program.name,
        classes=program.classes,
        features=program.features,
        parameters=tuple(each for each in program.parameters if each.name in names_read),
        model=program.model,
        outputs=program.outputs,
    )
    with tempfile.TemporaryDirectory(prefix="crankwise-") as folder:
        return measure(
            alone,
            alone.save(folder),
            {FEATURES: features},
            target.cpu,
            wait_states=target.flash_wait_states,
            multiply_cycles=target.multiply_cycles,
        )


def _state_bytes(program: Program) -> int:
    """Of the state's arrays, which are all of it that a model changes."""
    return sum(array.length * array.bits // 8 for array in Source(program).arrays)
