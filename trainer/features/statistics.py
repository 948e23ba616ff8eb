"""Statistics of the signal, and of the nodes of its wavelet packet transform."""

import numpy as np

from crankwise.codegen.errors import suggestion
from crankwise.codegen.fixed import INT16_MAX, nearest, shift_to_fit
from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.ratios import Logarithm
from crankwise.codegen.stages.records import Wavelet
from crankwise.codegen.stages.statistics import MOMENTS, RANKS, SHAPE_UNIT, Order, Shape
from crankwise.trainer.config import Config, SettingError
from crankwise.trainer.features.channel import ChannelFeatures, Feature, feature, log_feature

STATISTICS = ("mean", "median", "mode", "std", "kurtosis", "skewness", "range", "mad", "iqr")
HIGHER = ("skewness", "kurtosis")
LARGEST_VALUE = 2**22  # that `Shape` can square and add up


def _moment(stage: str, group: int, moment: str, name: str, scale: float) -> Feature:
    meaning = ("", 1 / SHAPE_UNIT) if moment in HIGHER else ("counts", scale)
    return feature(stage, group * len(MOMENTS) + MOMENTS.index(moment), name, *meaning, moment)


def statistics(config: Config, channel: ChannelFeatures) -> list[Feature]:
    """The mean, median and mode count from the ADC's mid-scale."""
    unit, length = (
        LARGEST_VALUE // channel.graph.bounds(channel.adc).peak,
        min(channel.samples, 2**16 - 1),
    )
    higher = any(map(channel.wanted, HIGHER))
    shape = channel.add(
        Shape, "moments", channel.record, starts=[0], length=length, unit=unit, higher=higher
    )
    ranks = channel.add(Order, "ranks", channel.record)
    return [
        feature(ranks, RANKS.index(name), name, "counts", 0.25)
        if name in RANKS
        else _moment(shape, 0, name, name, 1 / unit)
        for name in STATISTICS
    ]


def packet_nodes(
    config: Config, channel: ChannelFeatures, nodes: list[int]
) -> tuple[str, int, float]:
    """A stage with these nodes of the deepest level, in natural order; their length; and the counts in a step."""
    import pywt

    name, depth, known = (
        config.features.wavelet,
        config.features.depth,
        pywt.wavelist(kind="discrete"),
    )
    if name not in known:
        raise SettingError(f"[features] wavelet cannot be {name!r}. {suggestion(name, known)}")
    length = channel.samples >> depth << depth
    if length >> depth < 2:
        raise SettingError(
            f"[features] depth = {depth} leaves a node fewer than two values. Lessen it."
        )
    exact = np.array(pywt.Wavelet(name).filter_bank[:2])[:, ::-1]
    tap_unit = 2.0 ** np.floor(np.log2(INT16_MAX / np.abs(exact).max()))
    filters, stage, parents, step = nearest(exact * tap_unit), channel.record, [0], 1.0
    for level in range(depth):
        children = sorted({node >> depth - 1 - level for node in nodes})
        shift = shift_to_fit(
            channel.graph.bounds(stage).peak * int(np.abs(filters).sum(axis=1).max()), LARGEST_VALUE
        )
        jobs = [2 * parents.index(child // 2) + child % 2 for child in children]
        stage = channel.add(
            Wavelet,
            "packets",
            stage,
            filters=filters,
            nodes=jobs,
            length=length >> level,
            shift=shift,
        )
        parents, step = children, step * 2**shift / tap_unit
    return stage, length >> depth, step


def wavelet(config: Config, channel: ChannelFeatures) -> list[Feature]:
    """Nodes are named by their path, as in PyWavelets: `a` for each low pass and `d` for each high pass."""
    depth = config.features.depth
    paths = [f"{node:0{depth}b}".replace("0", "a").replace("1", "d") for node in range(2**depth)]
    nodes = [
        n
        for n, path in enumerate(paths)
        if any(channel.wanted(f"{path}_{m}") for m in (*MOMENTS, "energy"))
    ]
    if not nodes:
        return []
    stage, length, step = packet_nodes(config, channel, nodes)
    higher = any(channel.wanted(f"{path}_{moment}") for path in paths for moment in HIGHER)
    starts = length * np.arange(len(nodes))
    shape = channel.add(
        Shape, "node_moments", stage, starts=starts, length=length, unit=1, higher=higher
    )
    roots = channel.add(
        Join, "node_rms", shape, columns=len(MOMENTS) * np.arange(len(nodes)) + MOMENTS.index("rms")
    )
    logs, found = channel.add(Logarithm, "node_energies", roots), []
    for group, path in enumerate(paths[node] for node in nodes):
        found += [_moment(shape, group, moment, f"{path}_{moment}", step) for moment in MOMENTS]
        found.append(log_feature(logs, group, f"{path}_energy", step * length**0.5, "energy"))
    return found
