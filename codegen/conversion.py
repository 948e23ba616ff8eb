"""`convert`: a user's fitted model as a proved integer program."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.codegen.emit.firmware import estimated_flash_bytes
from crankwise.codegen.emit.text import check_name
from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats
from crankwise.codegen.lowering.builder import Options, centre_and_reach
from crankwise.codegen.program import Program, Quantity, feature_rows

INPUT_BITS = 26  # for half the typical range, which leaves 32 to 64 times that before int32_t ends
MAX_TYPICAL_ROWS = 20_000


def convert(
    estimator: Any,
    X: Any,
    name: str = "model",
    *,
    backend: str = "crankwise",
    trees: str = "auto",
    flash_bytes: int | None = None,
    min_agreement: float = 0.995,
    tolerance: float | None = None,
    weight_bits: int | None = None,
) -> Program:
    """Convert a fitted estimator, Pipeline, search or booster, or an ONNX, XGBoost or LightGBM file.

    X holds typical inputs, and sets the scales. `trees` is "inline" for speed, "table" for size, or "auto".
    Raises ValueError for what cannot be converted, would not fit `flash_bytes`, or agrees with the estimator on
    less than `min_agreement` of X. A regressor agrees where it is within `tolerance`, by default a thousandth of
    the range of its values.
    """
    from crankwise.codegen.lowering.model import (  # scikit-learn is slow to import
        input_tensor,
        lower_model,
    )

    check_name(name)
    estimator = open_model(estimator, np.shape(X)[1:])
    names, named = input_names(estimator, X)
    rows = _thinned(feature_rows(X, names, named))
    names = names or [f"x{column}" for column in range(rows.shape[1])]
    x, options = (
        input_tensor(rows, *_input_scales(rows, np.shape(X)[1:])),
        Options(backend, trees, min_agreement, tolerance, weight_bits),
    )

    def predict(rows: Floats) -> Any:
        return estimator.predict(_as_frame(rows, names) if named else rows)

    def program(options: Options) -> Program:
        lowered = lower_model(estimator, x, options, predict=predict)
        return Program(
            name=name,
            classes=tuple(np.asarray(getattr(estimator, "classes_", ())).tolist()),
            features=tuple(
                Quantity(name=n, scale=s, offset=o)
                for n, s, o in zip(names, x.scale, x.offset, strict=True)
            ),
            model=lowered.stages,
            outputs=lowered.outputs,
            origin={"named": named, "agreement": lowered.agreement, "word_bits": lowered.bits},
        )

    converted = program(options)
    if flash_bytes is None:
        return converted
    if trees == "auto" and estimated_flash_bytes(converted) > flash_bytes:
        converted = program(replace(options, trees="table"))
    if (needed := estimated_flash_bytes(converted)) > flash_bytes:
        raise InputError(
            f"this {type(estimator).__name__} needs about {needed} bytes of flash, and the budget is {flash_bytes}. "
            "Fit a smaller model, or raise the budget."
        )
    return converted


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def open_model(model: Any, record_shape: tuple[int, ...]) -> Any:
    """Something with an estimator's `predict` and `classes_`."""
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import check_is_fitted

    from crankwise.codegen.lowering.boosters import as_estimator, load_booster
    from crankwise.codegen.lowering.model import lowering_for
    from crankwise.codegen.neural.network import OnnxNetwork, load_onnx

    if isinstance(model, str | os.PathLike):
        if not Path(model).is_file():
            raise InputError(f"{model} does not exist. Check the path.")
        return (
            OnnxNetwork(load_onnx(Path(model)), record_shape)
            if is_onnx(Path(model))
            else load_booster(Path(model))
        )
    if type(model).__name__ == "ModelProto":
        return OnnxNetwork(model, record_shape)
    model = as_estimator(model)
    lowering_for(model)
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    return model


def input_names(estimator: Any, X: Any) -> tuple[list[str] | None, bool]:
    """The name of each input where their number is known, and whether the model itself knows them."""
    names = [str(name) for name in getattr(estimator, "feature_names_in_", [])]
    if names and names != [
        f"Column_{column}" for column in range(len(names))
    ]:  # LightGBM's stand-ins
        return names, True
    count, columns = (
        getattr(estimator, "n_features_in_", None),
        [str(c) for c in getattr(X, "columns", [])],
    )
    if columns and count in (None, len(columns)):
        return columns, False
    return [f"x{column}" for column in range(count)] if count else None, False


def _as_frame(rows: Floats, names: list[str]) -> Any:
    import pandas as pd

    return pd.DataFrame(rows, columns=names)


def _thinned(rows: Floats) -> Floats:
    """Few enough rows to convert in seconds, among them every column's extremes."""
    if not len(rows):
        raise InputError("X has no rows. Give typical inputs, such as the training set.")
    if len(rows) <= MAX_TYPICAL_ROWS:
        return rows
    spread = np.linspace(0, len(rows) - 1, MAX_TYPICAL_ROWS).astype(np.int64)
    return rows[np.unique(np.concatenate([spread, rows.argmin(axis=0), rows.argmax(axis=0)]))]


def _input_scales(rows: Floats, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Powers of two, so that whole numbers stay exact, and no offset unless the values lie far from 0.

    Records that are sequences get one scale a channel, which is the shorter of their two axes.
    """
    centre, reach = centre_and_reach(rows)
    if len(shape) == 2:
        axis = int(shape[1] >= shape[0])
        channels = np.moveaxis(rows.reshape(-1, *shape), 2 - axis, -1).reshape(-1, shape[1 - axis])
        centre, reach = (
            np.broadcast_to(np.expand_dims(own, axis), shape).ravel()
            for own in centre_and_reach(channels)
        )
    scale = 2.0 ** (np.ceil(np.log2(reach)) - INPUT_BITS)
    return scale, np.where(
        np.abs(centre) <= 4 * reach, 0.0, np.round(centre / scale / 2**20) * scale * 2**20
    )
