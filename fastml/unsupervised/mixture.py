"""A density that is a weighted sum of Gaussians."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_random_state, check_scalar

from fastml._fitting.alerts import warn
from fastml._fitting.arrays import checked_array
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.columns import column_name, fitted_labels
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import check_dense_X
from fastml._fitting.progress import Progress
from fastml._fitting.stopping import warn_not_converged
from fastml._fitting.targets import check_sample_weight
from fastml._storage import needed, optional
from fastml.kernels.unsupervised.gaussians import Scores, score_rows
from fastml.runtime import blas
from fastml.unsupervised._em import Mixture, Run, Solver
from fastml.unsupervised._mixture_start import covariance_shape, given_parts, start

_GLANCED_ROWS = 64
_USUAL_REG_COVAR = 1e-6  # a larger one is chosen for its effect


@atomic_reads
class GaussianMixture(DensityMixin, Estimator):
    """A mixture of Gaussians, fitted by expectation-maximisation (EM).

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one for all, a variance for each column, or one variance.
    tol : float, default=1e-3
        EM stops when a step moves the mean log likelihood by less.
    reg_covar : float, default=1e-6
        Added to every variance.
    max_iter : int, default=100
    n_init : int, default=1
        The number of starts. The likeliest result is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
    weights_init, means_init, precisions_init : array-like, optional
        Parts of the start, in the shapes of the attributes.
    random_state : int or RandomState, optional
        For the starts and for `sample`.
    warm_start : bool, default=False
        Whether `fit` goes on from the last fit.
    verbose : int, default=0
        Whether to show a progress bar.
    verbose_interval : int, default=10
        Has no effect.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        For k components and d features: (k, d, d), (d, d), (k, d) or (k,), by `covariance_type`.
    lower_bounds_ : list of float
        The mean log likelihood before each step; `lower_bound_` is the last.
    converged_ : bool
    n_iter_ : int
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "covariance_type": [StrOptions({"full", "tied", "diag", "spherical"})],
        "tol": [Interval(Real, 0, None, closed="left")],
        "reg_covar": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "init_params": [StrOptions({"kmeans", "k-means++", "random", "random_from_data"})],
        "weights_init": ["array-like", None],
        "means_init": ["array-like", None],
        "precisions_init": ["array-like", None],
        "random_state": ["random_state"],
        "warm_start": ["boolean"],
        "verbose": ["verbose"],
        "verbose_interval": [Interval(Integral, 1, None, closed="left")],
        "n_jobs": [Integral, None],
    }
    means_: np.ndarray
    lower_bound_: float
    _stores = (
        *needed("weights_:k means_:kd covariances_ precisions_cholesky_"),
        *optional("precisions_ lower_bounds_ lower_bound_ converged_ n_iter_"),
    )

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: int | np.random.RandomState | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @atomic_fit
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X (n_samples, n_features). A row of weight 2 counts as two rows."""
        warm = self.warm_start and hasattr(self, "converged_")
        rows = self._rows_for(self._mixture(), X) if warm else check_dense_X(self, X, reset=True)
        weights = check_sample_weight(sample_weight, len(rows))
        if weights is not None and not weights.all():  # such rows may hold anything
            rows, weights = rows[weights > 0], weights[weights > 0]
        count, weights = len(rows), _of_mean_one(weights)
        if count < (least := max(2, self.n_components)):
            raise ValueError(
                f"A mixture with n_components={self.n_components} needs at least {least} rows, "
                f"but n_samples={count}{'' if weights is None else ' have a weight above 0'}."
            )
        solver = Solver(rows, weights, self.covariance_type, self.reg_covar, self.n_jobs)
        rng, starts = check_random_state(self.random_state), 1 if warm else self.n_init
        bound = self.lower_bound_ if warm else -math.inf
        with (
            blas.single_threaded(),
            Progress(self.verbose, starts * self.max_iter, "step") as bar,
        ):
            given = self._mixture()._asdict() if warm else given_parts(self, rows.shape[1])
            given.pop("kind", None)
            firsts = (
                start(solver, self.n_components, self.init_params, given, rng)
                for _ in range(starts)
            )
            runs = (solver.climb(first, bound, self.max_iter, self.tol, bar) for first in firsts)
            self._keep(max(runs, key=lambda run: run.bounds[-1:]))
        if self.max_iter and not self.converged_:
            warn_not_converged("max_iter", self.max_iter)
        self._warn_if_drowned(rows)
        return self

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """`fit`, and then `predict(X)`."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest component of each row."""
        return self._score(X).winners

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each component's probability, of shape (n_samples, n_components)."""
        return self._score(X, "shares").table.T

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """The log density at each row."""
        return self._score(X).totals

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The mean log density of the rows."""
        logs = self.score_samples(X)
        weights = _of_mean_one(check_sample_weight(sample_weight, len(logs)))
        return float(np.average(logs, weights=weights))

    def bic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion on X, whose weights are counts; lower is better."""
        likelihood, rows = self._log_likelihood(X, sample_weight)
        return self._free_parameters() * math.log(rows) - 2 * likelihood

    def aic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion on X, whose weights are counts; lower is better."""
        return 2 * (self._free_parameters() - self._log_likelihood(X, sample_weight)[0])

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Random rows, grouped by component, and the component of each."""
        kind, weights, means, covariances, _ = self._mixture()
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        rng = check_random_state(self.random_state)
        counts = rng.multinomial(n_samples, weights / weights.sum())

        def draw(k: int) -> np.ndarray:
            covariance = covariances if kind == "tied" else covariances[k]
            if covariance.ndim == 2:
                return rng.multivariate_normal(means[k], covariance, counts[k])
            return rng.normal(means[k], np.sqrt(covariance), (counts[k], means.shape[1]))

        with blas.single_threaded():
            rows = np.vstack([draw(k) for k in range(len(counts))])
        return rows, np.arange(len(counts)).repeat(counts)

    def _log_likelihood(self, X: ArrayLike, sample_weight: ArrayLike | None) -> tuple[float, float]:
        """The sum of the rows' log densities, and their number."""
        logs = self.score_samples(X)
        if (counts := check_sample_weight(sample_weight, len(logs))) is None:
            return float(logs.sum()), len(logs)
        return float((counts * logs)[counts > 0].sum()), float(counts.sum())

    def _warn_if_drowned(self, X: np.ndarray) -> None:
        """`reg_covar` is in the units of X, and its default suits columns near 1."""
        some = X[:: len(X) // _GLANCED_ROWS | 1]
        with np.errstate(over="ignore", invalid="ignore"):
            faint = some.var(0, np.float64) < min(self.reg_covar, _USUAL_REG_COVAR)
        # A column that seldom leaves one value is what reg_covar is for.
        drowned = faint & (2 * np.count_nonzero(some != np.median(some, 0), 0) > len(some))
        if drowned.any():
            warn(
                f"The variance of column {column_name(fitted_labels(self), drowned.argmax())} of "
                f"X is below reg_covar={self.reg_covar:g}, which therefore hides its shape. "
                "Standardise X, as with make_pipeline(StandardScaler(), model), or lower reg_covar."
            )

    def _keep(self, run: Run) -> None:
        kind, self.weights_, self.means_, self.covariances_, factors = run.mixture
        self.precisions_cholesky_ = factors
        self.precisions_ = (
            factors @ factors.swapaxes(-1, -2) if kind in ("full", "tied") else factors**2
        )
        self.lower_bounds_, self.lower_bound_ = run.bounds, [-math.inf, *run.bounds][-1]
        self.converged_, self.n_iter_ = run.converged, len(run.bounds)

    def _mixture(self) -> Mixture:
        self._require_fitted()
        size = self.n_components, np.atleast_2d(self.means_).shape[1]
        shape = covariance_shape(self.covariance_type, *size)
        return Mixture(
            self.covariance_type,
            checked_array(self, "weights_", size[:1], "finite and at least 0"),
            checked_array(self, "means_", size),
            checked_array(self, "covariances_", shape),
            checked_array(self, "precisions_cholesky_", shape),
        )

    def _score(self, X: Any, table: Literal["shares"] | None = None) -> Scores:
        mixture = self._mixture()
        X = self._rows_for(mixture, X)
        return score_rows(X, mixture.gaussians(X.dtype), table, self.n_jobs)

    def _rows_for(self, mixture: Mixture, X: Any) -> np.ndarray:
        """A mixture may have been assigned, and never have seen a row."""
        X, columns = check_dense_X(self, X, reset=False), mixture.means.shape[1]
        if X.shape[1] != columns:
            raise ValueError(f"X has {X.shape[1]} columns, but means_ has {columns}.")
        return X

    def _free_parameters(self) -> int:
        k, d = np.shape(self.means_)
        triangle = d * (d + 1) // 2
        spreads = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}
        return k - 1 + k * d + spreads[self.covariance_type]


def _of_mean_one(weights: np.ndarray | None) -> np.ndarray | None:
    if weights is None:
        return None
    shares = weights / weights.max()  # whose sum cannot overflow
    return shares / shares.mean()
