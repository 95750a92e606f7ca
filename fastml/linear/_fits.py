"""`fit` and `partial_fit` of the online classifiers and regressors."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.class_weight import compute_class_weight

from fastml._fitting.atomic import atomic_fit
from fastml._fitting.inputs import Matrix, check_X
from fastml._fitting.stopping import has_validation_rows
from fastml._fitting.targets import (
    check_labels,
    check_real_targets,
    check_sample_weight,
    classes_for_partial_fit,
    encode_labels,
    find_classes,
    weights_by_class,
)
from fastml.kernels.linear.sgd import REGRESSION, new_models
from fastml.linear._base import LinearClassifier, LinearRegressor
from fastml.linear._online import OnlineModel, Sample


class OnlineClassifier(LinearClassifier, OnlineModel):
    """One model for two classes, and otherwise one for each class against the rest."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **OnlineModel._parameter_constraints,
        "class_weight": [StrOptions({"balanced"}), dict, None],
    }

    @atomic_fit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Train until each class's model stalls, or for `max_iter` epochs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        coef_init, intercept_init : array-like, optional
            Where to start, shaped like `coef_` and `intercept_`.
        sample_weight : array-like of shape (n_samples,), optional
            A factor on each row's update.
        X_val, y_val : array-like, optional
            Rows to stop early on, whatever `early_stopping` says. All of X then trains.
        """
        warm = self._starts_warm(coef_init)
        matrix = check_X(self, X, reset=not warm, scan=False)
        labels = check_labels(y, matrix.shape[0])
        classes = find_classes(labels)
        if warm and hasattr(self, "classes_"):
            _require_same_classes(self.classes_, classes)
        self.classes_ = classes
        validation = None
        if has_validation_rows(X_val, y_val):
            held = check_X(self, X_val, reset=False, name="X_val")
            held_labels = check_labels(y_val, held.shape[0], "y_val")
            validation = Sample(held, encode_labels(held_labels, classes, "y_val"))
        self._learn(
            self._sample(matrix, labels, sample_weight),
            self._models(labels),
            coef_init=coef_init,
            intercept_init=intercept_init,
            validation=validation,
        )
        return self

    @atomic_fit
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one more epoch, on these rows. The first call must name all the `classes`."""
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, which never sees all "
                "the labels. Pass a dict, such as one made with compute_class_weight."
            )
        matrix = check_X(self, X, reset=not hasattr(self, "classes_"), scan=False)
        labels = check_labels(y, matrix.shape[0])
        self.classes_ = classes_for_partial_fit(self, classes)
        self._learn(self._sample(matrix, labels, sample_weight), self._models(labels), partial=True)
        return self

    def _sample(self, X: Matrix, labels: np.ndarray, sample_weight: Any) -> Sample:
        targets = encode_labels(labels, self.classes_).astype(np.float64)
        return Sample(X, targets, check_sample_weight(sample_weight, len(labels)))

    def _models(self, labels: np.ndarray) -> np.ndarray:
        count = len(self.classes_)
        models = new_models([1] if count == 2 else range(count))
        if self.class_weight is not None:
            if self.class_weight == "balanced":
                weights = compute_class_weight("balanced", classes=self.classes_, y=labels)
            else:
                weights = weights_by_class(self.class_weight, self.classes_)
            if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
                raise ValueError(
                    f"class_weight is {self.class_weight}; "
                    "weights must be finite and at least 0, and not all 0."
                )
            if count == 2:
                models["negative_weight"], models["positive_weight"] = weights
            else:
                models["positive_weight"] = weights
        return models


class OnlineRegressor(LinearRegressor, OnlineModel):
    @atomic_fit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Train until the objective stalls, or for `max_iter` epochs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        coef_init, intercept_init : array-like, optional
            Where to start, shaped like `coef_` and `intercept_`.
        sample_weight : array-like of shape (n_samples,), optional
            A factor on each row's update.
        X_val, y_val : array-like, optional
            Rows to stop early on, whatever `early_stopping` says. All of X then trains.
        """
        matrix = check_X(self, X, reset=not self._starts_warm(coef_init), scan=False)
        sample = _real_sample(matrix, y, sample_weight)
        validation = None
        if has_validation_rows(X_val, y_val):
            held = check_X(self, X_val, reset=False, name="X_val")
            validation = _real_sample(held, y_val, None, "y_val")
        self._learn(
            sample,
            new_models([REGRESSION]),
            coef_init=coef_init,
            intercept_init=intercept_init,
            validation=validation,
        )
        return self

    @atomic_fit
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one more epoch, on these rows."""
        matrix = check_X(self, X, reset=not hasattr(self, "coef_"), scan=False)
        self._learn(_real_sample(matrix, y, sample_weight), new_models([REGRESSION]), partial=True)
        return self


def _real_sample(X: Matrix, y: Any, sample_weight: Any, name: str = "y") -> Sample:
    targets = check_real_targets(y, X.shape[0], np.dtype(np.float64), name=name)
    return Sample(X, targets, check_sample_weight(sample_weight, len(targets)))


def _require_same_classes(before: np.ndarray, now: np.ndarray) -> None:
    if not np.array_equal(before, now):
        raise ValueError(
            f"warm_start needs the classes of the last fit, {before[:20].tolist()}, but y has "
            f"{now[:20].tolist()}. Set warm_start=False, or use partial_fit."
        )
