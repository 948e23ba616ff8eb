"""The papers' networks, in torch. Each takes flat rows and standardises them itself."""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import nn

WIDTH, HEADS, LAYERS, FEED_FORWARD = 64, 4, 2, 128


class Entry(nn.Module):
    """Flat rows as (batch, channel, place). Any features after the samples, such as speed, become channels too."""

    mean: torch.Tensor
    gain: torch.Tensor

    def __init__(self, X: torch.Tensor, channels: int, extras: int) -> None:
        super().__init__()
        self.own, self.extras = channels or 1, extras * bool(channels)
        self.length, self.channels = (X.shape[1] - self.extras) // self.own, self.own + self.extras
        axes = (0, 2) if channels else (0,)
        shaped = self._shaped(X)
        spread = shaped.std(axes, keepdim=True)
        self.register_buffer("mean", shaped.mean(axes, keepdim=True))
        self.register_buffer("gain", 1 / torch.where(spread > 0, spread, 1.0))

    def _shaped(self, x: torch.Tensor) -> torch.Tensor:
        samples = x[:, : self.own * self.length].reshape(-1, self.own, self.length)
        return (
            torch.cat([samples, x[:, -self.extras :, None].expand(-1, -1, self.length)], 1)
            if self.extras
            else samples
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self._shaped(x) - self.mean) * self.gain


class Steps(nn.Module):
    """(batch, channel, place) as a sequence of patches, (batch, step, value). Places left over are dropped."""

    def __init__(self, entry: Entry, steps: int) -> None:
        super().__init__()
        self.patch = -(-entry.length // steps)
        self.steps = entry.length // self.patch
        self.width = self.patch * entry.channels

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (
            x[:, :, : self.steps * self.patch].transpose(1, 2).reshape(-1, self.steps, self.width)
        )


class Residual(nn.Sequential):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return input + super().forward(input)


class Mean(nn.Module):
    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis = axis

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.mean(self.axis)


class Positions(nn.Module):
    table: torch.Tensor

    def __init__(self, steps: int) -> None:
        super().__init__()
        angles = torch.arange(steps)[:, None] * torch.exp(
            -math.log(10000) * torch.arange(0, WIDTH, 2) / WIDTH
        )
        self.register_buffer("table", torch.stack([angles.sin(), angles.cos()], 2).flatten(1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.table


class Recurrence(nn.Module):
    """Stacked cells. The last one's final state, in each direction."""

    def __init__(self, cell: Any, sizes: list[int], both: bool) -> None:
        super().__init__()
        inputs = [sizes[0], *(size * (1 + both) for size in sizes[1:-1])]
        self.cells = nn.ModuleList(
            cell(i, size, batch_first=True, bidirectional=both)
            for i, size in zip(inputs, sizes[1:], strict=True)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for cell in self.cells:
            x, state = cell(x)
        return (state[0] if isinstance(state, tuple) else state).transpose(0, 1).flatten(1)


def _dense(*sizes: int, dropout: float) -> list[nn.Module]:
    hidden = [
        part
        for pair in pairwise(sizes[:-1])
        for part in (nn.Linear(*pair), nn.ReLU(), nn.Dropout(dropout))
    ]
    return [*hidden, nn.Linear(sizes[-2], sizes[-1])]


def _dnn(entry: Entry, classes: int, settings: Any) -> list[nn.Module]:
    first, second, third = settings.units or (16, 15, 10)
    normalised = [
        nn.Linear(entry.channels * entry.length, first),
        nn.Dropout(settings.dropout),
        nn.LayerNorm(first),
        nn.ReLU(),
    ]
    normalised += [nn.Linear(first, second), nn.Dropout(settings.dropout), nn.LayerNorm(second)]
    return [nn.Flatten(), *normalised, *_dense(second, third, classes, dropout=0)]


def _cnn_on_features(entry: Entry, classes: int, settings: Any) -> list[nn.Module]:
    """The cut-off paper's: a dense layer makes a picture of the features, for the convolutions to work on."""

    def block(inputs: int) -> list[nn.Module]:
        return [nn.Conv1d(inputs, 16, 3, padding=1), nn.BatchNorm1d(16), nn.ReLU()]

    return [
        *(
            nn.Flatten(),
            nn.Linear(entry.length, 144),
            nn.ReLU(),
            nn.Unflatten(1, (8, 18)),
            *block(8),
            nn.AvgPool1d(2),
        ),
        *(
            Residual(*block(16), *block(16)),
            nn.AvgPool1d(2),
            nn.Flatten(),
            nn.BatchNorm1d(64),
            nn.Dropout(settings.dropout),
        ),
        nn.Linear(64, classes),
    ]


def _cnn_on_samples(entry: Entry, classes: int, settings: Any) -> list[nn.Module]:
    """By default the rail-pressure paper's."""
    blocks, length, sizes = [], entry.length, [entry.channels, *(settings.units or (32, 64))]
    for inputs, filters in pairwise(sizes):
        pool = min(settings.pool, length)
        blocks += [
            nn.Conv1d(inputs, filters, settings.kernel, padding=settings.kernel // 2),
            nn.BatchNorm1d(filters),
            nn.ReLU(),
            nn.MaxPool1d(pool),
        ]
        length = (length + 1 - settings.kernel % 2) // pool
    if settings.global_pool:
        return [*blocks, Mean(2), nn.Dropout(settings.dropout), nn.Linear(sizes[-1], classes)]
    return [
        *blocks,
        nn.Flatten(),
        nn.Dropout(settings.dropout),
        *_dense(sizes[-1] * length, 64, classes, dropout=0),
    ]


def _transformer(entry: Entry, classes: int, settings: Any, samples: bool) -> list[nn.Module]:
    steps = Steps(entry, settings.steps or (16 if samples else 1))
    encoders = [
        nn.TransformerEncoderLayer(WIDTH, HEADS, FEED_FORWARD, settings.dropout, batch_first=True)
        for _ in range(LAYERS)
    ]
    hidden = (settings.units or (128, 64, 32)) if settings.architecture == "hybrid" else ()
    return [
        steps,
        nn.Linear(steps.width, WIDTH),
        Positions(steps.steps),
        *encoders,
        Mean(1),
        *_dense(WIDTH, *hidden, classes, dropout=settings.dropout),
    ]


def _recurrent(entry: Entry, classes: int, settings: Any, samples: bool) -> list[nn.Module]:
    steps, both = (
        Steps(entry, settings.steps or (50 if samples else 1)),
        settings.architecture == "bilstm",
    )
    sizes = [steps.width, *(settings.units or (32, 64))]
    cells = Recurrence(nn.GRU if settings.architecture == "gru" else nn.LSTM, sizes, both)
    return [
        steps,
        cells,
        nn.Dropout(settings.dropout),
        *_dense(sizes[-1] * (1 + both), 64, classes, dropout=0),
    ]


def build(settings: Any, X: torch.Tensor, classes: int, channels: int, extras: int) -> nn.Module:
    """`channels` is 0 where the rows are features and not samples."""
    entry, name = Entry(X, channels, extras), settings.architecture
    if name in ("dnn", "cnn"):
        body = (_dnn if name == "dnn" else _cnn_on_samples if channels else _cnn_on_features)(
            entry, classes, settings
        )
    else:
        body = (_transformer if name in ("transformer", "hybrid") else _recurrent)(
            entry, classes, settings, bool(channels)
        )
    return nn.Sequential(entry, *body)
