"""The triangular factor of X'X + alpha I, and the columns that depend on the others."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr_multiply

from fastml.kernels.linear.cholesky import upper_factor
from fastml.linear._squares.summary import Summary
from fastml.linear._triangular import solve_upper


class Factor(NamedTuple):
    """For the centred X: upper' upper is the matrix of the `kept` columns, and
    X[:, dropped] = X[:, kept] @ mixture."""

    upper: np.ndarray
    kept: np.ndarray
    dropped: np.ndarray
    mixture: np.ndarray
    lengths: np.ndarray  # of all the columns, the penalty included
    noise: np.ndarray  # how far rounding may have moved each

    def solve(self, right: np.ndarray) -> np.ndarray:
        """The inverse of the kept columns' matrix, times `right`."""
        return solve_upper(self.upper, solve_upper(self.upper, right, transposed=True))

    def least_eigenvalue(self) -> float:
        """That of the kept columns at unit length, estimated by inverse iteration."""
        lengths, growth = self.lengths[self.kept], 1.0
        vector = np.sin(np.arange(1.0, len(lengths) + 1) ** 2)  # any start without a pattern
        for _ in range(3 if len(lengths) else 0):
            vector = lengths * self.solve(lengths * vector / np.linalg.norm(vector))
            growth = float(np.linalg.norm(vector))
        return 1 / growth

    def shortest(self, basic: np.ndarray) -> np.ndarray:
        """The least coefficients of all columns that fit as `basic` (kept, targets) does."""
        coef = np.zeros((len(self.lengths), basic.shape[1]))
        coef[self.kept] = basic
        # A trace of rounding in the mixture could stand in for a much smaller column.
        real = np.abs(self.mixture) * self.lengths[self.kept, None] > self.noise[self.dropped]
        rows, columns = real.any(1), real.any(0)
        if not rows.any():
            return coef
        mixture, basic = (self.mixture * real)[np.ix_(rows, columns)], basic[rows]
        height, width = mixture.shape
        # Minimise |basic - mixture moved|^2 + |moved|^2, by QR on the smaller side.
        if width <= height:
            q, r = np.linalg.qr(np.vstack([mixture, np.eye(width)]))
            moved = solve_upper(r, q[:height].T @ basic)
        else:
            q, r = np.linalg.qr(np.vstack([mixture.T, np.eye(height)]))
            moved = q[:width] @ solve_upper(r, basic, transposed=True)
        coef[self.dropped[columns]] = moved
        coef[self.kept[rows]] -= mixture @ moved
        return coef


def cholesky(
    summary: Summary, centred: np.ndarray, alpha: float, least_pivot: float, n_jobs: int | None
) -> Factor:
    """From a centred Gram matrix. It drops the columns that at unit length have a lesser pivot,
    which says only that they are nearly dependent."""
    columns = summary.columns
    lengths = np.sqrt(centred.diagonal()[:columns].clip(0) + alpha)
    noise = summary.noise(lengths)
    upper = upper_factor(centred[:columns, :columns], lengths**2, n_jobs=n_jobs)
    if upper is not None and (upper.diagonal() > np.sqrt(least_pivot) * lengths).all():
        order = np.arange(columns)
        return Factor(upper, order, order[:0], np.empty((columns, 0)), lengths, noise)

    # Pivoting takes twice as long, and needs the columns at unit length.
    inverses = 1 / np.where(lengths > 0, lengths, np.inf)
    scaled = centred[:columns, :columns] * inverses
    scaled *= inverses[:, None]
    np.fill_diagonal(scaled, lengths > 0)
    upper, order, rank, _ = lapack.dpstrf(scaled.T, least_pivot, overwrite_a=True)
    return _factor(upper[:rank], order - 1, lengths, lengths, noise)


def orthogonal(
    summary: Summary, centred: np.ndarray, alpha: float, targets: np.ndarray
) -> tuple[Factor, np.ndarray]:
    """From a centred root, by QR with pivoting; also the coefficients of the kept columns.

    Each column is measured in units of its own noise, so the rank is where the pivots reach 1.
    """
    columns = summary.columns
    X, Y = centred[:, :columns], centred[:, targets]
    if alpha:
        X = np.vstack([X, np.sqrt(alpha) * np.eye(columns)])
        Y = np.vstack([Y, np.zeros((columns, len(targets)))])
    lengths = np.hypot.reduce(X, axis=0, initial=0)  # squares could overflow
    noise = summary.noise(lengths)
    if (faint := (lengths > 0) & (noise == 0)).any():
        raise FloatingPointError(f"Column {faint.argmax()} of X underflows float64. Scale it up.")
    units = np.where(noise > 0, noise, 1)
    projections, upper, order = qr_multiply(X / units, Y.T, "right", pivoting=True)
    rank = int(np.sum(np.abs(upper.diagonal()) > 1))
    factor = _factor(upper[:rank], order, units, lengths, noise)
    return factor, solve_upper(factor.upper, projections.T[:rank])


def _factor(
    rows: np.ndarray, order: np.ndarray, units: np.ndarray, lengths: np.ndarray, noise: np.ndarray
) -> Factor:
    """`rows` are those of a pivoted factor of the columns in `units`. Below its diagonal, junk."""
    rank = len(rows)
    rows *= units[order]
    upper = np.asfortranarray(rows[:, :rank])
    mixture = solve_upper(upper, rows[:, rank:])
    return Factor(upper, order[:rank], order[rank:], mixture, lengths, noise)
