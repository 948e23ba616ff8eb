"""A function of one value, as a table in the firmware."""

import numpy as np

from crankwise.codegen.fixed import INT16_MAX, Floats, nearest
from crankwise.codegen.lowering.builder import Builder
from crankwise.codegen.lowering.tensor import Tensor
from crankwise.codegen.stages.lookup import Lookup

INTERVALS = 32  # between the knots; an exponential then errs by 0.1 % or so
INTERVAL_SHIFT = 10
REACH = INTERVALS << (INTERVAL_SHIFT - 1)
"""The table's input runs from minus this integer to this one."""


def knots(first: float, last: float) -> Floats:
    """The arguments at which the table holds the function."""
    return np.linspace(first, last, INTERVALS + 1)


def add_table(builder: Builder, name: str, argument: Tensor, steps: Floats) -> str:
    """Add the stage, and give its name. `steps` has the result at each knot, before rounding."""
    table = np.minimum(nearest(steps), INT16_MAX)
    return builder.add(
        Lookup, name, argument.stage, tables=table[None], first=-REACH, shift=INTERVAL_SHIFT
    )
