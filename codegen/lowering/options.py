"""The choices that a caller has in lowering a model."""

from dataclasses import dataclass
from typing import Any

from crankwise.codegen.errors import InputError, suggestion

CHOICES: dict[str, tuple[Any, ...]] = {
    "backend": ("crankwise", "emlearn"),
    "trees": ("auto", "inline", "table"),
    "weight_bits": (None, 8, 16),
}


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

    def check_choices(self) -> None:
        for key, allowed in CHOICES.items():
            given = getattr(self, key)
            if given not in allowed:
                hint = suggestion(str(given), map(str, allowed))
                raise InputError(f"{key} cannot be {given!r}. {hint}")

    def check_demands(self) -> None:
        """Refuse what a user may ask for, but no program could meet."""
        if not 0 <= self.min_agreement <= 1:
            raise InputError(
                f"min_agreement cannot be {self.min_agreement}. Give a share from 0 to 1."
            )
        tolerances = self.tolerance if isinstance(self.tolerance, tuple) else (self.tolerance,)
        for tolerance in tolerances:
            if tolerance is not None and not tolerance > 0:
                raise InputError(f"tolerance cannot be {tolerance}. Give one above 0, or none.")
