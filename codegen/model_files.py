"""Opens a user's model, from a file or an object, as something with an estimator's interface."""

import os
import re
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from crankwise.codegen.errors import InputError
from crankwise.codegen.lowering.lightgbm_models import LightGBM
from crankwise.codegen.lowering.model import lowering_for
from crankwise.codegen.lowering.registry import library_and_class
from crankwise.codegen.lowering.xgboost_models import XGBoost
from crankwise.codegen.neural.network import OnnxNetwork, load_onnx

INSTALL_XGBOOST = 'Install it with: pip install "crankwise[xgboost]"'
FROM_KERAS = 'write it as ONNX with `model.export("model.onnx", format="onnx")`, and convert that'
FROM_TORCH = "write it as ONNX with `torch.onnx.export`, and convert that"
KERAS_FILE = f"is a Keras model. Open it with `keras.models.load_model`, {FROM_KERAS}."
TORCH_FILE = f"is a PyTorch model. Load it in Python, {FROM_TORCH}."
PICKLE_FILE = (
    "is a pickle, which can run code and so is not opened. If you trust it, load it in Python and "
    "call `crankwise.codegen.convert(estimator, X)`."
)
# By the file's ending, what it is and the way in.
OTHER_FORMATS = {
    ".keras": KERAS_FILE,
    ".h5": KERAS_FILE,
    ".hdf5": KERAS_FILE,
    ".tflite": (
        "is a TensorFlow Lite model. Take the floating-point Keras model that it was made from, "
        f"{FROM_KERAS}."
    ),
    ".pb": f"is a TensorFlow graph. Take the Keras model that it was made from, {FROM_KERAS}.",
    ".pt": TORCH_FILE,
    ".pth": TORCH_FILE,
    ".pt2": TORCH_FILE,
    ".pkl": PICKLE_FILE,
    ".pickle": PICKLE_FILE,
    ".joblib": PICKLE_FILE,
    ".sav": PICKLE_FILE,
}
# By the package that an object's class or its bases come from, the way in.
OTHER_LIBRARIES = {"keras": FROM_KERAS, "tf_keras": FROM_KERAS, "torch": FROM_TORCH}


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def open_model(model: Any, record_shape: tuple[int, ...]) -> Any:
    """Something with an estimator's `predict`, and `classes_` if it classifies.

    `record_shape` is that of one typical input. It settles the sizes that a network leaves open.
    """
    if isinstance(model, str | os.PathLike):
        return _open_file(Path(model), record_shape)

    kind = library_and_class(model)
    if kind[1] == "ModelProto":
        return OnnxNetwork(model, record_shape)
    if kind == ("xgboost", "Booster"):
        return XGBoost(model)
    if kind == ("lightgbm", "Booster"):
        return LightGBM(model)

    for base in type(model).__mro__:
        way_in = OTHER_LIBRARIES.get(base.__module__.partition(".")[0])
        if way_in:
            raise InputError(f"to convert this {type(model).__name__}, {way_in}.")
    lowering_for(model)
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    return model


def _open_file(path: Path, record_shape: tuple[int, ...]) -> Any:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a model file; for a Keras model, {FROM_KERAS}.")
    if path.suffix.lower() in OTHER_FORMATS:
        raise InputError(f"{path} {OTHER_FORMATS[path.suffix.lower()]}")
    if is_onnx(path):
        return OnnxNetwork(load_onnx(path), record_shape)

    content = path.read_bytes()
    if content.lstrip().startswith(b"{"):
        return _open_xgboost(path, content)
    if content.startswith(b"tree") and b"end of trees" in content:
        return _open_lightgbm(path)
    raise _unreadable(
        path, "it is not a whole model of ONNX (.onnx), XGBoost (.json, .ubj) or LightGBM (.txt)"
    )


def _open_xgboost(path: Path, content: bytes) -> XGBoost:
    try:
        import xgboost
    except ImportError:
        raise InputError(f"{path} needs XGBoost. {INSTALL_XGBOOST}") from None
    try:
        booster = xgboost.Booster(model_file=bytearray(content))
    except (ValueError, UnicodeError) as error:
        # Its messages start with a time and a place in its source.
        raise _unreadable(path, re.sub(r"^\[.*?\] \S+: ", "", str(error))) from None
    # The file answers as the object that saved it did.
    if booster.attr("scikit_learn"):
        return XGBoost.of_estimator(booster)
    return XGBoost(booster)


def _open_lightgbm(path: Path) -> LightGBM:
    import lightgbm

    try:
        # Without `tree_sizes` it parses the trees in turn, and reports damage instead of crashing.
        text = re.sub(r"(?m)^tree_sizes=.*\n", "", path.read_text("utf-8"))
        booster = lightgbm.Booster(model_str=text)
    except (lightgbm.basic.LightGBMError, ValueError) as error:
        raise _unreadable(path, str(error)) from None
    return LightGBM(booster)


def _unreadable(path: Path, cause: str) -> InputError:
    first_line = cause.partition("\n")[0].rstrip(".")
    return InputError(f"{path} cannot be read: {first_line}. Write it with `save_model`.")
