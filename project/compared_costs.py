"""What each of many programs costs. Most of that time is compiling, so less is compiled.

Programs that differ only in their model share a front end and checks. The first of them is measured
whole. Each other one costs that, less the first one's model, plus its own model measured alone.
Models that differ only in the values of their weights share that measurement too.
"""

import tempfile
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from joblib import Parallel, delayed

from crankwise.codegen.emit.firmware import estimated_flash_bytes
from crankwise.codegen.emit.source import Source
from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir import graph
from crankwise.codegen.ir.graph import FEATURES
from crankwise.codegen.program import Program
from crankwise.codegen.stages.trees import Trees
from crankwise.project.budgets import Costs, few_hostile_records, overruns, rough_costs
from crankwise.sim.timing import Cost, measure
from crankwise.trainer.config import Config
from crankwise.trainer.config.ecu import Target

MOST_MEASURED_WHOLE = 30  # programs, at about two seconds each
SMALLEST_FAMILY = 3  # programs; for fewer, measuring the parts is no quicker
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
class _Member:
    """A program whose costs can be summed, with what its C shows before it is compiled."""

    program: Program
    family: str
    """The same for programs that differ only in their model."""
    model_shape: Hashable
    """The same for models that cost the same."""
    state_bytes: int
    """Of the state's arrays, which are all of it that a model changes."""


@dataclass(frozen=True)
class _Eldest:
    """The first member of a family, which is measured whole."""

    member: _Member
    whole: Costs
    features: Ints
    """Of the records on which it was measured."""


def prices(config: Config, programs: list[Program], jobs: int) -> Iterator[Price | InputError]:
    """For each program in turn, its costs or why it cannot be measured."""
    sums = _sums(config, programs, jobs) if len(programs) > MOST_MEASURED_WHOLE else {}
    measured = Parallel(jobs, return_as="generator")(
        delayed(_measured_whole)(config, program)
        for row, program in enumerate(programs)
        if row not in sums
    )
    for row in range(len(programs)):
        yield sums[row] if row in sums else next(measured)


def _sums(config: Config, programs: list[Program], jobs: int) -> dict[int, Price]:
    """By row, the prices that need no measurement of the whole program."""
    members = {row: member for row, member in enumerate(map(_member, programs)) if member}
    eldest = _eldest_by_family(config, list(members.values()), jobs)
    members = {row: member for row, member in members.items() if member.family in eldest}

    by_shape = {member.model_shape: member for member in members.values()}
    costs = Parallel(jobs)(
        delayed(_model_cost)(config.target, member.program, eldest[member.family].features)
        for member in by_shape.values()
    )
    cost_of_shape = dict(zip(by_shape, costs, strict=True))

    sums = {}
    for row, member in members.items():
        price = _summed(config.target, member, eldest[member.family], cost_of_shape)
        if price:
            sums[row] = price
    return sums


def _member(program: Program) -> _Member | None:
    if program.cylinders > 1:
        return None  # a model for each cylinder cannot run without its signal
    source = Source(program)
    code_bytes = sum(stage.code_bytes for stage in program.model)
    if code_bytes + source.constants.table_bytes > LARGEST_MODEL_BYTES:
        return None
    shared_parts = {"signal", "front", "checks", "monitors", "parameters"}
    return _Member(
        program,
        family=program.model_dump_json(include=shared_parts),
        model_shape=_model_shape(_model_alone(program)),
        state_bytes=sum(array.length * array.bits // 8 for array in source.arrays),
    )


def _model_alone(program: Program) -> Program:
    names_read = {name for stage in program.model for name in stage.inputs}
    return Program(
        name=program.name,
        classes=program.classes,
        features=program.features,
        parameters=tuple(each for each in program.parameters if each.name in names_read),
        model=program.model,
        outputs=program.outputs,
    )


def _model_shape(model: Program) -> Hashable:
    """Its stages' kinds and sizes, and its tables' types and lengths."""
    if any(stage.most_rounds or isinstance(stage, Trees) for stage in model.stages):
        return model.model_dump_json()  # its values decide which way the code runs
    source = Source(model)
    stages = [(type(stage), len(source.bounds[stage.name])) for stage in model.stages]
    tables = [(table.ctype, table.suffix) for table in source.constants.by_content.values()]
    return (*stages, *tables)


def _eldest_by_family(config: Config, members: list[_Member], jobs: int) -> dict[str, _Eldest]:
    """Of the families that are large enough to gain by summing."""
    families = defaultdict(list)
    for member in members:
        families[member.family].append(member)
    firsts = [family[0] for family in families.values() if len(family) >= SMALLEST_FAMILY]
    measured = Parallel(jobs)(delayed(_eldest)(config, member) for member in firsts)
    return {eldest.member.family: eldest for eldest in measured if eldest}


def _eldest(config: Config, member: _Member) -> _Eldest | None:
    """None where it cannot be measured, which its own row then says."""
    program = member.program
    try:
        whole = rough_costs(config, program)
    except InputError:
        return None
    if whole is None:
        return None
    records = few_hostile_records(program)
    features = graph.evaluate(program.front, records, [FEATURES], program.calibration)[FEATURES]
    return _Eldest(member, whole, features)


def _model_cost(target: Target, program: Program, features: Ints) -> Cost | None:
    """None where it cannot be measured, which its own row then says."""
    model = _model_alone(program)
    with suppress(InputError), tempfile.TemporaryDirectory(prefix="crankwise-") as folder:
        return measure(
            model,
            model.save(folder),
            {FEATURES: features},
            target.cpu,
            wait_states=target.flash_wait_states,
            multiply_cycles=target.multiply_cycles,
        )
    return None


def _measured_whole(config: Config, program: Program) -> Price | InputError:
    try:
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


def _summed(
    target: Target, member: _Member, eldest: _Eldest, cost_of_shape: dict[Hashable, Cost | None]
) -> Price | None:
    """None where a part is unknown, or the sum lies too near a budget to say whether it fits."""
    model = cost_of_shape[member.model_shape]
    replaced = cost_of_shape[eldest.member.model_shape]
    if not (model and replaced):
        return None
    timing = eldest.whole.timing
    memory = eldest.whole.memory

    instructions = timing.instructions_max
    instructions += max(model.instructions) - max(replaced.instructions)
    flash_bytes = memory.flash_bytes + model.flash_bytes - replaced.flash_bytes
    # Stages share their room in the state, so only the whole program's layout gives its size.
    ram_bytes = memory.ram_bytes + member.state_bytes - eldest.member.state_bytes
    ram_bytes += max(model.stack_bytes - memory.stack_bytes, 0)
    share_of_cycle = None
    if timing.share_of_cycle:
        added_us = (model.cycles_bound - replaced.cycles_bound) / target.clock_mhz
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
