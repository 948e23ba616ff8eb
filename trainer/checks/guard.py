"""What a check is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crankwise.codegen.ir.signal import Acquisition
from crankwise.codegen.program import Output, Parameter, Program, Quantity, Signal
from crankwise.codegen.stages.checks import Rule
from crankwise.trainer.features import FrontEnd
from crankwise.trainer.learning.examples import Examples
from crankwise.trainer.learning.task import Task
from crankwise.trainer.study import Study


@dataclass(frozen=True)
class Subject:
    """A trained program that has no checks yet. They may learn from its training cycles only."""

    study: Study
    task: Task
    program: Program
    front: FrontEnd
    """The program's, without its calibration."""
    selected: Examples
    """The training examples with the program's own features, synthetic ones included."""
    examples: Examples
    """The same before any selection of features."""
    tolerated_gain: float
    """How many times more or less than the bench's gain its estimates bear."""

    @property
    def signal(self) -> Signal:
        assert self.program.signal
        return self.program.signal


@dataclass(frozen=True)
class Guard:
    """What one check adds to a program. Of the rules that a record breaks, the first names it."""

    stages: list[Any] = field(default_factory=list)
    parameters: list[Parameter] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """For the user, such as what the check cannot see on this engine."""
    assumptions: list[str] = field(default_factory=list)
    """Paragraphs for the firmware's guide."""
    readouts: list[Output] = field(default_factory=list)
    acquisition: Acquisition | None = None
    """The program's, if the check needs it to deliver more."""


Check = Callable[[Subject], Guard]


def limit_parameter(
    name: str, values: Any, low: int, high: int, meaning: Quantity, **more: Any
) -> Parameter:
    """A field of the calibration, with its values brought within its range."""
    within = np.clip(values, low, high).astype(np.int64)
    return Parameter(
        name=name, values=tuple(within.tolist()), low=low, high=high, meaning=meaning, **more
    )
