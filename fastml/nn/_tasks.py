"""Classification and regression on a network: targets, the output layer and predictions."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, log_softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from fastml._fitting import targets
from fastml._fitting.blocks import in_blocks
from fastml._storage import needed, private
from fastml.nn._data import Examples
from fastml.nn._layer import Layer
from fastml.nn._losses import require_in_range
from fastml.nn._prediction import overflowed
from fastml.nn._supervised import Supervised
from fastml.nn.layers import Dense

_BOTH_SIGNS = np.array([-1, 1], np.float32)


class Classification(ClassifierMixin, Supervised):
    """Softmax over three or more classes, one sigmoid for two, and one for each of many labels."""

    _stores = (*needed("classes_:c n_outputs_"), private("is multi-label", "_multilabel"))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest class of each sample, or for multi-label targets a 0/1 matrix."""
        outputs = self.__dict__.get("n_outputs_", 0)
        return in_blocks(lambda rows: self._labels(self._outputs(rows)), X, outputs)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities, (n_samples, n_classes), in the order of `classes_`."""
        return self._probabilities(self._outputs(X, logits=self._is_binary()))

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Their logarithms, which stay finite where a probability is rounded to zero."""
        logits = self._outputs(X, logits=True)
        if self.network_._fused_loss not in ("log_loss", "binary_log_loss"):  # an assigned network
            with np.errstate(divide="ignore"):
                return np.log(self._probabilities(logits))
        if self._is_binary():
            return log_expit(logits * _BOTH_SIGNS)
        return log_expit(logits) if self._multilabel else log_softmax(logits, axis=-1)

    def _is_binary(self) -> bool:
        """Whether there is one logit, from which even the smaller probability keeps its digits."""
        network = self.__dict__.get("network_")
        return bool(network and network._fused_loss == "binary_log_loss" and self.n_outputs_ == 1)

    def _labels(self, outputs: np.ndarray) -> np.ndarray:
        decided = self._decide(outputs)
        return decided if self._multilabel else self.classes_[decided]

    def _probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """From the logit if `_is_binary`, and otherwise from the network's outputs."""
        if self._is_binary():
            return expit(outputs * _BOTH_SIGNS)
        return np.concatenate([1 - outputs, outputs], axis=-1) if self.n_outputs_ == 1 else outputs

    def _judged(self, y: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (y, outputs) if self._multilabel else (y.astype(np.int64), self._decide(outputs))

    def _decide(self, outputs: np.ndarray) -> np.ndarray:
        if self._multilabel:
            return (outputs > 0.5).astype(np.int64)
        return (
            (outputs[..., 0] > 0.5).astype(np.int64) if self.n_outputs_ == 1 else outputs.argmax(-1)
        )

    def _learn_targets(self, y: Any, samples: int, classes: Any) -> None:
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
        self._multilabel = len(shape) == 2 and shape[1] > 1
        if self._multilabel:
            self.classes_, self.n_outputs_ = np.arange(shape[1]), shape[1]
            return
        labels = targets.check_labels(y, samples) if classes is None else classes
        self.classes_ = targets.find_classes(labels)
        self.n_outputs_ = len(self.classes_) if len(self.classes_) > 2 else 1

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Any:
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all the labels at once; give partial_fit a dict."
            )
        classes = targets.classes_for_partial_fit(self, classes)
        return self._fit(X, y, sample_weight, incremental=True, classes=classes)

    def _encode(self, y: Any, samples: int, dtype: np.dtype, name: str = "y") -> np.ndarray:
        if len(self.classes_) != max(2, self.n_outputs_):  # the kernel indexes outputs by class
            raise ValueError(
                f"classes_ has {len(self.classes_)} labels, but the network has "
                f"{self.n_outputs_} outputs. Call fit with warm_start=False."
            )
        if not self._multilabel:
            labels = targets.check_labels(y, samples, name)
            codes = targets.encode_labels(labels, self.classes_, name)
            return codes.astype(dtype) if self.n_outputs_ == 1 else codes
        y = y.toarray() if sp.issparse(y) else np.asarray(y)
        if y.shape[1:] != (self.n_outputs_,) or not np.isin(y, (0, 1)).all():
            raise ValueError(
                f"Multi-label targets are a 0/1 matrix of {self.n_outputs_} columns, which {name} "
                "is not. For several multiclass outputs, use MultiOutputClassifier."
            )
        return targets.check_real_targets(y, samples, dtype, multi_output=True, name=name)

    def _head(self) -> tuple[Layer, str]:
        exclusive = self.n_outputs_ > 1 and not self._multilabel
        return Dense(self.n_outputs_, "softmax" if exclusive else "sigmoid"), "log_loss"

    def _weigh(self, y: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray | None:
        if self.class_weight is None:
            return sample_weight
        if self._multilabel:
            raise ValueError("class_weight does not apply to multi-label targets.")
        codes = y.astype(np.int64)
        if self.class_weight == "balanced":
            totals = np.bincount(codes, sample_weight)  # a class of no weight is not there at all
            by_class = totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)
        else:
            by_class = targets.weights_by_class(self.class_weight, self.classes_)
        weights = by_class[codes] * (1 if sample_weight is None else sample_weight)
        return targets.check_sample_weight(weights, len(y))

    def _strata(self, y: np.ndarray) -> np.ndarray | None:
        enough = not self._multilabel and np.unique(y, return_counts=True)[1].min() > 1
        return y if enough and len(y) * self.validation_fraction >= len(self.classes_) else None

    def _score_outputs(self, examples: Examples, outputs: np.ndarray) -> float:
        y, weights = examples.chosen_targets()
        return accuracy_score(y, self._decide(outputs), sample_weight=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regression(RegressorMixin, Supervised):
    """One linear output for each target."""

    _stores = (*needed("n_outputs_"), private("target shape", "_target_shape"))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predictions shaped like the targets; float64 unless X and `dtype` are both float32."""
        outputs = _mean(self._outputs(X), self.network_.loss)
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

    def _judged(self, y: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return y, _mean(outputs, self._loss())

    def _loss(self) -> str:
        return "squared_error"

    def _head(self) -> tuple[Layer, str]:
        return Dense(self.n_outputs_), self._loss()

    def _score_outputs(self, examples: Examples, outputs: np.ndarray) -> float:
        y, weights = examples.chosen_targets()
        if len(y) < 2:
            raise ValueError("The validation set is too small: R^2 needs at least 2 rows.")
        return r2_score(y, _mean(outputs, self._loss()), sample_weight=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _mean(outputs: np.ndarray, loss: str) -> np.ndarray:
    if loss != "poisson":
        return outputs
    if outputs.max() > math.log(np.finfo(outputs.dtype).max):
        raise overflowed(outputs.dtype)
    return np.exp(outputs)
