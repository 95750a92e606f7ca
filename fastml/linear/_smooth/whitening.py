"""The preconditioner of logistic regression: coordinates in which the Hessian is nearly I.

The Hessian is a sum over rows of S ⊗ xx' (see the twin's `curvature`). It is replaced by
the Kronecker product of the sums, which is exact for two classes. In the eigenvectors of the first
factor that falls apart into one system a G + penalty I for each eigenvalue a, where G is the
covariance of the columns. Centring the columns frees the intercept from the rest.
"""

from typing import Any

import numpy as np
from scipy.linalg import eigh

from fastml.kernels.linear.cholesky import Triangles, upper_factor
from fastml.linear._smooth.likelihood import Curvature
from fastml.linear._triangular import solve_upper

# Eigenvalues are rounded to so many powers of this ratio, and share a Cholesky factor for each.
_RATIO, _LEVELS = 3.0, 4

# An eigenvalue below this share of the largest is lost in rounding.
_NEGLIGIBLE = 1e-12


class Whitening:
    """A matrix R whose R'R is near the inverse Hessian of the loss plus penalty * |coef|² / 2.

    No step leaves a `frozen` column's weight, or the sum of the weights over the classes. The
    curvature's `scatter` is overwritten.
    """

    def __init__(
        self,
        curvature: Curvature,
        penalty: float,
        intercept: bool,
        frozen: np.ndarray,
        resolution: float,
        n_jobs: int | None,
    ) -> None:
        scores, mass, means, scatter = curvature
        if len(scores) == 1:
            self._axes, strengths = np.ones((1, 1)), scores[0]
        else:
            contrasts = _contrasts(len(scores))
            strengths, axes = np.linalg.eigh(contrasts.T @ scores @ contrasts)
            self._axes = contrasts @ axes
        strengths = np.maximum(strengths, _NEGLIGIBLE * strengths[-1])[:, None]
        self._centre = means if intercept else np.zeros_like(means)
        self._scales = np.empty((len(strengths), len(means) + 1))
        self._scales[:, -1:] = intercept / np.sqrt(strengths)

        offset = means - self._centre
        if scatter.ndim == 1:
            diagonal = strengths * (scatter / mass + offset**2) + penalty
            self._factors = Triangles([])
            self._scales[:, :-1] = ~frozen / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
            return

        doubt = resolution * np.abs(scatter.diagonal()) / mass + 1e-16 * offset**2
        if not intercept:
            scatter += np.outer(mass * offset, offset)
        scatter[frozen] = scatter[:, frozen] = 0
        levels = np.round(np.log(strengths[-1] / strengths[:, 0]) / np.log(_RATIO))
        levels = np.minimum(levels, _LEVELS - 1 if penalty else 0)
        factors = []
        for level in np.unique(levels):
            rows = np.flatnonzero(levels == level)  # adjacent, since the eigenvalues are sorted
            chosen, strength = slice(rows[0], rows[-1] + 1), strengths[-1, 0] / _RATIO**level
            factor = _cholesky(scatter, strength / mass, penalty, strength * doubt, n_jobs)
            factors.append((factor, chosen))
            exact = 1 if penalty else np.sqrt(strength / strengths[chosen])
            self._scales[chosen, :-1] = ~frozen * exact
        self._factors = Triangles(factors, n_jobs)

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """R gradient."""
        white = self._axes.T @ gradient if len(gradient) > 1 else gradient.copy()
        white[:, :-1] -= white[:, -1:] * self._centre
        self._factors.solve(white, transposed=True)
        white *= self._scales
        return white

    def colour(self, white: np.ndarray) -> np.ndarray:
        """R' white, a step in the weights."""
        step = white * self._scales
        self._factors.solve(step, transposed=False)
        step[:, -1] -= step[:, :-1] @ self._centre
        return self._axes @ step if len(self._axes) > 1 else step


class ExactWhitening:
    """As `Whitening`, from the whole Hessian of several classes, taken about `centre`."""

    def __init__(
        self,
        hessian: np.ndarray,
        centre: np.ndarray,
        penalty: float,
        intercept: bool,
        frozen: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        self._axes, self._centre = _contrasts(len(hessian)), centre
        self._free = np.append(~frozen, intercept)
        reduced = self._axes.T @ np.tensordot(self._axes, hessian, (0, 0))
        free = np.tile(self._free, len(reduced))
        matrix = reduced.reshape(len(free), -1) * free * free[:, None]
        penalties = np.tile(np.append(np.full(len(centre), penalty), 0), len(reduced))
        self._factor = _cholesky(matrix, 1, penalties, 1e-16 * np.abs(matrix.diagonal()), n_jobs)

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        white = self._axes.T @ gradient
        white[:, :-1] -= white[:, -1:] * self._centre
        return self._solve(white * self._free, transposed=True)

    def colour(self, white: np.ndarray) -> np.ndarray:
        step = self._solve(white, transposed=False) * self._free
        step[:, -1] -= step[:, :-1] @ self._centre
        return self._axes @ step

    def _solve(self, rows: np.ndarray, transposed: bool) -> np.ndarray:
        return solve_upper(self._factor, rows.ravel(), transposed).reshape(rows.shape)


def _contrasts(classes: int) -> np.ndarray:
    """Orthonormal columns that sum to 0, for adding one number to all scores changes nothing."""
    # The reflection that takes the first axis to the diagonal gives them from the other axes.
    root, contrasts = classes**0.5, np.eye(classes, classes - 1, -1)
    contrasts[0] = -1 / root
    contrasts[1:] -= 1 / (classes + root)
    return contrasts


def _cholesky(
    matrix: np.ndarray, gain: float, penalty: Any, doubt: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """The upper factor of gain * matrix + penalty I, adding as few times `doubt` as it takes."""
    diagonal = gain * np.abs(matrix.diagonal()) + penalty
    diagonal[diagonal == 0] = 1
    for power in range(1, 20):
        factor = upper_factor(matrix, diagonal + 16.0**power * doubt, gain, n_jobs)
        if factor is not None:
            return factor
    raise FloatingPointError("The fit diverged: the Hessian is not finite. Scale the data.")


def redundant_directions(gram: np.ndarray, resolution: float) -> Any:
    """Orthonormal columns that span the null space of a Gram matrix, whatever its scales."""
    scales = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    cut = max(8 * resolution, 1e-12)
    null = eigh(gram / scales / scales[:, None], subset_by_value=(-np.inf, cut))[1]
    null[np.abs(null) < cut] = 0  # or rounding in a small column would outweigh a large column
    return np.linalg.qr(null / scales[:, None])[0]
