"""The papers' networks, in torch. Each takes flat rows and standardises them itself."""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import nn

# The cut-off paper's transformer.
TRANSFORMER_WIDTH = 64
ATTENTION_HEADS = 4
ENCODER_LAYERS = 2
FEED_FORWARD_WIDTH = 128

# The cut-off paper's CNN.
PICTURE_CHANNELS = 8
PICTURE_PLACES = 18
PICTURE_FILTERS = 16

TRANSFORMER_STEPS = 16  # into which samples are cut; features make a single step
RECURRENT_STEPS = 50  # fewer are quicker, but on the rail recipe clearly less accurate
HEAD_WIDTH = 64  # of the dense layer before the scores


class Entry(nn.Module):
    """Flat rows as standardised (batch, channel, place).

    `signal_channels` is 0 where the rows are features. After samples, a row may end in `extras`
    such as the speed, and each of those becomes a constant channel.
    """

    mean: torch.Tensor
    gain: torch.Tensor

    def __init__(self, X: torch.Tensor, signal_channels: int, extras: int) -> None:
        super().__init__()
        self.has_samples = signal_channels > 0
        self.series = signal_channels if self.has_samples else 1
        self.extras = extras if self.has_samples else 0
        self.length = (X.shape[1] - self.extras) // self.series
        self.channels = self.series + self.extras

        # Samples share a scale within their channel, and features have one each.
        axes = (0, 2) if self.has_samples else (0,)
        shaped = self._shaped(X)
        spread = shaped.std(axes, keepdim=True)
        self.register_buffer("mean", shaped.mean(axes, keepdim=True))
        self.register_buffer("gain", 1 / torch.where(spread > 0, spread, 1.0))

    def _shaped(self, x: torch.Tensor) -> torch.Tensor:
        series = x[:, : self.series * self.length].reshape(-1, self.series, self.length)
        if not self.extras:
            return series
        constants = x[:, -self.extras :, None].expand(-1, -1, self.length)
        return torch.cat([series, constants], 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self._shaped(x) - self.mean) * self.gain


class Patches(nn.Module):
    """(batch, channel, place) as a sequence, (batch, step, value). Places left over are dropped."""

    def __init__(self, entry: Entry, steps: int) -> None:
        super().__init__()
        self.places = math.ceil(entry.length / steps)
        self.steps = entry.length // self.places
        self.width = self.places * entry.channels

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        used = x[:, :, : self.steps * self.places]
        return used.transpose(1, 2).reshape(-1, self.steps, self.width)


class Residual(nn.Sequential):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return input + super().forward(input)


class Mean(nn.Module):
    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis = axis

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.mean(self.axis)


class PositionalEncoding(nn.Module):
    table: torch.Tensor

    def __init__(self, steps: int) -> None:
        super().__init__()
        pairs = torch.arange(0, TRANSFORMER_WIDTH, 2)
        frequencies = torch.exp(-math.log(10000) * pairs / TRANSFORMER_WIDTH)
        angles = torch.arange(steps)[:, None] * frequencies
        self.register_buffer("table", torch.stack([angles.sin(), angles.cos()], 2).flatten(1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.table


class Recurrence(nn.Module):
    """Stacked cells. It gives the last one's final state, in each direction."""

    def __init__(self, cell: Any, inputs: int, units: list[int], bidirectional: bool) -> None:
        super().__init__()
        self.cells = nn.ModuleList()
        self.width = inputs
        for size in units:
            self.cells.append(cell(self.width, size, batch_first=True, bidirectional=bidirectional))
            self.width = 2 * size if bidirectional else size

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for cell in self.cells:
            x, state = cell(x)
        hidden = state[0] if isinstance(state, tuple) else state  # an LSTM also gives its memory
        return hidden.transpose(0, 1).flatten(1)


def _dense(*sizes: int, dropout: float) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)]
    return [*layers, nn.Linear(sizes[-2], sizes[-1])]


def _dnn(entry: Entry, classes: int, settings: Any) -> list[nn.Module]:
    first, second, third = settings.units or (16, 15, 10)
    return [
        nn.Flatten(),
        nn.Linear(entry.channels * entry.length, first),
        nn.Dropout(settings.dropout),
        nn.LayerNorm(first),
        nn.ReLU(),
        nn.Linear(first, second),
        nn.Dropout(settings.dropout),
        nn.LayerNorm(second),
        *_dense(second, third, classes, dropout=0),
    ]


def _cnn_on_features(entry: Entry, classes: int, settings: Any) -> list[nn.Module]:
    """The cut-off paper's: a dense layer makes a picture of the features for the convolutions."""

    def block(channels: int) -> list[nn.Module]:
        convolution = nn.Conv1d(channels, PICTURE_FILTERS, kernel_size=3, padding=1)
        return [convolution, nn.BatchNorm1d(PICTURE_FILTERS), nn.ReLU()]

    pooled_places = PICTURE_PLACES // 4  # after two pools of 2
    pooled_values = PICTURE_FILTERS * pooled_places
    return [
        nn.Flatten(),
        nn.Linear(entry.length, PICTURE_CHANNELS * PICTURE_PLACES),
        nn.ReLU(),
        nn.Unflatten(1, (PICTURE_CHANNELS, PICTURE_PLACES)),
        *block(PICTURE_CHANNELS),
        nn.AvgPool1d(2),
        Residual(*block(PICTURE_FILTERS), *block(PICTURE_FILTERS)),
        nn.AvgPool1d(2),
        nn.Flatten(),
        nn.BatchNorm1d(pooled_values),
        nn.Dropout(settings.dropout),
        nn.Linear(pooled_values, classes),
    ]


def _cnn_on_samples(entry: Entry, classes: int, settings: Any) -> list[nn.Module]:
    """By default the rail-pressure paper's."""
    layers: list[nn.Module] = []
    channels = entry.channels
    length = entry.length
    for filters in settings.units or (32, 64):
        pool = min(settings.pool, length)
        layers += [
            nn.Conv1d(channels, filters, settings.kernel, padding=settings.kernel // 2),
            nn.BatchNorm1d(filters),
            nn.ReLU(),
            nn.MaxPool1d(pool),
        ]
        channels = filters
        # The padding of an even kernel adds one place.
        length = (length + 1 - settings.kernel % 2) // pool
    if settings.global_pool:
        return [*layers, Mean(2), nn.Dropout(settings.dropout), nn.Linear(channels, classes)]
    head = _dense(channels * length, HEAD_WIDTH, classes, dropout=0)
    return [*layers, nn.Flatten(), nn.Dropout(settings.dropout), *head]


def _cnn(entry: Entry, classes: int, settings: Any) -> list[nn.Module]:
    if entry.has_samples:
        return _cnn_on_samples(entry, classes, settings)
    return _cnn_on_features(entry, classes, settings)


def _encoder(steps: int, dropout: float) -> nn.Module:
    if steps > 1:
        return nn.TransformerEncoderLayer(
            TRANSFORMER_WIDTH, ATTENTION_HEADS, FEED_FORWARD_WIDTH, dropout, batch_first=True
        )
    # A lone step attends only to itself, so queries and keys change nothing and are left out.
    values = nn.Linear(TRANSFORMER_WIDTH, TRANSFORMER_WIDTH)
    projection = nn.Linear(TRANSFORMER_WIDTH, TRANSFORMER_WIDTH)
    feed_forward = _dense(TRANSFORMER_WIDTH, FEED_FORWARD_WIDTH, TRANSFORMER_WIDTH, dropout=dropout)
    return nn.Sequential(
        Residual(values, nn.Dropout(dropout), projection, nn.Dropout(dropout)),
        nn.LayerNorm(TRANSFORMER_WIDTH),
        Residual(*feed_forward, nn.Dropout(dropout)),
        nn.LayerNorm(TRANSFORMER_WIDTH),
    )


def _transformer(entry: Entry, classes: int, settings: Any) -> list[nn.Module]:
    patches = Patches(entry, settings.steps or (TRANSFORMER_STEPS if entry.has_samples else 1))
    encoders = [_encoder(patches.steps, settings.dropout) for _ in range(ENCODER_LAYERS)]
    hidden = (settings.units or (128, 64, 32)) if settings.architecture == "hybrid" else ()
    return [
        patches,
        nn.Linear(patches.width, TRANSFORMER_WIDTH),
        PositionalEncoding(patches.steps),
        *encoders,
        Mean(1),
        *_dense(TRANSFORMER_WIDTH, *hidden, classes, dropout=settings.dropout),
    ]


def _recurrent(entry: Entry, classes: int, settings: Any) -> list[nn.Module]:
    patches = Patches(entry, settings.steps or (RECURRENT_STEPS if entry.has_samples else 1))
    cells = Recurrence(
        cell=nn.GRU if settings.architecture == "gru" else nn.LSTM,
        inputs=patches.width,
        units=list(settings.units or (32, 64)),
        bidirectional=settings.architecture == "bilstm",
    )
    head = _dense(cells.width, HEAD_WIDTH, classes, dropout=0)
    return [patches, cells, nn.Dropout(settings.dropout), *head]


ARCHITECTURES = {
    "dnn": _dnn,
    "cnn": _cnn,
    "transformer": _transformer,
    "hybrid": _transformer,
    "gru": _recurrent,
    "lstm": _recurrent,
    "bilstm": _recurrent,
}


def build(
    settings: Any, X: torch.Tensor, classes: int, signal_channels: int, extras: int
) -> nn.Module:
    """The untrained network for the `Network` estimator `settings`, scaled to the rows X."""
    entry = Entry(X, signal_channels, extras)
    return nn.Sequential(entry, *ARCHITECTURES[settings.architecture](entry, classes, settings))
