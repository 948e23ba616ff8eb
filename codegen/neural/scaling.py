"""Brings activations into the form that a layer's stage needs. All of them have 16 bits."""

import math
from typing import Any

import numpy as np

from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Floats, Ints, nearest
from crankwise.codegen.lowering.builder import HEADROOM, SUM_LIMIT, Builder, TooNarrow
from crankwise.codegen.lowering.tensor import Tensor
from crankwise.codegen.stages.mix import Mix

# A channel that the typical data hardly wakes keeps room for this share of the widest one's range.
LEAST_SHARE = 1 / 16
FARTHEST_ROWS = 8  # from the mean, which always count among the rows that set the scales
# Half-ranges from an input's centre. A row that lies further out has used up half the headroom.
OUTLYING = HEADROOM[16] / 2


def scaling_rows(typical: Floats, count: int) -> Ints:
    """The numbers of about `count` evenly spread rows, and of those that they would not cover."""
    spread = np.arange(0, len(typical), 1 + len(typical) // count)
    distances = np.abs(typical - typical.mean(axis=0)).max(axis=1)
    rows = np.union1d(spread, distances.argsort()[-FARTHEST_ROWS:])

    # Those distances are ruled by the input with the largest unit, so a rare peak in another input
    # may still be missing.
    low = typical[rows].min(axis=0)
    high = typical[rows].max(axis=0)
    from_centre = np.abs(typical - (low + high) / 2)
    has_outlier = from_centre.max(axis=0) > OUTLYING * (high - low) / 2
    outliers = np.unique(from_centre.argmax(axis=0)[has_outlier])
    return np.union1d(rows, outliers[:count])  # no more, since each row takes memory in every layer


def step_for_reach(reach: Any) -> Any:
    """The step that leaves the usual headroom above typical values of this size."""
    return reach * HEADROOM[16] / INT16_MAX


def channel_steps(typical: Floats, channels: int) -> Floats:
    """A step for each channel of typical values shaped (row, place * channel)."""
    reach = np.abs(typical).reshape(-1, channels).max(axis=0)
    return step_for_reach(np.maximum(reach, reach.max() * LEAST_SHARE or 1.0))


def common_step(typical: Floats) -> float:
    return float(channel_steps(typical, 1)[0])


def shift_between(step: float, wanted_step: float) -> int:
    """The least shift that makes a step at least as coarse as the wanted one."""
    return max(0, math.ceil(math.log2(wanted_step / step)))


def repeats(values: np.ndarray, period: int) -> bool:
    """Along the last axis."""
    periods = values.reshape(*values.shape[:-1], -1, period)
    return bool(np.allclose(periods, periods[..., :1, :], rtol=1e-9, atol=0))


def _shortest_period(tables: Floats) -> int:
    size = tables.shape[-1]
    divisors = (period for period in range(1, size + 1) if size % period == 0)
    return next(period for period in divisors if repeats(tables, period))


def mixed(
    builder: Builder,
    parts: list[Tensor],
    step: Any,
    limits: tuple[int, int] = (-INT16_MAX, INT16_MAX),
    centre: Any = 0.0,
) -> Tensor:
    """The sum of one or two tensors, about `centre`, in units of `step`, saturating at `limits`.

    The centre and the step may be shorter than the tensors, and then repeat along them.
    """
    step = np.resize(step, len(parts[0]))
    centre = np.resize(centre, len(parts[0]))
    factors = np.array([part.scale / step for part in parts])
    bias = (sum(part.offset for part in parts) - centre) / step
    period = _shortest_period(np.vstack([factors, bias]))
    factors = factors[:, :period]
    bias = bias[:period]

    stages = [builder.gathered(part) for part in parts]
    peaks = np.array([float(builder.graph.bounds(stage).peak) for stage in stages])
    worst_sum = peaks @ np.abs(factors).max(axis=1) + np.abs(bias).max()
    room = min(INT32_MAX / 2 / (np.abs(factors).max() or 1), SUM_LIMIT / max(worst_sum, 1))
    shift = min(math.floor(math.log2(room)), 60)
    if shift < 0:
        raise TooNarrow

    stage = builder.add(
        Mix,
        "mix",
        *stages,
        factors=nearest(np.ldexp(factors, shift)),
        bias=nearest(np.ldexp(bias, shift)),
        shift=shift,
        low=limits[0],
        high=limits[1],
    )
    typical = np.sum([part.typical for part in parts], axis=0)
    return builder.tensor(stage, step, centre, typical)


def by_channel(
    builder: Builder,
    x: Tensor,
    channels: int = 1,
    allow_offsets: bool = False,
    allow_inversion: bool = False,
) -> Tensor:
    """x as a whole stage of 16 bits, with one scale a channel.

    Unless they are allowed, it has no offsets, which otherwise are one a channel, and no negative
    scales.
    """
    offsets_suit = repeats(x.offset, channels) if allow_offsets else not x.offset.any()
    scales_suit = repeats(x.scale, channels) and (allow_inversion or x.scale.min() > 0)
    if offsets_suit and scales_suit and builder.graph.bounds(x.stage).peak <= INT16_MAX:
        return builder.tensor(builder.gathered(x), x.scale, x.offset, x.typical)

    values = x.typical.reshape(-1, channels)
    centre = np.zeros(channels)
    if allow_offsets:
        centre = (values.min(axis=0) + values.max(axis=0)) / 2
    # An input's channels may be in any units, so each gets its own range.
    reach = np.abs(values - centre).max(axis=0)
    reach_if_constant = np.maximum(np.abs(centre), reach.max() or 1.0)
    step = step_for_reach(np.where(reach > 0, reach, reach_if_constant))
    return mixed(builder, [x], step, centre=centre)
