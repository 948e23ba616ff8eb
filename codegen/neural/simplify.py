"""Folds biases, batch normalisation and ReLU into the linear layer that they follow."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from crankwise.codegen.neural.graph import Layer, View, in_order
from crankwise.codegen.neural.layers import Softmax, Sum
from crankwise.codegen.neural.sliding import Linear, Pooled


def simplify(output: Layer) -> None:
    """Change in place the layers that `output` reads, so that they need fewer stages."""
    readers: dict[Layer, list[Layer]] = defaultdict(list)
    layers = [*in_order(output.inputs), output]
    for layer in layers:
        for view in layer.inputs:
            readers[view.layer].append(layer)

    for layer in layers:
        if not isinstance(layer, Linear):
            continue
        _fold_scaling(layer, readers[layer])
        first_reader = readers[layer][0]
        # ReLU after the largest value is the same as ReLU before it.
        before_relu: Layer = layer
        if len(readers[layer]) == 1 and _only_takes_largest(first_reader):
            before_relu = first_reader
        rectifier = readers[before_relu][0]
        if len(readers[before_relu]) == 1 and _only_rectifies(rectifier, before_relu):
            layer.relu = True
            readers[before_relu] = readers[rectifier]
            for reader in readers[rectifier]:
                reader.inputs = [
                    replace(view, layer=before_relu) if view.layer is rectifier else view
                    for view in reader.inputs
                ]
        layer.has_channel_scales = all(reader.takes_channel_scales for reader in readers[layer])


def _fold_scaling(layer: Linear, readers: list[Layer]) -> None:
    """If all who read a channel scale and shift it alike, the weights and the bias can do that."""
    views = [view for reader in readers for view in reader.inputs if view.layer is layer]
    channels = np.concatenate([view.columns for view in views]) % len(layer.bias)
    scales = np.concatenate([view.scale for view in views])
    offsets = np.concatenate([view.offset for view in views])

    scale = np.ones(len(layer.bias))
    offset = np.zeros(len(layer.bias))
    scale[channels] = scales
    offset[channels] = offsets
    if (scale[channels] != scales).any() or (offset[channels] != offsets).any():
        return
    if all(_adds_offsets_itself(reader) for reader in readers):
        return

    layer.weights = layer.weights * scale[:, None, None]
    layer.bias = layer.bias * scale + offset
    for reader in readers:
        reader.inputs = [
            View.whole(layer).select(view.columns) if view.layer is layer else view
            for view in reader.inputs
        ]


def _adds_offsets_itself(reader: Layer) -> bool:
    """At no cost, and in more than 16 bits, so that even a vast offset loses no precision."""
    if isinstance(reader, Linear):
        return not reader.window.is_padded
    is_output = type(reader) is Layer
    is_plain_sum = isinstance(reader, Sum) and not reader.relu
    return is_output or is_plain_sum or isinstance(reader, Softmax)


def _only_takes_largest(reader: Layer) -> bool:
    return isinstance(reader, Pooled) and reader.largest and reader.inputs[0].is_unscaled


def _only_rectifies(reader: Layer, layer: Layer) -> bool:
    if not (isinstance(reader, Sum) and reader.relu and len(reader.inputs) == 1):
        return False
    (view,) = reader.inputs
    return view.is_unscaled and np.array_equal(view.columns, np.arange(layer.size))
