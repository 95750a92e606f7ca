"""The perceptron in the basis of a polynomial or radial kernel."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.class_weight import compute_class_weight

from fastml._fitting import targets
from fastml._fitting.alerts import warn
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.blocks import in_blocks
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import Matrix, check_X
from fastml._fitting.progress import Progress
from fastml._fitting.units import check_units
from fastml._storage import needed, optional, private, record
from fastml.kernels.rows import canonical
from fastml.kernels.summaries.moments import column_moments
from fastml.linear._dual import BLOCK, DualPerceptron, Kernel
from fastml.runtime import blas, pieces
from fastml.runtime.streams import draw, key_from, shuffled


@atomic_reads
class KernelPerceptron(ClassifierMixin, Estimator):
    """The perceptron on a basis that is never built, one class against the rest.

    The score of x is ``sum(dual_coef_[i] * K(support_vectors_[i], x)) + intercept_``. A row with
    label y of -1 or +1 is a mistake if ``y * score <= 0``, which adds y to its coefficient.

    Parameters
    ----------
    kernel : {"rbf", "poly", "linear"}, default="rbf"
        ``exp(-gamma * |x - z|**2)``, ``(gamma * x @ z + coef0)**degree`` or ``x @ z``.
        "polynomial" is another name for "poly".
    degree : int, default=3
    gamma : float, "scale" or "auto", default="scale"
        "scale" is one over the sum of the columns' variances, and "auto" one over their number.
    coef0 : float, default=1.0
    fit_intercept : bool, default=True
    max_iter : int, default=100
        The most epochs. Training ends sooner after an epoch without a mistake.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    average : bool, default=False
        Whether to keep the mean of the coefficients after every row, which does far better on
        data that is not separable.
    class_weight : dict or "balanced", optional
    random_state : int, RandomState or Generator, default=0
    verbose : int, default=0
        Whether to show a progress bar.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.

    Attributes
    ----------
    support_ : ndarray of shape (n_support,)
        The rows that any model mistook.
    support_vectors_ : ndarray or CSR array of shape (n_support, n_features)
    dual_coef_ : ndarray of shape (n_models, n_support)
        There is one model for two classes, and otherwise one for each class.
    intercept_, mistakes_ : ndarray of shape (n_models,)
    classes_ : ndarray of shape (n_classes,)
    gamma_ : float
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "kernel": [StrOptions({"rbf", "poly", "polynomial", "linear"})],
        "degree": [Interval(Integral, 1, 1000, closed="both")],
        "gamma": [Interval(Real, 0, None, closed="neither"), StrOptions({"scale", "auto"})],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "fit_intercept": ["boolean"],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "shuffle": ["boolean"],
        "average": ["boolean"],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "random_state": ["random_state", np.random.Generator],
        "verbose": ["verbose"],
        "n_jobs": [Integral, None],
    }
    _stores = (
        *needed("classes_:c support_vectors_:sd dual_coef_:ks intercept_:k"),
        *optional("support_ gamma_ mistakes_:k n_iter_"),
        private(
            "kernel function",
            "_kernel",
            record(Kernel, *needed("radial gamma coef0 degree centre:d")),
        ),
    )

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 1.0,
        fit_intercept: bool = True,
        max_iter: int = 100,
        shuffle: bool = True,
        average: bool = False,
        class_weight: dict | str | None = None,
        random_state: Any = 0,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train from nothing. A row's weight multiplies the step that a mistake on it takes."""
        matrix = canonical(check_X(self, X, reset=True))  # repeated entries would spoil a norm
        labels = targets.check_labels(y, matrix.shape[0])
        self.classes_ = targets.find_classes(labels)
        weights = targets.check_sample_weight(sample_weight, len(labels))
        self._kernel = self._choose_kernel(matrix, weights)
        self.gamma_ = self._kernel.gamma
        steps = self._steps(labels, weights)
        solver = DualPerceptron(matrix, steps, self._kernel, self.fit_intercept, self.n_jobs)
        with blas.single_threaded(), np.errstate(over="ignore", invalid="ignore"):
            self.n_iter_ = self._train(solver, np.arange(len(labels)))
        dual = solver.mean_dual if self.average else solver.dual
        self.support_ = np.flatnonzero(dual.any(axis=0))
        self.support_vectors_, self.dual_coef_ = matrix[self.support_], dual[:, self.support_]
        self.intercept_ = dual.sum(axis=1) if self.fit_intercept else np.zeros(len(dual))
        self.mistakes_ = solver.mistakes
        codes = targets.encode_labels(labels, self.classes_)
        check_units(self, matrix, codes, weights, lambda rows: _winners(self._scores(rows)))
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores of shape (n_samples, n_classes); for two classes, the second's (n_samples,)."""
        self._require_fitted()
        return self._scores(canonical(check_X(self, X, reset=False)))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the highest score, for each row of X."""
        classes = len(self.__dict__.get("classes_", ()))
        winners = in_blocks(lambda rows: _winners(self.decision_function(rows)), X, classes)
        return self.classes_[winners]

    def _scores(self, X: Matrix) -> np.ndarray:
        scores = self._kernel.sums(X, self.support_vectors_, self.dual_coef_, self.n_jobs)
        scores += self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _choose_kernel(self, X: Matrix, weights: np.ndarray | None) -> Kernel:
        _, centre, variances = column_moments(X, weights, n_jobs=self.n_jobs)
        if self.kernel == "linear":
            return Kernel(False, 1.0, 0.0, 1, centre)
        named = {"scale": 1 / (variances.sum() or 1), "auto": 1 / X.shape[1]}
        gamma = named[self.gamma] if isinstance(self.gamma, str) else self.gamma
        if gamma == 0:
            raise ValueError("The variance of X is too large for float64; scale the data.")
        return Kernel(self.kernel == "rbf", float(gamma), self.coef0, self.degree, centre)

    def _steps(self, labels: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        if isinstance(self.class_weight, str):
            by_class = compute_class_weight("balanced", classes=self.classes_, y=labels)
        else:
            by_class = targets.weights_by_class(self.class_weight or {}, self.classes_)
        codes = targets.encode_labels(labels, self.classes_)
        sizes = by_class[codes] if weights is None else by_class[codes] * weights
        if not (np.isfinite(by_class).all() and by_class.min() >= 0 and sizes.any()):
            raise ValueError(
                f"class_weight is {self.class_weight}; "
                "weights must be finite and at least 0, and leave some row a weight."
            )
        models = np.arange(len(by_class)) if len(by_class) > 2 else np.array([1])
        return np.where(codes == models[:, None], sizes, -sizes)

    def _train(self, solver: DualPerceptron, rows: np.ndarray) -> int:
        """Returns the number of epochs. Their orders are `Perceptron`'s for the same seed."""
        key = key_from(self.random_state)
        with Progress(self.verbose, self.max_iter) as progress:
            for epoch in range(self.max_iter):
                order = shuffled(rows, draw(key, epoch * len(rows))) if self.shuffle else rows
                before = solver.mistakes.sum()
                for block in pieces.of_size(len(rows), BLOCK):
                    solver.visit(order[block])
                    progress.advance((block.stop - block.start) / len(rows))
                if (mistakes := solver.mistakes.sum() - before) == 0:
                    return epoch + 1
                progress.show(mistakes=mistakes)
        if not self.average:
            warn(
                f"KernelPerceptron still made {mistakes} mistakes in epoch {self.max_iter}. Raise "
                "max_iter, gamma or degree; or, if the classes overlap, set average=True.",
                ConvergenceWarning,
            )
        return self.max_iter

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _winners(scores: np.ndarray) -> np.ndarray:
    return scores.argmax(1) if scores.ndim == 2 else (scores > 0).astype(np.intp)
