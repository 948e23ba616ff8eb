"""Running and proving a list of stages. Written once, for every program and every part of one."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from crankwise.codegen.fixed import INT32_MAX, INT32_MIN, Ints
from crankwise.codegen.ir.history import History, Timeline
from crankwise.codegen.ir.names import CYLINDER, FEATURES, RPM, SAMPLES, STATUS
from crankwise.codegen.ir.ranges import Bounds, Proof
from crankwise.codegen.ir.stage import Stage, StatefulStage

__all__ = [
    "CYLINDER",
    "FEATURES",
    "RPM",
    "SAMPLES",
    "STATUS",
    "Graph",
    "Inputs",
    "Parameters",
    "any_int32",
    "batch_rows",
    "batches",
    "evaluate",
    "needed",
    "record_count",
    "renamed",
    "trace",
]

BATCH = 128  # records at a time, which keeps the intermediates in cache
NARROW_BATCH = 2048  # the same for records of at most NARROW_RECORD values
NARROW_RECORD = 64

Inputs = Mapping[str, Any]
"""Named integer arrays, each with a row for each record."""
Parameters = Mapping[str, Sequence[int]]
"""Calibration values, which are inputs that every record shares."""


def any_int32(size: int) -> Bounds:
    return Bounds.each(INT32_MIN, INT32_MAX, size)


def record_count(inputs: Inputs) -> int:
    return len(next(iter(inputs.values())))


def trace(
    stages: Iterable[Stage],
    inputs: Inputs,
    parameters: Parameters | None = None,
    history: History | None = None,
    timeline: Timeline | None = None,
) -> dict[str, Ints]:
    """The inputs and every stage's output, by name. The records advance `history`, in order."""
    count = record_count(inputs)
    history = history or History()
    timeline = timeline or Timeline.of(count)
    values = {name: np.asarray(rows, dtype=np.int64) for name, rows in inputs.items()}
    for name, row in (parameters or {}).items():
        values.setdefault(name, np.broadcast_to(row, (count, len(row))))
    cylinders = values[CYLINDER][:, 0] if CYLINDER in values else np.ones(count, dtype=np.int64)
    for stage in stages:
        arguments = [values[name] for name in stage.inputs]
        if isinstance(stage, StatefulStage):
            values[stage.name] = history.advance(stage, arguments, cylinders, timeline)
        elif stage.is_late:
            values[stage.name] = history.delayed(stage.name, stage.reference(*arguments), timeline)
        else:
            values[stage.name] = stage.reference(*arguments)
    return values


def batch_rows(inputs: Inputs, size: int | None = None) -> Iterator[slice]:
    """The records, a few at a time. With no records there is still one, empty, batch."""
    if size is None:
        widest = max(np.shape(rows)[1] for rows in inputs.values())
        size = BATCH if widest > NARROW_RECORD else NARROW_BATCH
    for first in range(0, max(record_count(inputs), 1), size):
        yield slice(first, first + size)


def batches(inputs: Inputs, size: int = BATCH) -> Iterator[dict[str, Any]]:
    for rows in batch_rows(inputs, size):
        yield {name: values[rows] for name, values in inputs.items()}


def evaluate(
    stages: Sequence[Stage],
    inputs: Inputs,
    wanted: Iterable[str],
    parameters: Parameters | None = None,
    runs: Any = None,
) -> dict[str, Ints]:
    """The wanted values for any number of records, in bounded memory.

    Stateful stages take the records in order, and start afresh wherever `runs` changes.
    """
    parts: dict[str, list[Ints]] = {name: [] for name in wanted}
    history = History()
    timeline = Timeline.of(record_count(inputs), runs)
    for rows in batch_rows(inputs):
        batch = {name: values[rows] for name, values in inputs.items()}
        traced = trace(stages, batch, parameters, history, timeline[rows])
        for name, part in parts.items():
            part.append(traced[name])
    return {name: np.concatenate(part) for name, part in parts.items()}


def needed(
    stages: Sequence[Stage], wanted: Iterable[str], given: Iterable[str] = ()
) -> list[Stage]:
    """Only the stages on which the wanted values depend, where the `given` ones are known."""
    known = set(given)
    names = set(wanted)
    kept = []
    for stage in reversed(stages):
        if stage.name in names and stage.name not in known:
            names.update(stage.inputs)
            kept.append(stage)
    return kept[::-1]


def renamed(stages: Sequence[Stage], prefix: str, **changes: Any) -> list[Stage]:
    """The same stages under new names, so that they can stand beside others like them."""
    new_names = {stage.name: prefix + stage.name for stage in stages}
    copies = []
    for stage in stages:
        inputs = tuple(new_names.get(name, name) for name in stage.inputs)
        update = {"name": new_names[stage.name], "inputs": inputs, **changes}
        copies.append(stage.model_copy(update=update))
    return copies


class Graph:
    """Stages in order, each proved as it is added."""

    def __init__(
        self, inputs: Mapping[str, Bounds], calibration: Mapping[str, Bounds] | None = None
    ) -> None:
        self.stages: list[Any] = []
        self.proof = Proof()
        self._calibration = dict(calibration or {})
        self._words: dict[str, int] = {}
        for name, bounds in {**inputs, **self._calibration}.items():
            self.assume(name, bounds)

    def assume(self, name: str, bounds: Bounds) -> None:
        """From here on, take this value to be an input that can be anything within the bounds."""
        self.proof.bounds[name] = bounds
        self._words[name] = 16 if name == SAMPLES else 32

    def bounds(self, name: str) -> Bounds:
        return self.proof.bounds[name]

    def unused(self, stem: str) -> str:
        """A stage name that is still free."""
        numbered = (f"{stem}_{number}" for number in itertools.count(2))
        return next(name for name in itertools.chain([stem], numbered) if name not in self._words)

    def add(self, stage: Stage) -> str:
        """Prove the stage, and give its name."""
        self.proof.stage = stage.name
        self.proof.require(stage.name not in self._words, "a name of its own")
        self._check_words(stage)
        self._check_cylinders(stage)
        inputs = [self._input_bounds(stage, name) for name in stage.inputs]
        bounds = stage.bounds(self.proof, *inputs)
        self.proof.fits("its output", bounds, stage.word)
        self.proof.bounds[stage.name] = bounds
        self.proof.stages[stage.name] = stage
        self._words[stage.name] = stage.word
        self.stages.append(stage)
        return stage.name

    def _input_bounds(self, stage: Stage, name: str) -> Bounds:
        if stage.takes_any_calibration and name in self._calibration:
            return any_int32(len(self.bounds(name)))
        return self.bounds(name)

    def _check_words(self, stage: Stage) -> None:
        data = stage.inputs
        if stage.streams:
            data = stage.inputs[:1]
            rest = set(stage.inputs[1:])
            self.proof.require(rest <= self._calibration.keys(), "samples, and then calibration")
        self.proof.require(
            {self._words.get(name) for name in data} == {stage.input_word},
            f"inputs of {stage.input_word} bits from earlier stages",
        )
        self.proof.require(
            (stage.entry is not None) == (SAMPLES in stage.inputs),
            "samples to enter through the ADC",
        )

    def _check_cylinders(self, stage: Stage) -> None:
        """What is computed for one cylinder is rubbish for the others, so they must not read it."""
        earlier = self.proof.stages
        owners = [earlier[name].only_for if name in earlier else None for name in stage.inputs]
        if stage.chooses_among:
            self.proof.require(
                stage.inputs[0] == CYLINDER and tuple(owners[1:]) == stage.chooses_among,
                "the cylinder, and each one's model",
            )
        else:
            self.proof.require(set(owners) <= {None, stage.only_for}, "inputs of its own cylinder")
        if stage.only_for:
            self.proof.require(CYLINDER in self._words and not stage.streams, "cylinders")
