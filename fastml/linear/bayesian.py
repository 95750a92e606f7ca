"""Bayesian linear regression, with the precisions given or fitted by evidence."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from fastml._fitting.alerts import warn
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.inputs import check_X
from fastml._fitting.progress import Progress
from fastml._fitting.units import PENALTIES, check_units
from fastml._storage import needed, optional, private
from fastml.kernels.rows import dense_rows
from fastml.linear._base import LinearRegressor
from fastml.linear._regression import check_factorisable, finite_model, warn_unless_repeats
from fastml.linear._rounding import warn_if_coarse
from fastml.linear._squares.spectrum import Spectrum, from_gram, from_root
from fastml.linear._squares.summary import EPSILON
from fastml.linear._squares.table import Table, check_table
from fastml.runtime import blas, cost, pieces, team

_ERROR = 1e-8  # that the Gram matrix may bring to the posterior
_BLOCK_ROWS = 512
_DECISIVE = 3.0  # a gain in log evidence: odds of 20 to 1

# The precisions of the noise and the prior at each step, and whether they settled.
Climb = tuple[list[tuple[float, float]], bool]

_AT_LEAST_0 = Interval(Real, 0, None, closed="left")
_POSITIVE = Interval(Real, 0, None, closed="neither")


@atomic_reads
class BayesianRidge(LinearRegressor):
    """The posterior of a linear model with Gaussian noise and a Gaussian prior on `coef_`.

    Parameters
    ----------
    max_iter : int, default=300
    tol : float, default=1e-3
        MacKay's updates of the precisions stop once `coef_` moves by less, in the 1-norm.
    alpha_1, alpha_2, lambda_1, lambda_2 : float, default=1e-6
        The shape and rate of the gamma priors on `alpha_` and on `lambda_`.
    alpha_init, lambda_init : float, default=None
        Where the updates start: by default at 1 / var(y), and at 1. Without `lambda_init` a
        second start, in the units of the data, wins if its evidence is decisively higher.
    noise_precision, weight_precision : float, default=None
        Fix `alpha_` or `lambda_`. None fits it by maximising the evidence.
    compute_score : bool, default=False
        Whether to keep the log evidence of each iteration in `scores_`.
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        Has no effect: X is never written to.
    verbose : bool, default=False
    n_jobs : int, default=None
        The most threads to use; None for all cores.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The posterior's mean, which is also its mode.
    sigma_ : ndarray of shape (n_features, n_features)
        The posterior's covariance.
    alpha_, lambda_ : float
        The precisions of the noise and of the prior.
    intercept_, scores_, n_iter_, X_offset_, X_scale_
        As in scikit-learn.
    """

    _parameter_constraints: ClassVar[dict] = {
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [_POSITIVE],
        **{name: [_AT_LEAST_0] for name in ("alpha_1", "alpha_2", "lambda_1", "lambda_2")},
        "alpha_init": [_POSITIVE, None],
        "lambda_init": [_AT_LEAST_0, None],
        "noise_precision": [_POSITIVE, None],
        "weight_precision": [_POSITIVE, None],
        **{name: ["boolean"] for name in ("compute_score", "fit_intercept", "copy_X")},
        "verbose": ["verbose"],
        "n_jobs": [Integral, None],
    }
    _stores = (
        *needed("coef_:d"),
        *optional("alpha_ lambda_ sigma_:dd X_offset_:d X_scale_:d scores_ n_iter_"),
        private("covariance root", "_root", axes="dr", needed=False),
    )

    def __init__(
        self,
        *,
        max_iter: int = 300,
        tol: float = 1e-3,
        alpha_1: float = 1e-6,
        alpha_2: float = 1e-6,
        lambda_1: float = 1e-6,
        lambda_2: float = 1e-6,
        alpha_init: float | None = None,
        lambda_init: float | None = None,
        noise_precision: float | None = None,
        weight_precision: float | None = None,
        compute_score: bool = False,
        fit_intercept: bool = True,
        copy_X: bool = True,
        verbose: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Find the precisions that are not given, and the posterior. Weights count as repeats."""
        table, _ = check_table(self, X, y, sample_weight, multi_output=False)
        columns = table.X.shape[1]
        check_factorisable(columns, "BayesianRidge", "Ridge or RidgeCV")
        with blas.single_threaded(), np.errstate(all="ignore"):
            spectrum = _spectrum(table)
            self._fit_precisions(table, spectrum)
            coef = spectrum.coefficients(self.lambda_ / self.alpha_)[:, 0]
            centre, vectors = spectrum.means[:columns], spectrum.vectors
            self.coef_, self.intercept_ = finite_model(
                coef, spectrum.means[-1] - centre @ coef, table.X.dtype
            )
            # A root of the covariance, from which a variance is a sum of squares and so positive.
            root = vectors / np.sqrt(self.alpha_ * spectrum.singular**2 + self.lambda_)
            if vectors.shape[1] < columns:  # what the rows do not span keeps its prior
                unseen = np.eye(columns) - vectors @ vectors.T
                root = root @ vectors.T + unseen / np.sqrt(self.lambda_)
            self._root, self.sigma_ = root, root @ root.T
        self.X_offset_, self.X_scale_ = centre, np.ones(columns)
        warn_if_coarse(self.intercept_, table.spread())
        if not (self.noise_precision and self.weight_precision):
            warn_unless_repeats(table, table.total, "The precisions and the posterior are")
        check_units(self, table.X, table.Y, table.weights, self._answers, PENALTIES)
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The predictive mean, and with `return_std` its standard deviation, noise included."""
        mean = super().predict(X)
        if not return_std:
            return mean
        check_is_fitted(self, "sigma_")
        rows = check_X(self, X, reset=False)

        def variances(part: slice) -> np.ndarray:
            return np.sum(((dense_rows(rows, part) - self.X_offset_) @ self._root) ** 2, 1)

        blocks = pieces.of_size(len(mean), _BLOCK_ROWS)
        seconds = cost.seconds(products=len(mean) * self._root.size, itemsize=8)
        threads = team.threads_for(self.n_jobs, seconds)
        with blas.single_threaded():
            doubt = np.concatenate(pieces.each(variances, blocks, threads))
        return mean, np.sqrt(doubt + 1 / self.alpha_).astype(mean.dtype)

    def _fit_precisions(self, table: Table, spectrum: Spectrum) -> None:
        y, weights = table.Y[:, 0], table.weights
        if weights is not None:
            y, weights = y[weights > 0], weights[weights > 0]
        variance = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)
        noise: Any = self.noise_precision or self.alpha_init or 1 / (variance + EPSILON)
        prior = self.weight_precision or (1.0 if self.lambda_init is None else self.lambda_init)
        with Progress(self.verbose, self.max_iter, "iteration") as progress:
            path, settled = self._climb(spectrum, table.total, noise, prior, progress)
        if not all(0 < precision < np.inf for precision in path[-1]):
            raise FloatingPointError(
                f"The fit diverged, to precisions of {path[-1][0]:g} and {path[-1][1]:g}. Scale X "
                "and y, keep the gamma priors positive, and let weights count rows."
            )
        if self.lambda_init is None and self.weight_precision is None:
            path, settled = self._best_climb(spectrum, table.total, noise, (path, settled))
        if not settled:
            message = f"The precisions still move after {self.max_iter} iterations; raise max_iter."
            warn(message, ConvergenceWarning)
        (self.alpha_, self.lambda_), self.n_iter_ = map(float, path[-1]), len(path) - 1
        scored = path if self.compute_score else []
        self.scores_ = np.array([self._log_evidence(spectrum, table.total, *p) for p in scored])

    def _best_climb(self, spectrum: Spectrum, total: float, noise: float, usual: Climb) -> Climb:
        """The usual start, a prior of 1, suits only coefficients near 1. In other units it finds
        the optimum at which all of y is noise. So a start in the data's own units competes."""
        values = spectrum.singular**2
        tall = total > 2 * len(values)
        usual_noise, usual_prior = usual[0][-1]
        if not len(values) or not (tall or values.max() * usual_noise < usual_prior):
            return usual  # in a wide table, a weak prior leads to a fit through every row
        typical = values.min() if tall else values.mean()
        start = noise, noise * typical / total
        other = self._climb(spectrum, total, *start, Progress(0, 0), relative=True)
        first, second = (self._log_evidence(spectrum, total, *c[0][-1]) for c in (usual, other))
        return other if other[1] and second > first + _DECISIVE else usual

    def _climb(
        self,
        spectrum: Spectrum,
        total: float,
        noise: float,
        prior: float,
        progress: Progress,
        relative: bool = False,
    ) -> Climb:
        """MacKay's updates, until `coef_` moves by less than `tol`, or that share of its size."""
        values, path = spectrum.singular**2, [(noise, prior)]
        coef: Any = np.inf
        settled = bool(self.noise_precision and self.weight_precision)
        while not settled and len(path) <= self.max_iter:
            penalty = prior / noise
            coef, before = spectrum.coefficients(penalty)[:, 0], coef
            determined = np.sum(values / (values + penalty))  # the effective parameters
            prior = self.weight_precision or (
                (determined + 2 * self.lambda_1) / (coef @ coef + 2 * self.lambda_2)
            )
            noise = self.noise_precision or (
                (total - determined + 2 * self.alpha_1)
                / (spectrum.squares(penalty)[0] + 2 * self.alpha_2)
            )
            path.append((noise, prior))
            if not (0 < noise < np.inf and 0 < prior < np.inf):
                break
            settled = np.abs(coef - before).sum() < self.tol * (abs(coef).sum() if relative else 1)
            progress.advance()
        return path, settled

    def _log_evidence(self, spectrum: Spectrum, total: float, noise: float, prior: float) -> float:
        """With the gamma priors' terms."""
        penalty = prior / noise
        misfit = noise * spectrum.squares(penalty)[0]
        misfit += prior * np.sum(spectrum.coordinates(penalty) ** 2)
        narrowing = np.sum(np.log1p(spectrum.singular**2 / penalty))
        priors = self.lambda_1 * np.log(prior) - self.lambda_2 * prior
        priors += self.alpha_1 * np.log(noise) - self.alpha_2 * noise
        return priors + (total * np.log(noise / (2 * np.pi)) - misfit - narrowing) / 2


def _spectrum(table: Table) -> Spectrum:
    if not table.is_wide:
        summary = table.gram()
        *squares, of_y = summary.matrix.diagonal()[1:]
        spectrum = from_gram(summary, 0, _ERROR, max(squares))
        if spectrum and spectrum.rest[0] >= 1e-6 * of_y:  # or the noise is lost in a subtraction
            return spectrum
    return from_root(table.root())
