"""Triangular systems, without the checks on which SciPy's own solver spends most of a small one."""

import numpy as np
from scipy.linalg import blas, lapack

# LAPACK repacks the whole matrix first, which takes as long as this many right-hand sides.
_FEW = 4


def solve_upper(upper: np.ndarray, right: np.ndarray, transposed: bool = False) -> np.ndarray:
    """upper⁻¹ right, or with its transpose. `upper` is float64, and is best in Fortran order."""
    if not right.size:
        return right.copy()
    if right.ndim == 1:
        return blas.dtrsv(upper, right, trans=transposed)
    if right.shape[1] < _FEW:
        return np.array([blas.dtrsv(upper, column, trans=transposed) for column in right.T]).T
    return lapack.dtrtrs(upper, right, trans=transposed)[0]
