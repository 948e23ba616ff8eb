"""An upper bound on time: the costliest way through the machine code, as a linear program over its branches.

Every branch may go either way, whether or not any input took it. Only loops need more. Kernels are written so
that a loop's count does not depend on the data, and a trace then gives it. Where it does, the stage says how
high it can go.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array

from crankwise.codegen.fixed import Ints
from crankwise.sim.targets.compiler import FirmwareFault
from crankwise.sim.targets.listing import Instruction, Listing

EXIT = -1
HELPER_ROUNDS = 66  # the compiler's division takes a bit at a time


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    taken: bool
    callee: int | None = None


class FlowGraph:
    """The basic blocks that the roots can reach, by their first address."""

    def __init__(self, listing: Listing, roots: Sequence[int]) -> None:
        self.listing, self.entries = listing, set(roots)
        steps: dict[int, list[Edge]] = {}
        pending = list(roots)
        while pending:
            if (address := pending.pop()) != EXIT and address not in steps:
                steps[address] = list(self._leaving(listing.at(address)))
                self.entries.update(edge.callee for edge in steps[address] if edge.callee)
                pending += [
                    end for edge in steps[address] for end in (edge.target, edge.callee) if end
                ]
        branching = {address for address in steps if listing.at(address).meaning.flow != "next"}
        leaders = self.entries | {
            edge.target for address in branching for edge in steps[address]
        } - {EXIT}
        self.blocks: dict[int, list[Instruction]] = {}
        self.edges: list[Edge] = []
        for leader in sorted(leaders):
            block = self.blocks[leader] = [listing.at(leader)]
            while block[-1].address not in branching and block[-1].end not in leaders:
                block.append(listing.at(block[-1].end))
            self.edges += [
                Edge(leader, e.target, e.taken, e.callee) for e in steps[block[-1].address]
            ]

    def _leaving(self, instruction: Instruction) -> Iterator[Edge]:
        meaning, here = instruction.meaning, instruction.address
        function = self.listing.function_at(here)
        if meaning.flow == "unknown":
            raise FirmwareFault(
                f"{function.name} jumps through a register, so its time cannot be bounded"
            )
        if meaning.flow == "next" or meaning.conditional:
            yield Edge(here, instruction.end, False)
        if meaning.flow == "call":
            yield Edge(
                here,
                instruction.end if instruction.end < function.end else EXIT,
                True,
                meaning.target,
            )
        elif meaning.flow == "return":
            yield Edge(here, EXIT, True)
        elif meaning.flow == "jump":
            inside = function.start <= meaning.target < function.end
            yield (
                Edge(here, meaning.target, True)
                if inside
                else Edge(here, EXIT, True, meaning.target)
            )

    def back_edges(self) -> list[int]:
        """Edges, by number, without which the graph has no cycle."""
        leaving = defaultdict(list)
        for number, edge in enumerate(self.edges):
            leaving[edge.source].append(number)
        found, seen, path = [], {EXIT, *self.entries}, set()
        for entry in sorted(self.entries):
            stack = [(entry, iter(leaving[entry]))]
            path.add(entry)
            while stack:
                if (step := next(stack[-1][1], None)) is None:
                    path.remove(stack.pop()[0])
                elif (target := self.edges[step].target) in path:
                    found.append(step)
                elif target not in seen:
                    seen.add(target)
                    path.add(target)
                    stack.append((target, iter(leaving[target])))
        return found


class Tally:
    """How often each stretch of code ran, in each of several traces that made the same calls."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.calls: Counter[int] = Counter()
        self._traces: list[dict[int, int]] = []

    def add(self, blocks: Ints) -> None:
        inside = ~self.listing.emulator.in_harness(blocks[:, 0])
        entered = blocks[1:, 0][inside[1:] & ~inside[:-1]].tolist()
        self.calls |= Counter(a for a in entered if self.listing.function_at(a).start == a)
        keys, counts = np.unique(blocks[inside, 0] << 20 | blocks[inside, 1], return_counts=True)
        self._traces.append(dict(zip(keys.tolist(), counts.tolist(), strict=True)))

    def runs(self, addresses: Sequence[int]) -> Ints:
        """A row for each trace, and a column for each instruction."""
        columns = {address: column for column, address in enumerate(addresses)}
        covers = {
            key: [
                columns[i.address]
                for i in self.listing.span(*divmod(key, 2**20))
                if i.address in columns
            ]
            for key in set().union(*self._traces)
        }
        runs = np.zeros((len(self._traces), len(addresses)), dtype=np.int64)
        for row, trace in zip(runs, self._traces, strict=True):
            for key, count in trace.items():
                if covers[key]:
                    row[covers[key]] += count
        return runs


Terms = list[tuple[int, float]]


def _matrix(rows: list[Terms], columns: int) -> coo_array:
    entries = np.array([(row, *term) for row, terms in enumerate(rows) for term in terms]).reshape(
        -1, 3
    )
    return coo_array((entries[:, 2], entries[:, :2].T.astype(np.int64)), shape=(len(rows), columns))


def upper_bounds(tally: Tally, rounds: Mapping[str, int]) -> tuple[int, int]:
    """Instructions and clock cycles. `rounds` has, by function, the most passes of its data-dependent loops."""
    listing = tally.listing
    graph = FlowGraph(listing, list(tally.calls))
    arriving, leaving = defaultdict(list), defaultdict(list)
    for number, edge in enumerate(graph.edges):
        leaving[edge.source].append(number)
        arriving[edge.target].append(number)
        arriving[edge.callee or EXIT].append(number)
    balance = [
        [(n, 1.0) for n in leaving[block]] + [(n, -1.0) for n in arriving[block]]
        for block in graph.blocks
    ]

    back = graph.back_edges()
    heads = sorted({graph.edges[number].target for number in back})
    runs = dict(zip(heads, tally.runs(heads).T, strict=True))
    limits: list[tuple[Terms, float]] = [([], 0)]
    varying, seen_to_vary = (
        defaultdict(list),
        {listing.function_at(head) for head in heads if np.ptp(runs[head])},
    )
    for head in heads:
        function = listing.function_at(head)
        # Where a stage expects a loop to vary and no trace shows which, it may be any.
        unseen = rounds.get(function.name) and function not in seen_to_vary
        if function.name.startswith("__") or np.ptp(runs[head]) or unseen:
            varying[function].append(head)
        else:
            limits.append(([(number, 1.0) for number in leaving[head]], runs[head][0]))
    for function, own in varying.items():
        again = [(number, 1.0) for number in back if graph.edges[number].target in own]
        if function.name.startswith("__"):
            limits.append(
                (
                    again
                    + [(n, -HELPER_ROUNDS) for n in arriving[function.start] if n not in back],
                    0,
                )
            )
        else:
            # Without a stated limit, the compiler has split one loop of a fixed count into several.
            traced, stated = (
                np.sum([runs[head] for head in own], axis=0).max(),
                rounds.get(function.name, 0),
            )
            limits.append(
                (again, max(stated, traced) if function in seen_to_vary else stated + traced)
            )

    def cycles(instruction: Instruction) -> int:
        meaning = instruction.meaning
        may_read_flash = meaning.work == "load" and not meaning.on_stack
        return listing.cycles(instruction) + listing.wait_states * meaning.words * may_read_flash

    block_cycles = {leader: sum(map(cycles, block)) for leader, block in graph.blocks.items()}
    constraints = {
        "A_eq": _matrix(balance, len(graph.edges)),
        "b_eq": [tally.calls[block] for block in graph.blocks],
        "A_ub": _matrix([terms for terms, _ in limits], len(graph.edges)),
        "b_ub": [limit for _, limit in limits],
    }

    def costliest(costs: list[int]) -> int:
        solved = linprog(-np.array(costs), **constraints)
        if not solved.success:
            raise FirmwareFault(f"its time cannot be bounded: {solved.message}")
        return int(-solved.fun + 0.5)

    return (
        costliest([len(graph.blocks[edge.source]) for edge in graph.edges]),
        costliest(
            [block_cycles[edge.source] + listing.branch_cycles * edge.taken for edge in graph.edges]
        ),
    )
