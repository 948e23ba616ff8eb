"""Lets a network see a curve without the part that only grows with another feature.

The pistons' mass and the wheel's errors ripple the crank's energy in proportion to its mean. Over
a range of speeds that ripple dwarfs a burn, and weight decay would keep a network from cancelling
it. The map that cancels it is linear, so it joins the first layer and costs the firmware nothing.
"""

from typing import Any

import numpy as np

from crankwise.codegen.fixed import Floats
from crankwise.trainer.features.channel import SCALE_OF


def conditioning(X: Floats, curves: tuple[str, ...]) -> Floats | None:
    """For standardised X, the matrix to multiply it by. None where no curve has such a feature."""
    matrix = None
    for column, name in enumerate(curves):
        points = np.flatnonzero([SCALE_OF + curve == name for curve in curves])
        scale = X[:, column]
        if not (len(points) and scale.any()):
            continue
        slopes = scale @ X[:, points] / (scale @ scale)
        spread = (X[:, points] - np.outer(scale, slopes)).std()
        if spread > 0:
            matrix = np.eye(len(curves)) if matrix is None else matrix
            matrix[points, points] = 1 / spread
            matrix[column, points] = -slopes / spread
    return matrix


def absorb(network: Any, matrix: Floats) -> None:
    """Make a network that was fitted on `X @ matrix` take X itself."""
    first = network.coefs_[0]
    network.coefs_[0] = (matrix @ first).astype(first.dtype)
