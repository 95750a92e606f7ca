"""Cholesky factors in float64, and their triangular systems: see `src_cython/cholesky.h`."""

import numpy as np

from fastml.kernels import compiled
from fastml.runtime import cost, pieces, team

_FLOAT64 = np.dtype(np.float64)


def upper_factor(
    matrix: np.ndarray, diagonal: np.ndarray, gain: float = 1.0, n_jobs: int | None = None
) -> np.ndarray | None:
    """U in Fortran order, where U'U is gain * matrix with `diagonal` in place of its own.

    None if that is not positive definite and finite. Only the lower triangle is used, and `matrix`
    may be the corner of a larger C-contiguous array.
    """
    module, size = compiled.load("gram", _FLOAT64), len(matrix)
    if not size:
        return np.empty((0, 0))
    seconds = cost.seconds(products=size**3 / 6, itemsize=8, values=size**2)
    threads = team.threads_for(n_jobs, seconds, 2 * size / module.factor_rows, native=True)
    threads = team.uncrowded(min(threads, -(-size // module.panel)))
    task = module.Cholesky(matrix, gain, diagonal, threads)
    team.run_native(task, threads)
    return task.lower.T if task.definite else None


class Triangles:
    """Factors of one size from `upper_factor`, each for its own run of the rows of an array."""

    def __init__(self, factors: list[tuple[np.ndarray, slice]], n_jobs: int | None = None) -> None:
        self._module = compiled.load("gram", _FLOAT64)
        together = self._module.solved_together
        self._systems = [
            (upper.T, slice(start, min(start + together, rows.stop)))
            for upper, rows in factors
            for start in range(rows.start, rows.stop, together)
        ]
        read = sum(lower.nbytes / 2 for lower, _ in self._systems)
        self._threads = team.threads_for(n_jobs, cost.seconds(streamed=read), native=True)

    def solve(self, rows: np.ndarray, transposed: bool) -> None:
        """Replace the leading items x of each row by U⁻¹ x, or U'⁻¹ x. `rows` is C-contiguous."""
        if self._systems:
            work = self._module.Substitution(self._systems, rows, transposed)
            pieces.loop(work, len(self._systems), self._threads)
