"""Running and proving a list of stages. Written once, for every program and every part of one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from crankwise.codegen.fixed import INT32_MAX, INT32_MIN, Ints
from crankwise.codegen.ranges import Bounds, Proof
from crankwise.codegen.stages import Stage
from crankwise.codegen.stages.samples import Adc

SAMPLES = "samples"
RPM = "rpm"
FEATURES = "features"

BATCH = 128  # records at a time, which keeps the intermediates in cache


def any_int32(size: int) -> Bounds:
    return Bounds.each(INT32_MIN, INT32_MAX, size)


def trace(stages: Iterable[Stage], inputs: Mapping[str, Any]) -> dict[str, Ints]:
    """The inputs and every stage's output, by name."""
    values = {name: np.asarray(rows, dtype=np.int64) for name, rows in inputs.items()}
    for stage in stages:
        values[stage.name] = stage.reference(*(values[name] for name in stage.inputs))
    return values


def batches(inputs: Mapping[str, Any], size: int = BATCH) -> Iterator[dict[str, Any]]:
    for first in range(0, max(len(next(iter(inputs.values()))), 1), size):
        yield {name: rows[first : first + size] for name, rows in inputs.items()}


def evaluate(stages: Sequence[Stage], inputs: Mapping[str, Any], wanted: Iterable[str]) -> dict[str, Ints]:
    """The wanted values for any number of records, in bounded memory."""
    parts: dict[str, list[Ints]] = {name: [] for name in wanted}
    for batch in batches(inputs, BATCH if SAMPLES in inputs else 16 * BATCH):
        values = trace(stages, batch)
        for name, part in parts.items():
            part.append(values[name])
    return {name: np.concatenate(part) for name, part in parts.items()}


class Graph:
    """Stages in order, each proved as it is added."""

    def __init__(self, inputs: Mapping[str, Bounds]) -> None:
        self.stages: list[Any] = []
        self.proof = Proof(bounds=dict(inputs))
        self._words = {name: 16 if name == SAMPLES else 32 for name in inputs}

    def bounds(self, name: str) -> Bounds:
        return self.proof.bounds[name]

    def unused(self, stem: str) -> str:
        """A stage name that is still free."""
        names = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(self._words) + 2))
        return next(name for name in names if name not in self._words)

    def add(self, stage: Stage) -> str:
        proof = self.proof
        proof.stage = stage.name
        proof.require(stage.name not in self._words, "a name of its own")
        proof.require(
            stage.inputs and all(self._words.get(name) == stage.input_word for name in stage.inputs),
            f"inputs of {stage.input_word} bits from earlier stages",
        )
        proof.require(isinstance(stage, Adc) == (SAMPLES in stage.inputs), "samples to enter through the ADC")
        bounds = stage.bounds(proof, *map(self.bounds, stage.inputs))
        proof.fits("its output", bounds, stage.word)
        proof.bounds[stage.name], self._words[stage.name] = bounds, stage.word
        self.stages.append(stage)
        return stage.name
