"""Expectation-maximisation for a mixture of Gaussians, whose parameters are kept in float64."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastml._fitting.progress import Progress
from fastml.kernels.summaries.gram import column_products
from fastml.kernels.summaries.moments import column_moments
from fastml.kernels.unsupervised.gaussians import Gaussians, gaussians, score_rows
from fastml.runtime import cost, pieces, team

# A component that no row belongs to keeps this much of one, and so a finite log weight.
_MIN_MASS = 10 * np.finfo(np.float64).eps
# Products around a point this many variances from the mean lose a digit, and are taken again.
_MAX_SQUARED_SHIFT = 10


class Mixture(NamedTuple):
    """`covariances` and `factors` have scikit-learn's shapes for the `kind` of covariance."""

    kind: str
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    factors: np.ndarray  # F with F F' the precision

    def gaussians(self, dtype: np.dtype) -> Gaussians:
        factors, columns = self.factors, self.means.shape[1]
        if self.kind == "tied":
            factors = factors[None]
        elif self.kind == "spherical":
            factors = factors[:, None].repeat(columns, 1)
        diagonals = factors.diagonal(0, 1, 2) if factors.ndim == 3 else factors
        with np.errstate(divide="ignore", invalid="ignore"):  # NaN is reported with the scores
            offsets = np.log(self.weights) + np.log(abs(diagonals) / np.sqrt(2 * np.pi)).sum(1)
        return gaussians(self.means, factors, offsets, dtype)


class Run(NamedTuple):
    mixture: Mixture
    bounds: list[float]  # the mean log likelihood before each step
    converged: bool


class Solver(NamedTuple):
    X: np.ndarray
    row_weights: np.ndarray | None  # of mean 1
    kind: str
    ridge: float
    n_jobs: int | None

    def climb(self, mixture: Mixture, bound: float, steps: int, tol: float, bar: Progress) -> Run:
        """Take steps until one moves the likelihood, last known as `bound`, by less than `tol`."""
        bounds = [bound]
        for _ in range(steps):
            shares, totals, _ = score_rows(
                self.X, mixture.gaussians(self.X.dtype), "shares", self.n_jobs
            )
            mixture = self.maximise(shares, mixture.means)
            del shares  # before the next step makes its own
            bounds.append(float(np.average(totals, weights=self.row_weights)))
            bar.show(likelihood=bounds[-1])
            bar.advance()
            if abs(bounds[-1] - bounds[-2]) < tol:
                return Run(mixture, bounds[1:], True)
        return Run(mixture, bounds[1:], False)

    def maximise(self, shares: np.ndarray, guesses: np.ndarray) -> Mixture:
        """Fit each component to its `shares` (components, rows). Its mean is near its guess."""
        masses, means, spreads = self.moments(shares, guesses)
        weights = masses / masses.sum()
        if self.kind == "tied":
            spreads = np.einsum("k,kij->ij", weights, spreads)
        elif self.kind == "spherical":
            spreads = spreads.mean(1)
        if not np.isfinite(spreads).all():
            raise ValueError(f"The variance of a column of X overflows {self.X.dtype}; scale it.")
        if self.kind in ("full", "tied"):
            covariances = spreads + self.ridge * np.eye(self.X.shape[1])
            stack = covariances.reshape(-1, *covariances.shape[-2:])
            factors = np.array([self._factor(matrix) for matrix in stack])
            return Mixture(self.kind, weights, means, covariances, factors.reshape(spreads.shape))
        covariances = spreads + self.ridge
        if not (covariances > 0).all():
            raise self._collapse()
        return Mixture(self.kind, weights, means, covariances, 1 / np.sqrt(covariances))

    def moments(self, shares: np.ndarray, guesses: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each component's mass, mean, and covariance or variances."""
        full = self.kind in ("full", "tied")
        measure: Callable[..., Any] = self._covariance if full else self._variances
        seconds = cost.seconds(
            products=full * self.X.size * self.X.shape[1],
            streamed=8 * self.X.size,
            steps=len(self.X) / 2,
        )
        # Threads take whole components, unless those are few, or too long for Ctrl-C to wait.
        threads = team.threads_for(self.n_jobs, len(shares) * seconds)
        whole = len(shares) >= 2 * threads and seconds < cost.LONGEST_CALL

        def one(k: int) -> tuple[Any, ...]:
            weights = np.ascontiguousarray(shares[k], np.float64)
            weights = weights if self.row_weights is None else weights * self.row_weights
            return measure(weights, guesses[k], 1 if whole else self.n_jobs)

        found = pieces.each(one, range(len(shares)), threads if whole else 1)
        masses, means, spreads = map(np.array, zip(*found, strict=True))
        return masses + _MIN_MASS, means, spreads

    def _variances(self, weights: np.ndarray, guess: np.ndarray, n_jobs: int | None) -> tuple:
        counts, mean, variances = column_moments(self.X, weights, n_jobs=n_jobs)
        return counts[0], mean if counts[0] else guess, variances

    def _covariance(self, weights: np.ndarray, guess: np.ndarray, n_jobs: int | None) -> tuple:
        """In X's type if that resolves the smallest eigenvalue, and otherwise in float64."""
        mass, mean, covariance = self._around(guess, weights, self.X.dtype, n_jobs)
        with np.errstate(over="ignore", invalid="ignore"):
            variances = covariance.diagonal() + self.ridge
            near = ((mean - guess) ** 2 <= _MAX_SQUARED_SHIFT * variances).all()
        if near and (self.X.dtype == np.float64 or _resolved(covariance, self.ridge)):
            return mass, mean, covariance
        centre = mean if np.isfinite(mean).all() else guess
        return self._around(centre, weights, np.dtype(np.float64), n_jobs)

    def _around(
        self, centre: np.ndarray, weights: np.ndarray, dtype: np.dtype, n_jobs: int | None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        with np.errstate(over="ignore", invalid="ignore"):
            origin = centre.astype(dtype)
            sums = column_products(self.X, origin, weights, dtype, n_jobs)
            averages = sums / (sums[0, 0] or 1)
            shift = averages[0, 1:]
            return sums[0, 0], origin + shift, averages[1:, 1:] - np.outer(shift, shift)

    def _factor(self, covariance: np.ndarray) -> np.ndarray:
        upper, failed = lapack.dpotrf(covariance)
        if failed:
            raise self._collapse()
        return lapack.dtrtri(upper)[0]

    def _collapse(self) -> ValueError:
        return ValueError(
            "A component has an ill-defined empirical covariance: its rows are too few, repeated "
            f"or collinear. Raise reg_covar from {self.ridge}, use fewer components, or scale X."
        )


def _resolved(covariance: np.ndarray, ridge: float) -> bool:
    """Whether it stays positive definite with far more than float32's error off its diagonal."""
    margin = ridge - 1e-4 * covariance.diagonal()
    return np.isfinite(margin).all() and not lapack.dpotrf(covariance + np.diag(margin))[1]
