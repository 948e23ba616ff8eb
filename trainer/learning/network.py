"""A torch network as an estimator. It stops early on validation runs, and is lowered through its ONNX export."""

import copy
import io
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from crankwise.codegen.errors import InputError
from crankwise.codegen.fixed import Floats, Ints
from crankwise.codegen.neural.network import INSTALL, OnnxNetwork
from crankwise.trainer.learning.split import hold_out
from crankwise.trainer.progress import Track, untracked

VALIDATION_SHARE = 0.15
AT_ONCE = 256


class Network(ClassifierMixin, BaseEstimator):
    """`units` are the filters, cells or dense units of each layer, and `steps` the length of a sequence.

    Left out, each is the paper's.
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
        learning_rate: float = 2e-3,
        batch_size: int = 32,
        epochs: int = 60,
        patience: int = 12,
        random_state: int = 0,
    ) -> None:
        self.architecture, self.units, self.kernel, self.pool = architecture, units, kernel, pool
        self.global_pool, self.steps, self.dropout, self.learning_rate = (
            global_pool,
            steps,
            dropout,
            learning_rate,
        )
        self.batch_size, self.epochs, self.patience, self.random_state = (
            batch_size,
            epochs,
            patience,
            random_state,
        )

    def fit(
        self,
        X: Floats,
        y: Ints,
        sample_weight: Floats | None = None,
        runs: Ints | None = None,
        samples: tuple[int, int] = (0, 0),
        track: Track = untracked,
    ) -> Self:
        """`samples` has the number of channels if the rows are samples, and that of any features after them."""
        try:
            import onnx
            import torch
        except ImportError:
            raise InputError(
                f"the kind {self.architecture} needs torch and onnx. {INSTALL}"
            ) from None
        from crankwise.trainer.learning.architectures import build

        self.classes_, self.n_features_in_ = np.unique(y), X.shape[1]
        held = hold_out(
            np.arange(len(y)) if runs is None else runs, y, VALIDATION_SHARE, self.random_state
        ).test
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        data = [
            torch.tensor(X, dtype=torch.float32),
            torch.tensor(y),
            torch.tensor(weights, dtype=torch.float32),
        ]
        threads = torch.get_num_threads()
        try:
            with torch.random.fork_rng():
                torch.set_num_threads(1)
                torch.manual_seed(self.random_state)
                self.module_ = build(self, data[0][~held], len(self.classes_), *samples)
                self._train(
                    [part[~held] for part in data],
                    [part[held if held.any() else ~held] for part in data],
                    track,
                )
        finally:
            torch.set_num_threads(threads)
        exported: Any = io.BytesIO()
        torch.onnx.export(self.module_, (data[0][:1],), exported, dynamo=False, opset_version=17)
        self.exported_ = OnnxNetwork(onnx.load_from_string(exported.getvalue()), X.shape[1:])
        return self

    def _train(self, training: list[Any], validation: list[Any], track: Track) -> None:
        import torch

        def loss(x: Any, y: Any, weights: Any) -> Any:
            return (
                torch.nn.functional.cross_entropy(self.module_(x), y, reduction="none") * weights
            ).sum()

        optimiser = torch.optim.AdamW(self.module_.parameters(), self.learning_rate, foreach=True)
        schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
            optimiser, factor=0.4, patience=max(1, self.patience // 3)
        )
        best, best_epoch, kept = np.inf, 0, self.module_.state_dict()
        for epoch in track(range(self.epochs), "Epochs", self.epochs):
            self.module_.train()
            # Even batches, since batch normalisation cannot take a last one of a single row.
            for rows in torch.randperm(len(training[0])).tensor_split(
                max(1, len(training[0]) // self.batch_size)
            ):
                optimiser.zero_grad()
                (loss(*(part[rows] for part in training)) / len(rows)).backward()
                torch.nn.utils.clip_grad_norm_(self.module_.parameters(), 2.0)
                optimiser.step()
            self.module_.eval()
            with torch.no_grad():
                found = sum(
                    float(loss(*batch))
                    for batch in zip(*(part.split(AT_ONCE) for part in validation), strict=True)
                )
            schedule.step(found)
            if found < best:
                best, best_epoch, kept = found, epoch, copy.deepcopy(self.module_.state_dict())
            elif epoch - best_epoch >= self.patience:
                break
        self.module_.load_state_dict(kept)

    def predict(self, X: Floats) -> np.ndarray:
        import torch

        with torch.no_grad():
            scores = torch.cat(
                [self.module_(rows) for rows in torch.tensor(X, dtype=torch.float32).split(AT_ONCE)]
            )
        return self.classes_[scores.argmax(1).numpy()]
