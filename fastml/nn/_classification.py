"""Classification on a network: targets, the output layer and predictions."""

from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, log_softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastml._fitting import targets
from fastml._fitting.blocks import in_blocks
from fastml._storage import needed, private
from fastml.nn._data import Examples
from fastml.nn._sequences import in_order
from fastml.nn._supervised import Supervised
from fastml.nn.graph.layer import Layer
from fastml.nn.layers.dense import Dense
from fastml.nn.training.losses import are_distributions, as_distributions

_BOTH_SIGNS = np.array([-1, 1], np.float32)


class Classification(ClassifierMixin, Supervised):
    """Softmax over three or more classes, one sigmoid for two, and one for each of many labels."""

    _takes_soft_targets: ClassVar[bool] = False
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

    def _as_labels(self, y: Any) -> Any:
        """For a score: soft targets become their likeliest classes."""
        check_is_fitted(self, "network_")
        if self._multilabel or _columns_of(y) == 1:
            return y
        return self.classes_[_likeliest(self._encode_soft(y, len(y), np.dtype(float), "y"))]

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
        return (y, outputs) if self._multilabel else (_likeliest(y), self._decide(outputs))

    def _decide(self, outputs: np.ndarray) -> np.ndarray:
        if self._multilabel:
            return (outputs > 0.5).astype(np.int64)
        return (
            (outputs[..., 0] > 0.5).astype(np.int64) if self.n_outputs_ == 1 else outputs.argmax(-1)
        )

    def _learn_targets(self, y: Any, samples: int, classes: Any) -> None:
        columns = _columns_of(y)
        soft = columns > 1 and self._takes_soft_targets and _has_fractions(y)
        self._multilabel = columns > 1 and not soft
        if self._multilabel:
            self.classes_, self.n_outputs_ = np.arange(columns), columns
            return
        if soft and classes is None:
            classes = list(y.columns) if hasattr(y, "columns") else np.arange(columns)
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
        if not self._multilabel and self._takes_soft_targets and _columns_of(y) > 1:
            return self._encode_soft(y, samples, dtype, name)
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

    def _encode_soft(self, y: Any, samples: int, dtype: np.dtype, name: str) -> np.ndarray:
        """Each class's probability, or for two classes that of the second."""
        if hasattr(y, "columns"):
            y = in_order(y, y.columns, self.classes_.tolist(), name)
        y = targets.check_real_targets(y, samples, np.dtype(float), multi_output=True, name=name)
        if y.shape[1] != len(self.classes_):
            raise ValueError(
                f"{name} has {y.shape[1]} columns, but the model has {len(self.classes_)} classes."
            )
        if not are_distributions(y):
            row = next(at for at in range(len(y)) if not are_distributions(y[at]))
            raise ValueError(
                f"Soft targets are probabilities that sum to 1 in each row, but row {row} of "
                f"{name} is {y[row, :10]}. Multi-label targets are a 0/1 matrix."
            )
        y = as_distributions(y, dtype)
        return y[:, 1].copy() if self.n_outputs_ == 1 else y

    def _head(self) -> tuple[Layer, str]:
        exclusive = self.n_outputs_ > 1 and not self._multilabel
        return Dense(self.n_outputs_, "softmax" if exclusive else "sigmoid"), "log_loss"

    def _weigh(self, y: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray | None:
        if self.class_weight is None:
            return sample_weight
        if self._multilabel:
            raise ValueError("class_weight does not apply to multi-label targets.")
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        shares = self._shares(y)
        if self.class_weight == "balanced":
            totals = shares.T @ weights  # a class of no weight is not there at all
            by_class = totals[totals > 0].mean() / np.where(totals > 0, totals, np.inf)
        else:
            by_class = targets.weights_by_class(self.class_weight, self.classes_)
        return targets.check_sample_weight(shares @ by_class * weights, len(y))

    def _shares(self, y: np.ndarray) -> Any:
        """(rows, classes): how far each row of encoded targets belongs to each class."""
        if y.dtype.kind == "f":
            return sp.csr_array(y if y.ndim == 2 else np.column_stack([1 - y, y]), dtype=float)
        return sp.csr_array((np.ones(len(y)), y, np.arange(len(y) + 1)), (len(y), self.n_outputs_))

    def _strata(self, y: np.ndarray) -> np.ndarray | None:
        if self._multilabel:
            return None
        y = _likeliest(y)
        enough = np.unique(y, return_counts=True)[1].min() > 1
        return y if enough and len(y) * self.validation_fraction >= len(self.classes_) else None

    def _score_outputs(self, examples: Examples, outputs: np.ndarray) -> float:
        y, weights = examples.chosen_targets()
        y = y if self._multilabel else _likeliest(y)
        return accuracy_score(y, self._decide(outputs), sample_weight=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _columns_of(y: Any) -> int:
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return shape[1] if len(shape) == 2 else 1


def _has_fractions(y: Any) -> bool:
    values = np.asarray(y.tocsr().data if sp.issparse(y) else y)
    return values.dtype.kind == "f" and bool(((values > 0) & (values < 1)).any())


def _likeliest(y: np.ndarray) -> np.ndarray:
    """Class numbers, from encoded targets that may be soft."""
    if y.dtype.kind != "f":
        return y
    return y.argmax(axis=1) if y.ndim == 2 else (y > 0.5).astype(np.int64)
