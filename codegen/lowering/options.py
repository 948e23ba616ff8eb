"""The choices that a caller has in lowering a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """How to lower a model, and how closely the result must follow it."""

    backend: str = "crankwise"
    """Or emlearn."""
    trees: str = "auto"
    """Or inline, or table."""
    min_agreement: float = 0.995
    tolerance: float | tuple[float | None, ...] | None = None
    """How far a regressor may stray and still agree, in its own unit: for all outputs, or each.

    By default it is a thousandth of the range of that output's values.
    """
    weight_bits: int | None = None
    """Of an ONNX network; by default 8 where they agree well enough.

    Any other model stays in 16-bit words if this is set.
    """
    shares_inputs: bool = False
    """Other models read the same features, so their scaling is not to depend on this one.

    The C then scales them once for all.
    """
    faithful: bool = True
    """Whether it was the floating-point model that was validated.

    If the integer program is scored itself, wide words are not worth a row in a thousand.
    """
