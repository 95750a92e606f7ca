"""Label spreading; `fastml.reference.unsupervised.propagation` states the algorithm."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting import stopping
from fastml._fitting.alerts import warn
from fastml._fitting.arrays import checked_array
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.blocks import in_blocks
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import check_X
from fastml._fitting.progress import Progress
from fastml._fitting.targets import encode_labels, find_classes
from fastml._storage import needed, optional
from fastml.semisupervised._affinities import Function, Gaussian, Neighbours, Product
from fastml.semisupervised._checks import fitted_rows, labelled_rows


@atomic_reads
class LabelSpreading(ClassifierMixin, Estimator):
    """Spreads the known labels over a graph of all rows. In `y`, -1 means "no label".

    Parameters
    ----------
    kernel : {"knn", "rbf"} or callable, default="knn"
        scikit-learn's default is "rbf". A function takes all fitted rows and some rows, and gives
        their affinities, dense or sparse.
    gamma : float, default=20
        "rbf" is exp(-gamma |a - b|^2).
    n_neighbors : int, default=7
        For "knn". A fitted row counts as its own nearest.
    alpha : float, default=0.2
        The weight of the neighbours' labels, against 1 - alpha for a row's own.
    max_iter : int, default=30
    tol : float, default=1e-3
        Stop once the distributions change by less than this in all.
    n_jobs : int or None, default=None
        The most threads to use; None for all cores. It never changes a result.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    X_ : array or CSR matrix of shape (n_samples, n_features)
    classes_ : ndarray of shape (n_classes,)
    label_distributions_ : ndarray of shape (n_samples, n_classes)
        Zeros in a row that no label reached.
    transduction_ : ndarray of shape (n_samples,)
        The label of each fitted row.
    n_iter_ : int
    """

    _parameter_constraints: ClassVar[dict] = {
        "kernel": [StrOptions({"knn", "rbf"}), callable],
        "gamma": [Interval(Real, 0, None, closed="left")],
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }
    _stores = (
        *needed("n_features_in_:d X_:nd classes_:c label_distributions_:nc"),
        *optional("transduction_:n n_iter_"),
    )

    def __init__(
        self,
        kernel: str | Callable[..., Any] = "knn",
        *,
        gamma: float = 20,
        n_neighbors: int = 7,
        alpha: float = 0.2,
        max_iter: int = 30,
        tol: float = 1e-3,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.kernel, self.gamma, self.n_neighbors, self.alpha = kernel, gamma, n_neighbors, alpha
        self.max_iter, self.tol, self.n_jobs, self.verbose = max_iter, tol, n_jobs, verbose

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Label every row of X."""
        self.X_ = check_X(self, X, reset=True)
        rows, labels = labelled_rows(y, self.X_.shape[0])
        self.classes_ = find_classes(labels)
        seeds = np.zeros((self.X_.shape[0], len(self.classes_)))
        seeds[rows, encode_labels(labels, self.classes_)] = 1

        scores = self._spread(self._affinity().among(self.X_), seeds)
        totals = scores.sum(axis=1, keepdims=True)
        if not np.isfinite(totals).all():
            raise FloatingPointError("The fit diverged on this directed graph; lower alpha.")
        if not totals.all():
            self._warn_unreached(totals, f"Their label is {self.classes_.tolist()[0]!r}")
        self.label_distributions_ = np.divide(scores, totals, out=scores, where=totals > 0)
        self.transduction_ = self.classes_[scores.argmax(axis=1)]
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The mean distribution of the fitted rows, weighted by their affinity to each row."""
        self._require_fitted()
        self._validate_params()
        queries, fitted = check_X(self, X, reset=False), fitted_rows(self)
        shape = fitted.shape[0], len(self.classes_)
        known = np.require(checked_array(self, "label_distributions_", shape), None, ["C", "A"])
        scores = self._affinity().towards(queries, fitted, known)
        totals = scores.sum(axis=1)
        if not totals.all():
            self._warn_unreached(totals, "They get equal probabilities")
            scores[totals == 0] = 1
        return scores / scores.sum(axis=1, keepdims=True)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest class of each new row. The fitted rows' own are in `transduction_`."""
        classes = len(self.__dict__.get("classes_", ()))
        best = in_blocks(lambda rows: self.predict_proba(rows).argmax(axis=1), X, classes)
        return np.asarray(self.classes_)[best]

    def _affinity(self) -> Neighbours | Gaussian | Function:
        if callable(self.kernel):
            return Function(self.kernel, self.n_jobs)
        if self.kernel == "rbf":
            return Gaussian(self.gamma, self.n_jobs)
        return Neighbours(self.n_neighbors, self.n_jobs)

    def _spread(self, product: Product, seeds: np.ndarray) -> np.ndarray:
        scores, change, held = seeds, seeds.sum(), (1 - self.alpha) * seeds
        self.n_iter_ = 0
        with Progress(self.verbose, self.max_iter, "step") as progress, np.errstate(all="ignore"):
            while self.n_iter_ < self.max_iter and change >= self.tol:
                scores, previous = product(scores), scores
                scores *= self.alpha
                scores += held
                previous -= scores
                change = np.abs(previous, out=previous).sum()
                self.n_iter_ += 1
                progress.advance()
        if change >= self.tol:
            stopping.warn_not_converged("max_iter", self.max_iter)
        return scores

    def _warn_unreached(self, totals: np.ndarray, outcome: str) -> None:
        cure = "Lower gamma" if self.kernel == "rbf" else "Raise n_neighbors or alpha, lower tol"
        warn(
            f"No label reached {np.count_nonzero(totals == 0)} of {len(totals)} rows. {outcome}, "
            f"for want of evidence. {cure}, or label more rows.",
            ConvergenceWarning,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
