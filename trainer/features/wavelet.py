"""The moments and energy of each node of a wavelet packet transform."""

from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from crankwise.codegen.errors import suggestion
from crankwise.codegen.fixed import INT16_MAX, Floats, nearest, shift_to_fit
from crankwise.codegen.stages.linear import Join
from crankwise.codegen.stages.ratios import Logarithm
from crankwise.codegen.stages.records import Wavelet
from crankwise.codegen.stages.statistics import MOMENTS, Shape
from crankwise.trainer.config import SettingError
from crankwise.trainer.config.section import LowerCase
from crankwise.trainer.features.channel import Channel, Feature, log_feature
from crankwise.trainer.features.feature_set import FeatureSet
from crankwise.trainer.features.statistics import HIGHER_MOMENTS, LARGEST_VALUE, moment_feature


class _Packets(NamedTuple):
    stage: str
    node_length: int
    step_counts: float


class WaveletPackets(FeatureSet):
    """Nodes are named by their path, as in PyWavelets: `a` for a low pass, `d` for a high pass."""

    name: ClassVar[str] = "wavelet"

    wavelet: Annotated[str, LowerCase] = "db4"
    depth: Annotated[int, Field(ge=1, le=8)] = 4

    def channel_features(self, channel: Channel) -> list[Feature]:
        paths = {}
        for node in range(2**self.depth):
            path = f"{node:0{self.depth}b}".replace("0", "a").replace("1", "d")
            if any(channel.is_wanted(f"{path}_{name}") for name in (*MOMENTS, "energy")):
                paths[node] = path
        if not paths:
            return []

        packets = self._add_packets(channel, list(paths))
        higher = [f"{path}_{moment}" for path in paths.values() for moment in HIGHER_MOMENTS]
        series = np.arange(len(paths))
        moments = channel.add(
            Shape,
            "node_moments",
            packets.stage,
            starts=packets.node_length * series,
            length=packets.node_length,
            unit=1,
            higher=any(channel.is_wanted(name) for name in higher),
        )
        rms_columns = len(MOMENTS) * series + MOMENTS.index("rms")
        rms = channel.add(Join, "node_rms", moments, columns=rms_columns)
        energies = channel.add(Logarithm, "node_energies", rms)

        features = []
        root_scale = packets.step_counts * packets.node_length**0.5
        for number, path in enumerate(paths.values()):
            features += [
                moment_feature(moments, number, moment, f"{path}_{moment}", packets.step_counts)
                for moment in MOMENTS
            ]
            features.append(log_feature(energies, number, f"{path}_energy", root_scale, "energy"))
        return features

    def _filter_bank(self) -> Floats:
        """The low-pass and the high-pass filter, in the order in which they meet the samples."""
        import pywt

        known = pywt.wavelist(kind="discrete")
        if self.wavelet not in known:
            advice = suggestion(self.wavelet, known)
            raise SettingError(f"[features] wavelet cannot be {self.wavelet!r}. {advice}")
        return np.array(pywt.Wavelet(self.wavelet).filter_bank[:2])[:, ::-1]

    def _add_packets(self, channel: Channel, nodes: list[int]) -> _Packets:
        """Add a stage for each level, with only the ancestors of these nodes of the deepest."""
        exact = self._filter_bank()
        node_length = channel.samples >> self.depth
        if node_length < 2:
            raise SettingError(
                f"[features] depth = {self.depth} leaves a node fewer than two values. Lessen it."
            )
        tap_unit = 2.0 ** np.floor(np.log2(INT16_MAX / np.abs(exact).max()))
        filters = nearest(exact * tap_unit)
        largest_gain = int(np.abs(filters).sum(axis=1).max())

        stage = channel.record
        parents = [0]
        step_counts = 1.0
        for level in range(self.depth):
            levels_below = self.depth - 1 - level
            children = sorted({node >> levels_below for node in nodes})
            shift = shift_to_fit(channel.graph.bounds(stage).peak * largest_gain, LARGEST_VALUE)
            stage = channel.add(
                Wavelet,
                "packets",
                stage,
                filters=filters,
                nodes=[2 * parents.index(child // 2) + child % 2 for child in children],
                length=node_length << (levels_below + 1),
                shift=shift,
            )
            parents = children
            step_counts = step_counts * 2**shift / tap_unit
        return _Packets(stage, node_length, step_counts)
