"""An upper bound on time: the costliest way through the machine code.

It is a linear program whose unknowns say how often each edge of the flow graph is taken. Every
branch may go either way, whether or not any input took it. Only loops need more. Kernels are
written so that a loop's count does not depend on the data, and a trace then gives it. Where it
does, the stage says how high it can go.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

from crankwise.codegen.fixed import Ints
from crankwise.sim.flow_graph import FlowGraph
from crankwise.sim.targets.compiler import FirmwareFault
from crankwise.sim.targets.emulator import Function, Trace
from crankwise.sim.targets.listing import Instruction, Listing, Work

HELPER_ROUNDS = 66  # the compiler's 64-bit division takes a bit at a time


class Tally:
    """How often each basic block ran, in each of several traces that made the same calls."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.calls: Counter[int] = Counter()
        """The most times that the harness called each function in one trace, by its address."""
        self._block_counts: list[dict[range, int]] = []

    def add(self, trace: Trace) -> None:
        leaves_harness = trace.in_firmware[1:] & ~trace.in_firmware[:-1]
        entered = trace.addresses[1:][leaves_harness].tolist()
        self.calls |= Counter(
            address for address in entered if self.listing.function_at(address).start == address
        )
        blocks, which = trace.distinct_blocks
        counts = np.bincount(which[trace.in_firmware], minlength=len(blocks)).tolist()
        self._block_counts.append(
            {block: count for block, count in zip(blocks, counts, strict=True) if count}
        )

    def runs(self, addresses: Sequence[int]) -> dict[int, Ints]:
        """How often the instruction at each of these addresses ran, in each trace."""
        runs = {address: np.zeros(len(self._block_counts), dtype=np.int64) for address in addresses}
        for block in set().union(*self._block_counts):
            for instruction in self.listing.instructions_in(block):
                if instruction.address in runs:
                    runs[instruction.address] += [
                        counts.get(block, 0) for counts in self._block_counts
                    ]
        return runs


class Constraint(NamedTuple):
    """A weighted sum of the times that edges are taken, and its value or its limit."""

    weights: Counter[int]
    """By the edge's number."""
    value: int


def _conservation(graph: FlowGraph, tally: Tally) -> Iterator[Constraint]:
    """Control leaves each block as often as it arrives, by an edge or from the harness."""
    for block in graph.blocks:
        weights = Counter(graph.leaving[block])
        weights.subtract(graph.arriving[block])
        yield Constraint(weights, tally.calls[block])


def _is_compilers_helper(function: Function) -> bool:
    return function.name.startswith("__")


def _loop_limits(graph: FlowGraph, tally: Tally, rounds: Mapping[str, int]) -> Iterator[Constraint]:
    back_edges = graph.back_edges()
    heads = sorted({graph.edges[number].target for number in back_edges})
    runs = tally.runs(heads)
    heads_by_function = defaultdict(list)
    for head in heads:
        heads_by_function[tally.listing.function_at(head)].append(head)

    def closing(loops: list[int]) -> Counter[int]:
        return Counter(number for number in back_edges if graph.edges[number].target in loops)

    for function, loops in heads_by_function.items():
        if _is_compilers_helper(function):
            weights = closing(loops)
            for number in set(graph.arriving[function.start]) - set(back_edges):
                weights[number] -= HELPER_ROUNDS
            yield Constraint(weights, 0)
            continue

        stated_rounds = rounds.get(function.name, 0)
        varying = [head for head in loops if np.ptp(runs[head])]
        if stated_rounds and not varying:
            # The stage expects a loop to vary and no trace shows which, so it may be any.
            traced_rounds = sum(runs[head][0] for head in loops)
            yield Constraint(closing(loops), stated_rounds + traced_rounds)
            continue
        for head in loops:
            if head not in varying:
                yield Constraint(Counter(graph.leaving[head]), runs[head][0])
        if varying:
            # Without stated rounds, the compiler has split one loop of a fixed count into several.
            traced_rounds = np.sum([runs[head] for head in varying], axis=0).max()
            yield Constraint(closing(varying), max(stated_rounds, traced_rounds))


def _never_entered(graph: FlowGraph, tally: Tally, idle: Collection[str]) -> Iterator[Constraint]:
    functions = {tally.listing.function_at(block) for block in graph.blocks}
    starts = [function.start for function in functions if function.name in idle]
    for start, runs in tally.runs(sorted(starts)).items():
        # The compiler may have merged it with an equal function that does run.
        if not runs.any():
            yield Constraint(Counter(graph.arriving[start]), 0)


def _as_matrix(constraints: list[Constraint], edge_count: int) -> tuple[coo_array, list[int]]:
    entries = [
        (row, edge, weight)
        for row, constraint in enumerate(constraints)
        for edge, weight in constraint.weights.items()
    ]
    rows, columns, weights = np.array(entries, dtype=np.int64).reshape(-1, 3).T
    matrix = coo_array((weights, (rows, columns)), shape=(len(constraints), edge_count))
    return matrix, [constraint.value for constraint in constraints]


def _most_cycles(listing: Listing, instruction: Instruction) -> int:
    """Any load that is not from the stack may be from flash, and wait for it."""
    cycles = listing.cycles(instruction)
    meaning = instruction.meaning
    if meaning.work == "load" and not meaning.on_stack:
        cycles += listing.wait_states * meaning.words
    return cycles


def upper_bounds(tally: Tally, rounds: Mapping[str, int], idle: Collection[str]) -> Work:
    """The most that the tallied calls can take, on any input.

    `rounds` has, by function, the most passes of the loops whose count depends on the data.
    `idle` names functions that these calls cannot reach, such as another cylinder's stages.
    """
    listing = tally.listing
    graph = FlowGraph(listing, list(tally.calls))
    flows, flow_values = _as_matrix(list(_conservation(graph, tally)), len(graph.edges))
    limits = [*_loop_limits(graph, tally, rounds), *_never_entered(graph, tally, idle)]
    limited, limit_values = _as_matrix(limits, len(graph.edges))

    def costliest(edge_costs: list[int]) -> int:
        solution = linprog(
            -np.array(edge_costs), A_eq=flows, b_eq=flow_values, A_ub=limited, b_ub=limit_values
        )
        if not solution.success:
            raise FirmwareFault(f"its time cannot be bounded: {solution.message}")
        return int(-solution.fun + 0.5)

    block_cycles = {
        start: sum(_most_cycles(listing, instruction) for instruction in block)
        for start, block in graph.blocks.items()
    }
    instructions = [len(graph.blocks[edge.source]) for edge in graph.edges]
    cycles = [
        block_cycles[edge.source] + (listing.branch_cycles if edge.taken else 0)
        for edge in graph.edges
    ]
    return Work(costliest(instructions), costliest(cycles))
