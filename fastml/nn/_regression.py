"""Regression on a network: targets, the output layer and predictions."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from fastml._fitting import targets
from fastml._storage import needed, private
from fastml.nn._data import Examples
from fastml.nn._prediction import overflowed
from fastml.nn._supervised import Supervised
from fastml.nn.graph.layer import Layer
from fastml.nn.layers.dense import Dense
from fastml.nn.training.losses import CustomLoss, Loss, Quantile, require_in_range


class Regression(RegressorMixin, Supervised):
    """One linear output for each target."""

    loss: str | Loss = "squared_error"
    _stores = (*needed("n_outputs_"), private("target shape", "_target_shape"))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predictions shaped like the targets; float64 unless X and `dtype` are both float32."""
        outputs = unlinked(self._outputs(X), self.network_.loss)
        if getattr(X, "dtype", None) != outputs.dtype:
            outputs = outputs.astype(np.float64, copy=False)
        return outputs.reshape(len(outputs), *self._target_shape)

    def _learn_targets(self, y: Any, samples: int, classes: Any) -> None:
        y = targets.check_real_targets(y, samples, np.dtype(np.float64), multi_output=True)
        self._target_shape = y.shape[1:]
        self.n_outputs_ = math.prod(self._target_shape)

    def _encode(self, y: Any, samples: int, dtype: np.dtype, name: str = "y") -> np.ndarray:
        y = targets.check_real_targets(y, samples, dtype, multi_output=True, name=name)
        if y[0].size != self.n_outputs_:
            raise ValueError(
                f"{name} has {y[0].size} outputs, but the model has {self.n_outputs_}."
            )
        require_in_range(y, self._loss())
        return y.reshape(samples, -1)

    def _check_units(self, examples: Examples) -> None:
        if not isinstance(self._loss(), Quantile | CustomLoss):  # which do not aim at the mean
            super()._check_units(examples)

    def _judged(self, y: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return y, unlinked(outputs, self._loss())

    def _loss(self) -> Any:
        return self.loss

    def _head(self) -> tuple[Layer, Any]:
        return Dense(self.n_outputs_), self._loss()

    def _score_outputs(self, examples: Examples, outputs: np.ndarray) -> float:
        y, weights = examples.chosen_targets()
        if len(y) < 2:
            raise ValueError("The validation set is too small: R^2 needs at least 2 rows.")
        return r2_score(y, unlinked(outputs, self._loss()), sample_weight=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def unlinked(outputs: np.ndarray, loss: str | Loss) -> np.ndarray:
    """Predictions from the network's outputs."""
    if loss != "poisson":
        return outputs
    if outputs.max() > math.log(np.finfo(outputs.dtype).max):
        raise overflowed(outputs.dtype)
    return np.exp(outputs)
