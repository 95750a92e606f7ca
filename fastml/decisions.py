"""Decisions of least expected loss."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils._param_validation import HasMethods, Interval
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.blocks import in_blocks
from fastml._fitting.estimator import Estimator
from fastml._fitting.labelled import class_places
from fastml._fitting.targets import check_labels, check_sample_weight, encode_labels
from fastml._storage import needed
from fastml.runtime import blas

_FEW_PRODUCTS = 1 << 16  # which take less time than holding BLAS's threads does
_FIT = MethodMapping().add(caller="fit", callee="fit")


@atomic_reads
class MinimumRiskClassifier(ClassifierMixin, MetaEstimatorMixin, Estimator):
    """Predicts the class whose expected loss is least, under another classifier's probabilities.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
        A clone of it is fitted. Wrap one that is already fitted in `FrozenEstimator`.
    loss_matrix : array-like of shape (n_classes, n_classes) or None
        The loss at [true, predicted], in the order of `classes_` unless it is a frame labelled with
        them. With None each mistake costs 1.
    reject_cost : float or None
        The loss of giving no class. A row is rejected if every class is expected to lose more.
    reject_label : any scalar
        What is predicted for a rejected row. It is required with `reject_cost`.

    Attributes
    ----------
    estimator_ : the fitted classifier
    classes_ : ndarray of shape (n_classes,)
    """

    _parameter_constraints: ClassVar[dict] = {
        "estimator": [HasMethods(["fit", "predict_proba"])],
        "loss_matrix": ["array-like", None],
        "reject_cost": [Interval(Real, None, None, closed="neither"), None],
        "reject_label": "no_validation",
    }
    __metadata_request__fit: ClassVar[dict] = {"sample_weight": False}  # its classifier asks
    _stores = needed("estimator_ classes_:c")
    _signs_of_fit = ("estimator_", "classes_")

    def __init__(
        self,
        estimator: Any,
        loss_matrix: ArrayLike | None = None,
        reject_cost: float | None = None,
        reject_label: Any = None,
    ) -> None:
        self.estimator = estimator
        self.loss_matrix = loss_matrix
        self.reject_cost = reject_cost
        self.reject_label = reject_label

    @atomic_fit
    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Fit the classifier, which receives every argument."""
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        if get_config()["enable_metadata_routing"]:
            inner = get_routing_for_object(self.estimator)
            asked = {name: params.pop(name) for name in inner.consumes("fit", params)}
            router = MetadataRouter(owner=self).add(estimator=self.estimator, method_mapping=_FIT)
            params |= process_routing(router, "fit", **asked).estimator.fit
        self.estimator_ = clone(self.estimator).fit(X, y, **params)
        self.classes_ = np.asarray(self.estimator_.classes_)
        self._outcomes()  # refuse bad costs now rather than at the first prediction
        if self.loss_matrix is not None:
            self._losses()
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """How `fit` passes metadata on to the classifier."""
        # If this estimator has asked for the weights itself, the classifier need not.
        asked = self._get_metadata_request().fit.requests["sample_weight"]
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(estimator=None if asked else self.estimator, method_mapping=_FIT)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The classifier's probabilities, which the losses do not change."""
        self._require_fitted()
        return self.estimator_.predict_proba(X)

    def predict_risk(self, X: Any) -> np.ndarray:
        """The expected loss of predicting each class: (n_samples, n_classes)."""
        chances = self.predict_proba(X)
        if self.loss_matrix is None:
            return chances.sum(1, np.float64, keepdims=True) - chances
        losses = self._losses()
        if chances.size * len(losses) < _FEW_PRODUCTS:
            return np.einsum("ij,jk->ik", chances, losses)
        with blas.single_threaded():
            return chances @ losses

    def predict(self, X: Any) -> np.ndarray:
        """The class of least risk, the first if several tie, or `reject_label`."""
        choices = self._choose(X)
        return self._outcomes()[choices]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy, with a rejected row counted as wrong. See `mean_loss` for what is minimised."""
        choices, truths, weights = self._judge(X, y, sample_weight)
        decided = choices < len(self.classes_)
        right = decided & (self.classes_.take(choices, mode="clip") == truths)
        return float(np.average(right, weights=weights))

    def mean_loss(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The loss that the decisions incur on these rows, rejections included."""
        choices, truths, weights = self._judge(X, y, sample_weight)
        losses = np.c_[self._losses(), np.full(len(self.classes_), self.reject_cost or 0)]
        order = np.argsort(self.classes_)
        rows = order[encode_labels(truths, self.classes_[order])]
        return float(np.average(losses[rows, choices], weights=weights))

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimator_.feature_names_in_

    def _choose(self, X: Any) -> np.ndarray:
        """Each row's place in `_outcomes`."""
        return in_blocks(self._least_risk, X, len(self.__dict__.get("classes_", ())))

    def _least_risk(self, X: Any) -> np.ndarray:
        risks = self.predict_risk(X)
        if not np.isfinite(risks).all():
            row = np.isfinite(risks).all(1).argmin()
            raise ValueError(f"The classifier gave row {row} probabilities that are not finite.")
        if self.reject_cost is not None:
            risks = np.c_[risks, np.full(len(risks), self.reject_cost)]
        return risks.argmin(1)

    def _judge(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        choices = self._choose(X)
        rows = len(choices)
        return choices, check_labels(y, rows), check_sample_weight(sample_weight, rows)

    def _losses(self) -> np.ndarray:
        count = len(self.classes_)
        if self.loss_matrix is None:
            return 1 - np.eye(count)
        losses = np.asarray(self.loss_matrix, dtype=float)
        if losses.shape != (count, count):
            raise ValueError(
                f"loss_matrix has shape {losses.shape}, but needs a row (true) and a column "
                f"(predicted) for each of the {count} classes {self.classes_[:20].tolist()}."
            )
        if not np.isfinite(losses).all():
            raise ValueError("loss_matrix must be finite; forbid a mistake with a large loss.")
        return losses[np.ix_(*_in_class_order(self.loss_matrix, self.classes_))]

    def _outcomes(self) -> np.ndarray:
        """The classes and then any `reject_label`, in a dtype that changes none of them."""
        if self.reject_cost is None:
            return self.classes_
        label, classes = self.reject_label, self.classes_
        if label is None or np.ndim(label) or label in classes.tolist():
            raise ValueError(
                f"reject_cost needs a reject_label to predict, which must be none of the classes "
                f"{classes[:20].tolist()}; it is {label!r}."
            )
        alike = np.asarray(label).dtype.kind == classes.dtype.kind
        return np.append(classes, label) if alike else np.array([*classes.tolist(), label], object)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        return tags


def _in_class_order(losses: Any, classes: np.ndarray) -> list[list[int]]:
    """Each class's row and column: by a frame's labels if they are the classes, or in turn."""
    in_turn = list(range(len(classes)))
    found = [class_places(classes, losses, axis) for axis in ("index", "columns")]
    if None in found and any(places not in (None, in_turn) for places in found):
        raise ValueError(
            "loss_matrix names the classes on one axis only, so the order of the other is not "
            f"known. Label both with the classes {classes[:20].tolist()}, or use that order."
        )
    return [places or in_turn for places in found]
