"""The floating-point layers that have no weights."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from crankwise.codegen.fixed import INT16_MAX, Floats, nearest
from crankwise.codegen.lowering.builder import Builder, Squashing
from crankwise.codegen.lowering.tensor import Tensor
from crankwise.codegen.neural.graph import Layer
from crankwise.codegen.neural.scaling import by_channel, common_step, mixed, shift_between
from crankwise.codegen.stages import tensors
from crankwise.codegen.stages.lookup import Lookup

TABLE_INTERVALS = 512  # straight lines across these stay within 0.0002 of tanh
WIDEST_KNOT_SHIFT = 7  # at which the table spans all 16 bits
Q15 = 2**15
SOFTMAX_FRACTION = 12  # 2**12 steps double the odds
SOFTMAX_LIMIT = 2**29  # steps, so that the gap between two scores fits 32 bits
NEGLIGIBLE_LOG_ODDS = 20.0  # this far below the best score, a share is 0 in 15 bits
CENTRE_GRID = 1024.0  # log-odds; scores that lie nearer to 0 need no centre


@dataclass(eq=False)
class Sum(Layer):
    """Of one input or two, and perhaps through ReLU."""

    relu: bool = False

    @property
    def is_affine(self) -> bool:
        return not self.relu

    @property
    def takes_channel_scales(self) -> bool:
        return True

    def forward(self, *x: Floats) -> Floats:
        total = np.sum(x, axis=0)
        return np.maximum(total, 0) if self.relu else total

    def lower(self, builder: Builder, *x: Tensor) -> Tensor:
        typical = self.typical(*x)
        limits = (0 if self.relu else -INT16_MAX, INT16_MAX)
        return replace(mixed(builder, list(x), common_step(typical), limits), typical=typical)


@dataclass(eq=False)
class Clipped(Layer):
    """Between two bounds, which have 0 between them and may be infinite."""

    low: float
    high: float

    def forward(self, *x: Floats) -> Floats:
        return np.clip(x[0], self.low, self.high)

    def lower(self, builder: Builder, *x: Tensor) -> Tensor:
        typical = self.typical(*x)
        (source,) = x
        bounds = builder.graph.bounds(source.stage)[source.columns]
        ends = np.array([bounds.low, bounds.high], dtype=float) * source.scale + source.offset
        if self.low <= ends.min() and ends.max() <= self.high:
            return replace(source, typical=typical)  # it saturates before it gets that far

        # No value passes the bounds, so headroom beyond them would only cost precision.
        step = min(common_step(typical), max(-self.low, self.high) / INT16_MAX)
        limits = np.clip(np.array([self.low, self.high]) / step, -INT16_MAX, INT16_MAX)
        low, high = nearest(limits).tolist()
        return replace(mixed(builder, [source], step, limits=(low, high)), typical=typical)


@dataclass(eq=False)
class Joined(Layer):
    """Its inputs, one after another."""

    @property
    def is_affine(self) -> bool:
        return True

    def forward(self, *x: Floats) -> Floats:
        return np.hstack(x)

    def lower(self, builder: Builder, *x: Tensor) -> Tensor:
        return builder.join(list(x))


@dataclass(eq=False)
class Products(Layer):
    """In each group, every row of the first input dotted with every row of the second.

    With one row of depth 1 in each group, that is the product element by element.
    """

    groups: int
    depth: int

    def forward(self, *x: Floats) -> Floats:
        left, right = (part.reshape(len(part), self.groups, -1, self.depth) for part in x)
        return (left @ right.swapaxes(2, 3)).reshape(len(left), -1)

    def lower(self, builder: Builder, *x: Tensor) -> Tensor:
        typical = self.typical(*x)
        left, right = (by_channel(builder, part) for part in x)
        exact_step = left.scale[0] * right.scale[0]
        shift = shift_between(exact_step, common_step(typical))
        stage = builder.add(
            tensors.Products,
            "products",
            left.stage,
            right.stage,
            groups=self.groups,
            depth=self.depth,
            shift=shift,
        )
        return builder.tensor(stage, exact_step * 2**shift, 0.0, typical)


@dataclass(eq=False)
class Squash(Layer):
    """Such as tanh, from a table."""

    squashing: Squashing

    def forward(self, *x: Floats) -> Floats:
        return self.squashing.function(x[0])

    def lower(self, builder: Builder, *x: Tensor) -> Tensor:
        source = by_channel(builder, x[0])
        knot_spacing = 2 * self.squashing.reach / TABLE_INTERVALS
        shift = min(shift_between(source.scale[0], knot_spacing), WIDEST_KNOT_SHIFT)
        places = (np.arange(TABLE_INTERVALS + 1) - TABLE_INTERVALS // 2) << shift
        knots = self.squashing.function(places * source.scale[0])
        step = np.abs(knots).max() / INT16_MAX
        stage = builder.add(
            Lookup,
            "activation",
            source.stage,
            tables=nearest(knots / step)[None],
            first=int(places[0]),
            shift=shift,
        )
        return builder.tensor(stage, step, 0.0, self.typical(*x))


@dataclass(eq=False)
class LeakyRelu(Layer):
    """Negative values times a slope. That is a table of two straight lines, at any scale."""

    slope: float

    @property
    def takes_channel_scales(self) -> bool:
        return True

    def forward(self, *x: Floats) -> Floats:
        return np.where(x[0] < 0, self.slope * x[0], x[0])

    def lower(self, builder: Builder, *x: Tensor) -> Tensor:
        source = by_channel(builder, x[0], channels=self.size)
        knots = self.forward(np.array([-Q15, 0.0, Q15]))
        step = np.abs(knots).max() / INT16_MAX
        table = nearest(knots / step)[None]
        stage = builder.add(Lookup, "activation", source.stage, tables=table, first=-Q15, shift=15)
        return builder.tensor(stage, source.scale * step, 0.0, self.typical(*x))


@dataclass(eq=False)
class Normalised(Layer):
    """Each group of values, brought to a mean of 0 and a variance of 1."""

    group: int
    epsilon: float

    def forward(self, *x: Floats) -> Floats:
        groups = x[0].reshape(len(x[0]), -1, self.group)
        centred = groups - groups.mean(axis=2, keepdims=True)
        deviation = np.sqrt(groups.var(axis=2, keepdims=True) + self.epsilon)
        return (centred / deviation).reshape(x[0].shape)

    def lower(self, builder: Builder, *x: Tensor) -> Tensor:
        # Wide groups leave fewer bits for the squares.
        limit = math.isqrt(2**59 // self.group**3)
        if limit >= INT16_MAX:
            source = by_channel(builder, x[0])
        else:
            step = common_step(x[0].typical) * INT16_MAX / limit
            source = mixed(builder, [x[0]], step, limits=(-limit, limit))

        epsilon = min(round(self.epsilon * self.group**3 / source.scale[0] ** 2), 2**60)
        stage = builder.add(
            tensors.Normalise, "normalise", source.stage, size=self.group, epsilon=epsilon
        )
        return builder.tensor(stage, math.sqrt(self.group) / Q15, 0.0, self.typical(*x))


@dataclass(eq=False)
class Softmax(Layer):
    group: int

    def forward(self, *x: Floats) -> Floats:
        return softmax(x[0].reshape(len(x[0]), -1, self.group), axis=2).reshape(x[0].shape)

    def lower(self, builder: Builder, *x: Tensor) -> Tensor:
        # What a group's scores share decides nothing, however large it is.
        best = x[0].typical.reshape(len(x[0].typical), -1, self.group).max(axis=2)
        centres = np.round(np.median(best, axis=0) / CENTRE_GRID) * CENTRE_GRID
        scores = self._with_masks_raised(builder, x[0].scaled(1.0, -centres.repeat(self.group)))

        step = math.log(2) / 2**SOFTMAX_FRACTION
        source = mixed(builder, [scores], step, limits=(-SOFTMAX_LIMIT, SOFTMAX_LIMIT))
        stage = builder.add(
            tensors.Softmax, "softmax", source.stage, size=self.group, fraction=SOFTMAX_FRACTION
        )
        return builder.tensor(stage, 1 / Q15, 0.0, self.typical(*x))

    def _with_masks_raised(self, builder: Builder, scores: Tensor) -> Tensor:
        """A mask adds a vast negative number. It need only keep its score out of the running."""
        bounds = builder.graph.bounds(scores.stage)[scores.columns]
        ends = np.array([bounds.low, bounds.high], dtype=float) * scores.scale
        lowest = (ends.min(axis=0) + scores.offset).reshape(-1, self.group)
        out_of_running = lowest.max(axis=1).repeat(self.group) - NEGLIGIBLE_LOG_ODDS
        return replace(scores, offset=np.maximum(scores.offset, out_of_running - ends.max(axis=0)))
