"""The main job at full size: labels, features and the paper's models."""

from typing import Any

import numpy as np
import polars as pl

from benchmarks.common import (
    crankwise,
    example,
    hcci,
    markdown,
    recorded_inputs,
    spectral_study,
    variant,
)
from crankwise.codegen.ir import graph
from crankwise.trainer.features.spectral import float_features

STABLE = {"peak1": 0, "rms": 3, "window_energy": 4, "low_band_sum": 5}


def simulated_labels() -> str:
    labelled = crankwise("label", hcci())
    error = (
        pl.read_csv(hcci() / "build/labels.csv")["ca50"] - pl.read_csv(hcci() / "truth.csv")["ca50"]
    )
    counts = ", ".join(f"{count} {name}" for name, count in labelled["classes"].items())
    return (
        f"Simulated, {labelled['cycles']} cycles ({counts}): the labelled CA50 is "
        f"{(error**2).mean() ** 0.5:.2f}° RMS from the true one, "
        f"and at most {error.abs().max():.2f}°."
    )


def cfr_labels() -> str:
    files = crankwise("label", example("cfr", "cfr-pressure"))["files"]
    return markdown(
        ["Test", *(file["file"][-7:-4] for file in files)],
        [
            [
                "CA50, °",
                *("none" if file["ca50"] is None else f"{file['ca50']:.1f}" for file in files),
            ],
            ["Net IMEP, bar", *(f"{file['imep_bar']:.2f}" for file in files)],
        ],
    )


def feature_errors() -> str:
    program, inputs = recorded_inputs(spectral_study()[0])
    largest = np.abs(inputs["samples"]).max()
    rows = []
    for name, divisor in {"Full scale": largest / 2047, "1/16 of it": largest / 128}.items():
        counts = np.round(inputs["samples"] / divisor)
        integers = graph.evaluate(
            program.front, inputs | {"samples": counts}, ["features"], program.calibration
        )["features"]
        exact = np.concatenate([float_features(part) for part in np.array_split(counts, 20)])
        errors = np.abs(integers * [feature.scale for feature in program.features] / exact - 1)
        rows.append(
            [name, *(f"{np.percentile(errors[:, column], 99):.4%}" for column in STABLE.values())]
        )
    return markdown(["Simulated signal", *STABLE], rows)


def _model_row(kind: str, built: dict[str, Any]) -> list[Any]:
    test = built["test"]
    return [
        f"`{kind}`",
        f"{test['accuracy']:.1%}",
        *(f"{score:.2f}" for score in test["f1"].values()),
        f"{built['model']['agreement_with_float']:.2%}",
        built["verify"]["mismatches"],
        f"{built['timing']['instructions_max']:,}",
    ]


def paper_models() -> str:
    mlp_study, mlp_built = spectral_study()
    forest_study = variant(mlp_study, "forest", {'"mlp"': '"random_forest"'})
    forest_built = crankwise("build", forest_study, "--jobs", 1)
    rows = [_model_row("mlp", mlp_built), _model_row("random_forest", forest_built)]
    headings = ["Simulated", "Accuracy", "F1 normal", "F1 late", "F1 very late"]
    return markdown([*headings, "Agreement", "Mismatches", "Instructions"], rows)


FIGURES = [simulated_labels, cfr_labels, feature_errors, paper_models]
