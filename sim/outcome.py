"""What a verification has found so far."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.sim.targets.machine import UNWRITTEN


@dataclass(frozen=True)
class Mismatch:
    machine: str
    record: str
    stage: str
    index: int
    expected: int
    found: int

    def __str__(self) -> str:
        found = "nothing" if self.found == UNWRITTEN else self.found
        return (
            f"stage {self.stage!r}, {self.record}, index {self.index}: "
            f"the reference gives {self.expected}, the C on {self.machine} gives {found}"
        )


@dataclass
class Verification:
    cpu: str
    cycles: int = 0
    """The given records, all of which ran on the host."""
    hostile: int = 0
    emulated: int = 0
    streamed: int = 0
    """Verdicts that came the whole way from time stamps, on the host."""
    mismatches: int = 0
    """Records on which any value differed on any machine."""
    first: Mismatch | None = None
    fault: str | None = None
    edited: list[str] = field(default_factory=list)
    """Files that differ from what the program generates, and so are not covered by its proof."""

    @property
    def passed(self) -> bool:
        return not (self.mismatches or self.edited)

    def differences(
        self, machine: str, stage: str, values: Ints, expected: Ints, names: Any
    ) -> np.ndarray:
        """For each named row, whether it differs. The first difference of all is noted."""
        differs = values != expected
        if differs.any() and not self.first:
            row, index = np.argwhere(differs)[0]
            self.first = Mismatch(
                machine,
                str(names[row]),
                stage,
                int(index),
                expected=int(expected[row, index]),
                found=int(values[row, index]),
            )
        return differs.any(axis=1)

    def expect(self, machine: str, function: str, case: str, found: int, expected: int) -> None:
        """Count a mismatch unless a function of the firmware gave what it should."""
        if found != expected:
            self.first = self.first or Mismatch(machine, case, function, 0, expected, found)
            self.mismatches += 1
