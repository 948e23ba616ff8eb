"""Which function lowers which estimator. Estimators go by name, so no library is imported."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from crankwise.codegen.errors import InputError
from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.tensor import Scores, Tensor

LoweringFunction = Callable[[Builder, Tensor, Any], Tensor | Scores]
"""A transformer or regressor gives a tensor. A classifier gives scores, ordered as `classes_`."""


@dataclass(frozen=True)
class Lowering:
    function: LoweringFunction
    is_network: bool
    """Its activations always have 16 bits, and what is chosen is `Options.weight_bits`."""


_LOWERINGS: dict[tuple[str, str], Lowering] = {}
_TRANSFORM_LOWERINGS: dict[tuple[str, str], LoweringFunction] = {}


def lowers(
    library: str, *estimators: str, is_network: bool = False
) -> Callable[[LoweringFunction], LoweringFunction]:
    """Register a function as the lowering of these classes of a top-level package."""

    def register(function: LoweringFunction) -> LoweringFunction:
        for estimator in estimators:
            _LOWERINGS[library, estimator] = Lowering(function, is_network)
        return function

    return register


def lowers_transform(
    library: str, *estimators: str
) -> Callable[[LoweringFunction], LoweringFunction]:
    """Register `transform` for classes that also predict, which is what their `lowers` does."""

    def register(function: LoweringFunction) -> LoweringFunction:
        for estimator in estimators:
            _TRANSFORM_LOWERINGS[library, estimator] = function
        return function

    return register


def library_and_class(estimator: Any) -> tuple[str, str]:
    """Such as ("sklearn", "SVC"). It is the exact type, since a subclass may predict otherwise."""
    kind = type(estimator)
    return kind.__module__.partition(".")[0], kind.__name__


def lowering_for(estimator: Any) -> Lowering:
    library, name = library_and_class(estimator)
    if (library, name) in _LOWERINGS:
        return _LOWERINGS[library, name]

    library_of = {known_name: known_library for known_library, known_name in _LOWERINGS}
    if name in library_of:
        raise InputError(
            f"the {name} of {library} cannot be converted. Use that of {library_of[name]}."
        )
    raise InputError(f"{name} cannot be converted. These can: {', '.join(sorted(library_of))}.")


def lower(builder: Builder, x: Tensor, estimator: Any) -> Any:
    """Add the stages of one estimator that reads x, and give its `Tensor` or `Scores`."""
    return lowering_for(estimator).function(builder, x, estimator)


def lower_transform(builder: Builder, x: Tensor, transformer: Any) -> Any:
    """Add the stages of a step that feeds another one, and give its `Tensor`."""
    function = _TRANSFORM_LOWERINGS.get(library_and_class(transformer), lower)
    return function(builder, x, transformer)


def refuse_unless(estimator: Any, setting: str, value: Any, *allowed: Any) -> None:
    """Refuse an estimator by the name of a setting, unless that has an allowed value."""
    if isinstance(value, np.generic):  # as from a search over an array of settings
        value = value.item()
    if any(type(value) is type(option) and value == option for option in allowed):
        return
    options = " or ".join(map(repr, allowed))
    raise InputError(
        f"{type(estimator).__name__} with {setting}={value!r} cannot be converted. Use {options}."
    )
