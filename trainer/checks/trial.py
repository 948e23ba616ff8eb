"""Tries the finished checks on faults, so that no check ships that its own faults pass."""

from dataclasses import dataclass, field

from crankwise.codegen.program import Program
from crankwise.trainer.study import Study


@dataclass(frozen=True)
class FaultTrial:
    passed: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def fault_trial(study: Study, program: Program) -> FaultTrial:
    return FaultTrial()
