"""What a network's outputs mean, which decides where a classifier's confidence comes from."""

from typing import Literal

import numpy as np

from crankwise.codegen.neural.graph import View
from crankwise.codegen.neural.layers import Clipped, Joined, Softmax, Squash, Sum
from crankwise.codegen.neural.operators.elementwise import SIGMOID
from crankwise.codegen.neural.sliding import Pooled

Ending = Literal["softmax", "sigmoid", "linear"]

SLACK = 1e-4  # by which probabilities may pass 0 or 1, since a graph's constants are rounded


def without_ending(output: View) -> tuple[View, Ending]:
    """The scores that go into a last softmax over all classes, or into a last sigmoid."""
    last = output.layer
    if not output.is_unscaled:
        return output, "linear"
    if isinstance(last, Squash) and last.squashing is SIGMOID:
        return last.inputs[0].select(output.columns), "sigmoid"
    if is_one_softmax(output):
        return last.inputs[0].select(output.columns), "softmax"
    return output, "linear"


def is_one_softmax(output: View) -> bool:
    """It holds every share of one group. The layer may have more, such as one for each step."""
    last = output.layer
    if not isinstance(last, Softmax) or last.group == 1:
        return False
    columns = np.sort(output.columns)
    first = columns[0] - columns[0] % last.group
    return np.array_equal(columns, first + np.arange(last.group))


def are_probabilities(output: View, typical: np.ndarray) -> bool:
    """Such as the mean of several softmaxes. Another softmax over these would flatten them."""
    is_within_unit_range = typical.min() >= -SLACK and typical.max() <= 1 + SLACK
    return bool(is_within_unit_range) and _only_combines_shares(output)


def _only_combines_shares(view: View) -> bool:
    layer = view.layer
    if isinstance(layer, Sum | Joined | Pooled | Clipped):
        return all(_only_combines_shares(source) for source in layer.inputs)
    return isinstance(layer, Softmax) or (isinstance(layer, Squash) and layer.squashing is SIGMOID)
