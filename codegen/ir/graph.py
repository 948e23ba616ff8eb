"""Running and proving a list of stages. Written once, for every program and every part of one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from crankwise.codegen.fixed import INT32_MAX, INT32_MIN, Ints
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.stages import Stage
from crankwise.codegen.stages.samples import Adc
from crankwise.codegen.stages.verdict import Choose

SAMPLES = "samples"
RPM = "rpm"
FEATURES = "features"
CYLINDER = "cylinder"
ROUGHNESS = "roughness"
"""Of the samples in time, from a timed front end. It is 0 for a record that comes clocked by angle."""
STATUS = "status"
"""Among inputs, what the timed front end made of each record."""

BATCH = 128  # records at a time, which keeps the intermediates in cache

Parameters = Mapping[str, Sequence[int]]
"""Calibration values, which are inputs that every record shares."""


def any_int32(size: int) -> Bounds:
    return Bounds.each(INT32_MIN, INT32_MAX, size)


def trace(
    stages: Iterable[Stage], inputs: Mapping[str, Any], parameters: Parameters | None = None
) -> dict[str, Ints]:
    """The inputs and every stage's output, by name."""
    values = {name: np.asarray(rows, dtype=np.int64) for name, rows in inputs.items()}
    count = len(next(iter(values.values())))
    values |= {
        name: np.broadcast_to(row, (count, len(row))) for name, row in (parameters or {}).items()
    }
    for stage in stages:
        if ROUGHNESS in stage.inputs:
            values.setdefault(ROUGHNESS, np.zeros((count, 1), dtype=np.int64))
        values[stage.name] = stage.reference(*(values[name] for name in stage.inputs))
    return values


def batches(inputs: Mapping[str, Any], size: int = BATCH) -> Iterator[dict[str, Any]]:
    for first in range(0, max(len(next(iter(inputs.values()))), 1), size):
        yield {name: rows[first : first + size] for name, rows in inputs.items()}


def evaluate(
    stages: Sequence[Stage],
    inputs: Mapping[str, Any],
    wanted: Iterable[str],
    parameters: Parameters | None = None,
) -> dict[str, Ints]:
    """The wanted values for any number of records, in bounded memory."""
    parts: dict[str, list[Ints]] = {name: [] for name in wanted}
    for batch in batches(
        inputs, BATCH if max(np.shape(rows)[1] for rows in inputs.values()) > 64 else 16 * BATCH
    ):
        values = trace(stages, batch, parameters)
        for name, part in parts.items():
            part.append(values[name])
    return {name: np.concatenate(part) for name, part in parts.items()}


def needed(stages: Sequence[Stage], wanted: Iterable[str]) -> list[Stage]:
    """Only the stages on which the wanted values depend."""
    names, kept = set(wanted), []
    for stage in reversed(stages):
        if stage.name in names:
            names.update(stage.inputs)
            kept.append(stage)
    return kept[::-1]


def renamed(stages: Sequence[Stage], prefix: str, **changes: Any) -> list[Stage]:
    """The same stages under new names, so that they can stand beside others like them."""
    names = {stage.name: prefix + stage.name for stage in stages}
    return [
        stage.model_copy(
            update={
                "name": names[stage.name],
                "inputs": tuple(names.get(n, n) for n in stage.inputs),
            }
            | changes
        )
        for stage in stages
    ]


class Graph:
    """Stages in order, each proved as it is added."""

    def __init__(self, inputs: Mapping[str, Bounds]) -> None:
        self.stages: list[Any] = []
        self.proof = Proof(bounds=dict(inputs))
        self._given = set(inputs) - {SAMPLES, RPM, ROUGHNESS}
        self._words = {name: 16 if name == SAMPLES else 32 for name in inputs}

    def bounds(self, name: str) -> Bounds:
        return self.proof.bounds[name]

    def unused(self, stem: str) -> str:
        """A stage name that is still free."""
        names = (
            stem if number == 1 else f"{stem}_{number}" for number in range(1, len(self._words) + 2)
        )
        return next(name for name in names if name not in self._words)

    def add(self, stage: Stage) -> str:
        proof = self.proof
        proof.stage = stage.name
        proof.require(stage.name not in self._words, "a name of its own")
        # Beside its samples, a stage may take calibration.
        words = [
            stage.input_word,
            *(32 if stage.streams else stage.input_word for _ in stage.inputs[1:]),
        ]
        proof.require(
            not stage.streams or set(stage.inputs[1:]) <= self._given,
            "samples, and then only calibration",
        )
        proof.require(
            stage.inputs
            and all(
                self._words.get(name) == word
                for name, word in zip(stage.inputs, words, strict=False)
            ),
            f"inputs of {stage.input_word} bits from earlier stages",
        )
        proof.require(
            isinstance(stage, Adc) == (SAMPLES in stage.inputs), "samples to enter through the ADC"
        )
        owners = {earlier.only_for for earlier in self.stages if earlier.name in stage.inputs}
        proof.require(
            isinstance(stage, Choose) or owners <= {None, stage.only_for},
            "inputs of its own cylinder",
        )
        proof.require(
            not stage.only_for or (CYLINDER in self._words and SAMPLES not in self._words),
            "cylinders",
        )
        if isinstance(stage, Choose):
            expected = [None, *stage.cylinders]
            found = [
                next((s.only_for for s in self.stages if s.name == name), None)
                for name in stage.inputs
            ]
            proof.require(
                found == expected and stage.inputs[0] == CYLINDER,
                "the cylinder, and each one's model",
            )
        bounds = stage.bounds(proof, *map(self.bounds, stage.inputs))
        proof.fits("its output", bounds, stage.word)
        proof.bounds[stage.name], self._words[stage.name] = bounds, stage.word
        self.stages.append(stage)
        return stage.name
