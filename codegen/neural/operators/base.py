"""The table of operators."""

from collections.abc import Callable
from typing import Any, TypeVar

from crankwise.codegen.neural.values import Value

Function = TypeVar("Function", bound=Callable[..., Any])

OPERATORS: dict[str, Callable[..., Any]] = {}
"""Each takes the node's inputs in order, and its attributes by name.

An input is a `Value`, a constant array, or None where it is left out.
"""

MOVES = (
    "Expand",
    "Flatten",
    "Gather",
    "Identity",
    "Reshape",
    "ReverseSequence",
    "Slice",
    "Split",
    "Squeeze",
    "Tile",
    "Transpose",
    "Unsqueeze",
)
"""These only rearrange their first input, which ONNX's own code does to the elements' numbers."""

IN_TRAINING = "training mode; call eval() before exporting"


class Unsupported(Exception):
    """The message names the setting that cannot be converted."""


def operator(name: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OPERATORS[name] = function
        return function

    return register


def refuse_if(condition: Any, setting: str) -> None:
    if condition:
        raise Unsupported(setting)


def require_constants(*values: Any) -> None:
    depends_on_input = any(isinstance(value, Value) for value in values)
    refuse_if(depends_on_input, "weights or sizes that depend on the input")
