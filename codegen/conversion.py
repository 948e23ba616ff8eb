"""`convert`: a user's fitted model as a proved integer program."""

from typing import Any

from crankwise.codegen.c_text import check_name
from crankwise.codegen.lowering.options import Options
from crankwise.codegen.program import Program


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
    """Convert a fitted estimator, Pipeline or booster, or an ONNX, XGBoost or LightGBM file.

    X holds typical inputs, a record in each row, and sets the scales. `trees` is "inline" for
    speed, "table" for size, or "auto". A regressor agrees where it is within `tolerance`, by
    default a thousandth of the range of its values.

    Raises ValueError for a model that cannot be converted, that would not fit `flash_bytes`, or
    that agrees with its own library on less than `min_agreement` of X.
    """
    # Not at the top: scikit-learn is slow to import, and running a program does not need it.
    from crankwise.codegen.converter import Converter

    check_name(name)
    options = Options(
        backend=backend,
        trees=trees,
        min_agreement=min_agreement,
        tolerance=tolerance,
        weight_bits=weight_bits,
    )
    converter = Converter(estimator, X, name)
    if flash_bytes is None:
        return converter.program(options)
    return converter.program_within(options, flash_bytes)
