"""Which function lowers which estimator. Estimators go by name, so that no library is imported for it."""

from collections.abc import Callable
from typing import Any

from crankwise.codegen.errors import InputError
from crankwise.codegen.lowering.builder import Builder, Scores, Tensor

Lowering = Callable[[Builder, Tensor, Any], Tensor | Scores]
"""A transformer or regressor gives a tensor; a classifier gives scores, in the order of its `classes_`."""

_LOWERINGS: dict[tuple[str, str], Lowering] = {}


def lowers(library: str, *estimators: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        _LOWERINGS.update({(library, estimator): lowering for estimator in estimators})
        return lowering

    return register


def lowering_for(estimator: Any) -> Lowering:
    # The exact type, since a subclass may predict in its own way.
    kind = type(estimator)
    key = kind.__module__.partition(".")[0], kind.__name__
    if key not in _LOWERINGS:
        known = ", ".join(sorted({name for _, name in _LOWERINGS}))
        raise InputError(f"{kind.__name__} cannot be converted. These can: {known}.")
    return _LOWERINGS[key]


def lower(builder: Builder, x: Tensor, estimator: Any) -> Any:
    return lowering_for(estimator)(builder, x, estimator)


def refuse_unless(estimator: Any, setting: str, value: Any, *allowed: Any) -> None:
    if not any(type(value) is type(option) and value == option for option in allowed):
        options = " or ".join(map(repr, allowed))
        raise InputError(
            f"{type(estimator).__name__} with {setting}={value!r} cannot be converted. Use {options}."
        )
