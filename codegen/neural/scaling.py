"""Brings activations into the form that a layer's stage needs. All of them have 16 bits."""

import math
from typing import Any

import numpy as np

from crankwise.codegen.fixed import INT16_MAX, INT32_MAX, Floats, nearest
from crankwise.codegen.lowering.builder import HEADROOM, Builder, Tensor, TooNarrow
from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.tensors import Mix


def step_for(typical: Floats, channels: int = 1) -> Floats:
    """One for each channel. A channel that the typical data hardly wakes keeps room for much of the others' range."""
    reach = np.abs(typical).reshape(-1, channels).max(axis=0)
    return np.maximum(reach, reach.max() / 16 or 1.0) * HEADROOM[16] / INT16_MAX


def repeats(values: np.ndarray, period: int) -> bool:
    rows = values.reshape(*values.shape[:-1], -1, period)
    return bool(np.allclose(rows, rows[..., :1, :], rtol=1e-9, atol=0))


def gathered(builder: Builder, x: Tensor) -> str:
    return (
        x.stage if builder.is_whole(x) else builder.add(Join, "arrange", x.stage, columns=x.columns)
    )


def mixed(
    builder: Builder,
    parts: list[Tensor],
    step: Any,
    relu: bool = False,
    limit: int = INT16_MAX,
    centre: Any = 0.0,
) -> Tensor:
    """The sum of one or two tensors, about `centre` and in units of `step`, both of which repeat along them."""
    size, typical = len(parts[0]), np.sum([part.typical for part in parts], axis=0)
    step, centre = np.resize(step, size), np.resize(centre, size)
    tables = np.array(
        [
            *(part.scale / step for part in parts),
            (sum(part.offset for part in parts) - centre) / step,
        ]
    )
    period = next(n for n in range(1, size + 1) if size % n == 0 and repeats(tables, n))
    stages, (*factors, bias) = [gathered(builder, part) for part in parts], tables[:, :period]
    worst = (
        sum(
            builder.graph.bounds(s).peak * np.abs(f).max()
            for s, f in zip(stages, factors, strict=True)
        )
        + np.abs(bias).max()
    )
    shift = min(
        math.floor(
            math.log2(min(INT32_MAX / 2 / (np.abs(factors).max() or 1), 2.0**61 / max(worst, 1)))
        ),
        60,
    )
    if shift < 0:
        raise TooNarrow
    whole = {"factors": nearest(np.ldexp(factors, shift)), "bias": nearest(np.ldexp(bias, shift))}
    stage = builder.add(
        Mix, "mix", *stages, **whole, shift=shift, low=0 if relu else -limit, high=limit
    )
    return builder.tensor(stage, step, centre, np.maximum(typical, 0) if relu else typical)


def by_channel(
    builder: Builder, x: Tensor, channels: int = 1, offsets: bool = False, rising: bool = True
) -> Tensor:
    """x as a whole stage of 16 bits, with one scale a channel, and one offset a channel if `offsets` or else none."""
    usable = repeats(x.scale, channels) and (
        repeats(x.offset, channels) if offsets else not x.offset.any()
    )
    if (
        usable
        and builder.graph.bounds(x.stage).peak <= INT16_MAX
        and (x.scale.min() > 0 or not rising)
    ):
        return builder.tensor(gathered(builder, x), x.scale, x.offset, x.typical)
    each = x.typical.reshape(-1, channels)
    centre = (each.min(axis=0) + each.max(axis=0)) / 2 * offsets
    # An input's channels may be in any units, so each gets its own range.
    reach = np.abs(each - centre).max(axis=0)
    step = (
        np.where(reach > 0, reach, np.maximum(np.abs(centre), reach.max() or 1.0))
        * HEADROOM[16]
        / INT16_MAX
    )
    return mixed(builder, [x], step, centre=centre)
