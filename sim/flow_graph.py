"""The control-flow graph of an image's machine code."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from crankwise.sim.targets.compiler import FirmwareFault
from crankwise.sim.targets.listing import Instruction, Listing

EXIT = -1  # the target of an edge that leaves its function


@dataclass(frozen=True)
class Edge:
    """A way from one address to the next that runs in the same function."""

    source: int
    target: int
    taken: bool
    """By a branch, which costs more than running on."""
    callee: int | None = None
    """The function that runs on the way."""


class FlowGraph:
    """The basic blocks that the roots can reach, each known by its first address."""

    def __init__(self, listing: Listing, roots: Sequence[int]) -> None:
        self.listing = listing
        branches = self._reachable_branches(roots)
        callees = {edge.callee for edges in branches.values() for edge in edges if edge.callee}
        self.entries = {*roots, *callees}

        branch_targets = {edge.target for edges in branches.values() for edge in edges}
        starts = (self.entries | branch_targets) - {EXIT}
        self.blocks: dict[int, list[Instruction]] = {}
        self.edges: list[Edge] = []
        for start in sorted(starts):
            block = [listing.at(start)]
            while block[-1].address not in branches and block[-1].end not in starts:
                block.append(listing.at(block[-1].end))
            self.blocks[start] = block
            self.edges += [replace(edge, source=start) for edge in self._edges_from(block[-1])]

        # The numbers of each block's edges. A call arrives at its callee too.
        self.leaving: dict[int, list[int]] = defaultdict(list)
        self.arriving: dict[int, list[int]] = defaultdict(list)
        for number, edge in enumerate(self.edges):
            self.leaving[edge.source].append(number)
            self.arriving[edge.target].append(number)
            if edge.callee:
                self.arriving[edge.callee].append(number)

    def _reachable_branches(self, roots: Sequence[int]) -> dict[int, list[Edge]]:
        """The edges that leave each instruction which may do other than run on, by its address."""
        branches: dict[int, list[Edge]] = {}
        visited = {EXIT}
        pending = list(roots)
        while pending:
            address = pending.pop()
            if address in visited:
                continue
            visited.add(address)
            instruction = self.listing.at(address)
            if instruction.meaning.flow == "next":
                pending.append(instruction.end)
                continue
            branches[address] = list(self._edges_from(instruction))
            for edge in branches[address]:
                pending.append(edge.target)
                if edge.callee:
                    pending.append(edge.callee)
        return branches

    def _edges_from(self, instruction: Instruction) -> Iterator[Edge]:
        meaning = instruction.meaning
        here = instruction.address
        function = self.listing.function_at(here)
        if meaning.flow == "unknown":
            raise FirmwareFault(
                f"{function.name} jumps through a register, so its time cannot be bounded"
            )
        if meaning.flow == "next" or meaning.conditional:
            yield Edge(here, instruction.end, taken=False)
        if meaning.flow == "call":
            comes_back_to = instruction.end if instruction.end < function.end else EXIT
            yield Edge(here, comes_back_to, taken=True, callee=meaning.target)
        elif meaning.flow == "return":
            yield Edge(here, EXIT, taken=True)
        elif meaning.flow == "jump" and function.start <= meaning.target < function.end:
            yield Edge(here, meaning.target, taken=True)
        elif meaning.flow == "jump":  # a tail call
            yield Edge(here, EXIT, taken=True, callee=meaning.target)

    def back_edges(self) -> list[int]:
        """The numbers of the edges that close a loop, from a depth-first search."""
        back_edges = []
        visited = {EXIT, *self.entries}
        for entry in sorted(self.entries):
            # The blocks on the way from the entry, each with its edges that are yet to be tried.
            path = {entry: iter(self.leaving[entry])}
            while path:
                untried = next(reversed(path.values()))
                number = next(untried, None)
                if number is None:
                    path.popitem()
                    continue
                target = self.edges[number].target
                if target in path:
                    back_edges.append(number)
                elif target not in visited:
                    visited.add(target)
                    path[target] = iter(self.leaving[target])
        return back_edges
