"""A torch network as a scikit-learn estimator. It is lowered through its ONNX export."""

import copy
import io
import math
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.neural.network import INSTALL, OnnxNetwork
from crankwise.trainer.learning.split import hold_out
from crankwise.trainer.progress import Track, untracked

VALIDATION_SHARE = 0.15  # of the training runs, on which it stops early
ROWS_AT_ONCE = 256
WARM_UP_SHARE = 0.1  # of all steps, in which the learning rate rises to its peak
LARGEST_GRADIENT = 2.0
MOST_EPOCHS = 40  # by default, since a small one is then only learnt by heart
USUAL_BATCH = 32  # rows, which the learning rates below are for
# On features, a batch of this size takes hardly longer than a usual one.
LARGEST_FEATURE_BATCH = 128
FEWEST_FEATURE_BATCHES = 4  # in an epoch, so that a small data set still gets enough updates
NEGLIGIBLE_LOSS = 0.005  # a validation row's, on average: the right class then gets 99.5 %


class Pace(NamedTuple):
    """How an architecture is trained, unless the user says otherwise."""

    learning_rate: float
    updates: int
    """How many batches it learns from, which sets the number of epochs."""
    fewest_epochs: int = 15
    """So that a large data set is still seen often enough."""
    uses_soap: bool = False
    """In place of AdamW. It pays where the gradient is slow to compute."""


_FEED_FORWARD = Pace(learning_rate=5e-3, updates=6000)
_ATTENTION = Pace(learning_rate=2e-3, updates=6000)
_RECURRENT = Pace(learning_rate=1e-2, updates=1500, fewest_epochs=10, uses_soap=True)
PACES = {
    "dnn": _FEED_FORWARD,
    "cnn": _FEED_FORWARD,
    "transformer": _ATTENTION,
    "hybrid": _ATTENTION,
    "gru": _RECURRENT,
    "lstm": _RECURRENT,
    "bilstm": _RECURRENT,
}


def _share_of_peak_rate(progress: float) -> float:
    """The learning rate rises, and then falls to 0 as `progress` through the training reaches 1.

    That needs far fewer epochs than cutting the rate whenever the loss stalls.
    """
    rising = progress / WARM_UP_SHARE
    falling = (1 - progress) / (1 - WARM_UP_SHARE)
    return min(rising, falling)


class _Schedule(NamedTuple):
    peak_rate: float
    batch_count: int
    """In each epoch."""
    epochs: int


class _Rows(NamedTuple):
    """Tensors with an entry for each row."""

    inputs: Any
    classes: Any
    weights: Any

    def at(self, rows: Any) -> "_Rows":
        return _Rows(self.inputs[rows], self.classes[rows], self.weights[rows])


class Network(ClassifierMixin, BaseEstimator):
    """`units` are the filters, cells or dense units of each layer, and `steps` a sequence's length.

    Left out, each is the paper's. `learning_rate` is the peak. It and `epochs` default to `PACES`,
    and `batch_size` to what suits the inputs.
    """

    def __init__(
        self,
        architecture: str = "dnn",
        units: Any = None,
        kernel: int = 5,
        pool: int = 5,
        global_pool: bool = False,
        steps: int | None = None,
        dropout: float = 0.1,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        patience: int = 12,
        random_state: int = 0,
    ) -> None:
        self.architecture = architecture
        self.units = units
        self.kernel = kernel
        self.pool = pool
        self.global_pool = global_pool
        self.steps = steps
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.epochs = epochs
        self.patience = patience
        self.random_state = random_state

    def fit(
        self,
        X: Floats,
        y: Ints,
        sample_weight: Floats | None = None,
        runs: Ints | None = None,
        signal_channels: int = 0,
        extras: int = 0,
        track: Track = untracked,
    ) -> Self:
        """Rows are features, or the samples of `signal_channels` followed by `extras` features."""
        try:
            import onnx
            import torch
        except ImportError:
            message = f"the kind {self.architecture} needs torch and onnx. {INSTALL}"
            raise InputError(message) from None
        from crankwise.trainer.learning.architectures import build

        self.classes_ = np.unique(y)
        self.n_features_in_ = X.shape[1]
        runs = np.arange(len(y)) if runs is None else runs
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        rows = _Rows(
            torch.tensor(X, dtype=torch.float32),
            torch.tensor(y),
            torch.tensor(weights, dtype=torch.float32),
        )
        is_held_out = hold_out(runs, y, VALIDATION_SHARE, self.random_state).test
        training = rows.at(~is_held_out)
        validation = rows.at(is_held_out) if is_held_out.any() else training

        # One thread and a seed of its own give the same network on any machine and in any order.
        threads = torch.get_num_threads()
        try:
            with torch.random.fork_rng():
                torch.set_num_threads(1)
                torch.manual_seed(self.random_state)
                class_count = len(self.classes_)
                self.module_ = build(self, training.inputs, class_count, signal_channels, extras)
                schedule = self._schedule(len(training.classes), has_samples=signal_channels > 0)
                self._train(training, validation, schedule, track)
        finally:
            torch.set_num_threads(threads)

        exported: Any = io.BytesIO()
        example = (rows.inputs[:1],)
        torch.onnx.export(self.module_, example, exported, dynamo=False, opset_version=17)
        self.exported_ = OnnxNetwork(onnx.load_from_string(exported.getvalue()), X.shape[1:])
        return self

    def _summed_loss(self, rows: _Rows) -> Any:
        from torch.nn.functional import cross_entropy

        losses = cross_entropy(self.module_(rows.inputs), rows.classes, reduction="none")
        return (losses * rows.weights).sum()

    def _schedule(self, row_count: int, has_samples: bool) -> _Schedule:
        pace = PACES[self.architecture]
        default_rate = pace.learning_rate
        batch_size = USUAL_BATCH if self.batch_size is None else self.batch_size
        if self.batch_size is None and not has_samples:
            affordable = row_count // FEWEST_FEATURE_BATCHES
            batch_size = min(max(affordable, USUAL_BATCH), LARGEST_FEATURE_BATCH)
            default_rate *= math.sqrt(batch_size / USUAL_BATCH)  # as its gradient is less noisy
        # Even batches, since batch normalisation cannot take a last one of a single row.
        batch_count = max(1, row_count // batch_size)
        epochs_for_updates = math.ceil(pace.updates / batch_count)
        default_epochs = min(max(epochs_for_updates, pace.fewest_epochs), MOST_EPOCHS)
        return _Schedule(
            peak_rate=default_rate if self.learning_rate is None else self.learning_rate,
            batch_count=batch_count,
            epochs=default_epochs if self.epochs is None else self.epochs,
        )

    def _optimiser(self, peak_rate: float) -> Any:
        import torch

        from crankwise.trainer.learning.soap import Soap

        if PACES[self.architecture].uses_soap:
            return Soap(self.module_, peak_rate)
        return torch.optim.AdamW(self.module_.parameters(), peak_rate, fused=True)

    def _train(self, training: _Rows, validation: _Rows, schedule: _Schedule, track: Track) -> None:
        """Keep the weights of the epoch with the lowest validation loss."""
        import torch

        module = self.module_
        weights = list(module.parameters())
        peak_rate, batch_count, epochs = schedule
        optimiser = self._optimiser(peak_rate)
        rates = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: _share_of_peak_rate((step + 0.5) / (epochs * batch_count))
        )
        lowest_loss = np.inf
        best_epoch = 0
        best_weights = module.state_dict()
        for epoch in track(range(epochs), "Epochs", epochs):
            module.train()
            for batch in torch.randperm(len(training.classes)).tensor_split(batch_count):
                optimiser.zero_grad()
                (self._summed_loss(training.at(batch)) / len(batch)).backward()
                torch.nn.utils.clip_grad_norm_(weights, LARGEST_GRADIENT, foreach=True)
                optimiser.step()
                rates.step()

            module.eval()
            with torch.no_grad():
                batches = torch.arange(len(validation.classes)).split(ROWS_AT_ONCE)
                loss = sum(float(self._summed_loss(validation.at(batch))) for batch in batches)
            if loss < lowest_loss:
                lowest_loss = loss
                best_epoch = epoch
                best_weights = copy.deepcopy(module.state_dict())
            is_learnt = loss < NEGLIGIBLE_LOSS * float(validation.weights.sum())
            if is_learnt or epoch - best_epoch >= self.patience:
                break
        module.load_state_dict(best_weights)

    def predict(self, X: Floats) -> np.ndarray:
        import torch

        batches = torch.tensor(X, dtype=torch.float32).split(ROWS_AT_ONCE)
        with torch.no_grad():
            scores = torch.cat([self.module_(batch) for batch in batches])
        return self.classes_[scores.argmax(1).numpy()]
