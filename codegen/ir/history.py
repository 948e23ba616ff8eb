"""What stateful stages remember from record to record, as the firmware's state does."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.stage import StatefulStage


@dataclass(frozen=True)
class Timeline:
    """What happens around each of a sequence of records."""

    restarts: np.ndarray
    """True where `init` comes before the record."""
    refused: Ints
    """The status with which the acquisition refused the record, which then changes no state."""

    @classmethod
    def of(cls, count: int, runs: Any = None, refused: Any = None) -> "Timeline":
        """`runs` names each record's run. Without it, all are of one run."""
        restarts = np.zeros(count, dtype=bool)
        if runs is not None:
            runs = np.ravel(runs)
            restarts[1:] = runs[1:] != runs[:-1]
        if refused is None:
            refused = np.zeros(count)
        return cls(restarts, np.ravel(refused).astype(np.int64))

    def __getitem__(self, rows: slice) -> "Timeline":
        return Timeline(self.restarts[rows], self.refused[rows])


@dataclass
class History:
    """A new one is the state after `init`."""

    states: dict[str, dict[int, Ints]] = field(default_factory=dict)
    """By the stage's name and then by cylinder, or under 0 where all cylinders share one."""
    pending: dict[str, Ints] = field(default_factory=dict)
    """By a late stage's name, what it holds for the next record."""

    def advance(
        self, stage: StatefulStage, inputs: Sequence[Ints], cylinders: Ints, timeline: Timeline
    ) -> Ints:
        """Take the stage through the records, and give its state after each."""
        states = self.states.setdefault(stage.name, {})
        cleared = np.zeros(stage.state_size, dtype=np.int64)
        outputs = np.zeros((len(cylinders), stage.state_size), dtype=np.int64)
        for row, cylinder in enumerate(cylinders.tolist()):
            if timeline.restarts[row]:
                states.clear()
            owner = cylinder if stage.per_cylinder else 0
            state = states.get(owner, cleared)
            if not timeline.refused[row] and stage.only_for in (None, cylinder):
                state = stage.step(state, *(values[row] for values in inputs))
                states[owner] = state
            outputs[row] = state
        return outputs

    def delayed(self, name: str, outputs: Ints, timeline: Timeline) -> Ints:
        """For each record, a late stage's output for the last record before it."""
        cleared = np.zeros(outputs.shape[1], dtype=np.int64)
        pending = self.pending.get(name, cleared)
        earlier_outputs = np.zeros_like(outputs)
        for row, output in enumerate(outputs):
            if timeline.restarts[row]:
                pending = cleared
            earlier_outputs[row] = pending
            if not timeline.refused[row]:
                pending = output
        self.pending[name] = pending
        return earlier_outputs
