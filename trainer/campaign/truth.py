"""A table of labels as what a model should answer, and a program's result as what it did."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Ints
from crankwise.codegen.ir.names import CLASS_INDEX, STATUS
from crankwise.codegen.ir.status import Status
from crankwise.codegen.program import Program
from crankwise.trainer.config.labels import MISFIRE
from crankwise.trainer.labelling.classes import misfires_in
from crankwise.trainer.learning.examples import NO_CLASS, Examples
from crankwise.trainer.learning.scores import DECIDED, Costs, deviation_of, scores
from crankwise.trainer.learning.task import CLASS, Answers
from crankwise.trainer.targets import QuantityTarget, quantity_target
from crankwise.trainer.targets.choice import FIRED


def truth_of(
    table: pl.DataFrame, classes: Sequence[str], quantities: Sequence[QuantityTarget], runs: Ints
) -> Examples:
    """Examples without features, from a table with the columns of `labels.csv`.

    A cycle that cannot be used has NO_CLASS. Where there are no classes, the others all have 0.
    """
    values: dict[str, np.ndarray] = {}
    for target in quantities:
        values |= target.labels(table)
    has_value = np.isfinite([*values.values()]).any(axis=0)
    is_misfire = misfires_in(table)

    if classes and list(classes) != [FIRED, MISFIRE]:
        indices = {name: index for index, name in enumerate(classes)}
        class_indices = np.array([indices.get(label, NO_CLASS) for label in table["label"]])
    else:
        # Pressure gives a burn values and no label, while a user may have labelled it as fired.
        is_fired = has_value | table["label"].eq_missing(FIRED).to_numpy()
        is_usable = table["excluded"].is_null().to_numpy() & (is_fired | is_misfire)
        class_indices = np.where(is_usable, is_misfire if classes else 0, NO_CLASS)

    cylinders = np.ones(table.height, dtype=np.int64)
    if "cylinder" in table.columns:
        cylinders = table["cylinder"].to_numpy()
    return Examples(
        features=np.zeros((table.height, 0), dtype=np.int64),
        classes=class_indices,
        quantities=values,
        runs=runs,
        cylinders=cylinders,
        rpm=np.zeros(table.height, dtype=np.int64),
        is_real=np.ones(table.height, dtype=bool),
    )


def answers_of(program: Program, result: Mapping[str, Ints]) -> Answers:
    """What `program.run` gave, in the quantities' own units."""
    answers = {DECIDED: result[STATUS] == Status.OK}
    if program.classes:
        answers[CLASS] = result[CLASS_INDEX]
    for estimate in program.estimates:
        answers[estimate.name] = estimate.value.physical(result[estimate.value.field])
        if estimate.sd:
            answers[deviation_of(estimate.name)] = estimate.sd.physical(result[estimate.sd.field])
    return answers


def program_scores(
    program: Program,
    truth: Examples,
    result: Mapping[str, Ints],
    costs: Costs,
    means: Mapping[str, float] | None,
) -> dict[str, Any]:
    """The scores of `summary.json`'s `test`, for the same cycles in `truth` and in `result`."""
    classes = [str(name) for name in program.classes]
    answers = answers_of(program, result)
    summary = scores(truth, answers, classes, costs, means)
    counts = np.bincount(result[STATUS])
    summary["statuses"] = {
        Status(status).name: int(count) for status, count in enumerate(counts) if status and count
    }
    if program.cylinders > 1:
        # A sensor may hardly hear one of the cylinders, which the pooled scores hide.
        summary["cylinders"] = []
        for cylinder in np.unique(truth.cylinders).tolist():
            rows = truth.cylinders == cylinder
            its_answers = {name: values[rows] for name, values in answers.items()}
            its_scores = scores(truth[rows], its_answers, classes, costs, means)
            headline = {
                key: its_scores.get(key) for key in ("accuracy", "macro_f1", "rms", "ca50_rms_deg")
            }
            summary["cylinders"].append({"cylinder": cylinder, **headline})
    return summary


def truth_for(program: Program, table: pl.DataFrame) -> Examples:
    """`truth_of` the classes and quantities that a stored program answers."""
    classes = [str(name) for name in program.classes]
    quantities = [quantity_target(estimate.name, table) for estimate in program.estimates]
    runs = table["file"].rank("dense").to_numpy().astype(np.int64)
    return truth_of(table, classes, quantities, runs)


def score(
    program: Program, table: pl.DataFrame, result: Mapping[str, Ints], costs: Costs = ()
) -> dict[str, Any]:
    """Score a stored program on new labelled cycles. Those without a label that it knows drop out.

    `table` has the columns of `labels.csv`, and `result` is what `program.run` gave for its rows.
    """
    truth = truth_for(program, table)
    is_used = truth.classes != NO_CLASS
    if not is_used.any():
        raise InputError(
            f"{table['file'][0]}: no cycle has a label that {program.name} can be scored on. "
            "Check the labels with `crankwise label`."
        )
    means = program.origin.get("results", {}).get("train", {}).get("mean")
    of_used = {name: values[is_used] for name, values in result.items()}
    return program_scores(program, truth[is_used], of_used, costs, means)
