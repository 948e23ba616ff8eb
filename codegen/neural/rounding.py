"""Rounds a layer's weights so that, on typical inputs, their errors cancel.

Inputs are correlated, and after a ReLU none is negative. So the columns are rounded in turn, each
one's error is handed on to the later columns that can best stand in for it, and the bias takes up
the mean of what is left.
"""

import numpy as np

from crankwise.codegen.fixed import Floats, Ints, nearest

DAMPING = 0.01  # of the inputs' mean variance, so that no weight is traded for a rare input's
COLUMNS_AT_ONCE = 256  # errors are handed on within this many, which bounds the time
MOST_VECTORS = 4000  # of typical inputs, which is plenty for that many columns


def compensated(weights: Floats, bias: Floats, inputs: Floats, largest: int) -> tuple[Ints, Ints]:
    """Whole weights of at most `largest`, and their bias.

    The weights are shaped (output, column), and the typical inputs (vector, column).
    """
    inputs = inputs[:: 1 + len(inputs) // MOST_VECTORS]
    starts = range(COLUMNS_AT_ONCE, weights.shape[1], COLUMNS_AT_ONCE)
    parts = zip(np.hsplit(weights, starts), np.hsplit(inputs, starts), strict=True)
    whole = np.hstack([_in_turn(part, part_inputs, largest) for part, part_inputs in parts])
    return whole, nearest(bias + (weights - whole) @ inputs.mean(axis=0))


def _in_turn(weights: Floats, inputs: Floats, largest: int) -> Ints:
    centred = inputs - inputs.mean(axis=0)
    covariance = centred.T @ centred / len(inputs)
    # With few vectors, the covariance is trusted less.
    damping = max(DAMPING, inputs.shape[1] / len(inputs)) * (covariance.diagonal().mean() or 1.0)
    precision = np.linalg.inv(covariance + damping * np.eye(len(covariance)))
    # Row i says how the later columns make up for an error in column i, by least squares.
    stand_ins = np.linalg.cholesky(precision).T

    wanted = weights.copy()
    whole = np.zeros(weights.shape, dtype=np.int64)
    for column, shares in enumerate(stand_ins):
        whole[:, column] = np.clip(nearest(wanted[:, column]), -largest, largest)
        errors = wanted[:, column] - whole[:, column]
        wanted[:, column:] -= np.outer(errors, shares[column:] / shares[column])
    return whole
