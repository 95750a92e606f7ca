"""The affinities that labels spread along. Dense ones are made a block at a time, and never kept.

`among` gives the product of S = D^-1/2 W D^-1/2 with a matrix, where W holds the affinities of
different rows and D the sums of its columns. `towards` gives, for each new row, the sum of the
fitted rows' values weighted by their affinities to it, up to a factor.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from fastml._fitting.inputs import Matrix
from fastml.kernels.unsupervised.gaussians import affinity_product
from fastml.kernels.unsupervised.points import centre_of, in_one_layout, largest_value
from fastml.kernels.unsupervised.propagation import propagate
from fastml.runtime import blas, cost, pieces, team
from fastml.semisupervised._graphs import check_weights, inverse_roots, neighbour_graph, scaled

Product = Callable[[np.ndarray], np.ndarray]
Blocks = list[tuple[slice, Matrix]]

_BLOCK = 256  # a square of float64 then fits the second-level cache
_VALUES_PER_CALL = 1 << 21  # of a user's function
_LEAST_EXPONENT = -700.0  # below it, exp nears the denormals and is many times slower


class Neighbours(NamedTuple):
    """1 from a row to each of its k nearest, of which it is the first itself."""

    k: int
    n_jobs: int | None

    def among(self, X: Matrix) -> Product:
        return _sparse_product(neighbour_graph(X, X, self.k, self.n_jobs), self.n_jobs)

    def towards(self, X: Matrix, fitted: Matrix, values: np.ndarray) -> np.ndarray:
        return propagate(neighbour_graph(X, fitted, self.k, self.n_jobs), values, self.n_jobs)


class Gaussian(NamedTuple):
    """exp(-gamma |a - b|^2)."""

    gamma: float
    n_jobs: int | None

    def among(self, X: Matrix) -> Product:
        left, right = self._factors(X, X)
        if sp.issparse(left):
            sums: Product = partial(self._sparse_sums, *_in_blocks(left, right))
        else:
            sums = affinity_product(left, right, self.n_jobs)
        roots = inverse_roots(sums(np.ones((X.shape[0], 1))))
        return lambda values: roots * sums(roots * values)

    def towards(self, X: Matrix, fitted: Matrix, values: np.ndarray) -> np.ndarray:
        left, right = _in_blocks(*self._factors(X, fitted))

        def sums(piece: tuple[slice, Matrix]) -> np.ndarray:
            """Relative to each row's largest affinity so far, so that they cannot all underflow."""
            queries = piece[1]
            total = np.zeros((queries.shape[0], values.shape[1]))
            top = np.full((len(total), 1), -np.inf)
            for columns, block in right:
                exponents = _dense(queries @ block)
                top, before = np.maximum(top, exponents.max(axis=1, keepdims=True)), top
                exponents -= top
                total = total * np.exp(before - top) + _exp(exponents) @ values[columns]
            return total

        with blas.single_threaded():
            return np.vstack(pieces.each(sums, left, self._threads(X, fitted)))

    def _sparse_sums(self, left: Blocks, right: Blocks, values: np.ndarray) -> np.ndarray:
        def from_the_diagonal(at: int) -> np.ndarray:
            """W is symmetric, so a block above the diagonal serves for its mirror image."""
            (rows, queries), out = left[at], np.zeros_like(values)
            for columns, block in right[at:]:
                weights = _exp(_dense(queries @ block))
                if columns == rows:
                    np.fill_diagonal(weights, 0)
                else:
                    out[columns] = weights.T @ values[rows]
                out[rows] += weights @ values[columns]
            return out

        with blas.single_threaded():
            return pieces.total(from_the_diagonal, range(len(left)), self._threads(values, values))

    def _factors(self, A: Matrix, B: Matrix) -> tuple[Matrix, Matrix]:
        """L and R, such that L @ R.T holds the exponents."""
        A, B = in_one_layout(A, B)
        largest_value(A, B)
        if not sp.issparse(B):
            centre = centre_of(B)
            A, B = A - centre, B - centre
        join: Any = partial(sp.hstack, format="csr") if sp.issparse(B) else np.hstack
        a, b = (row_norms(X, squared=True)[:, None] for X in (A, B))
        if not np.isfinite(8 * float(self.gamma) * float(max(a.max(), b.max()))):
            raise ValueError(f"gamma={self.gamma} times a distance overflows; scale the data.")
        left = join([A, a, np.ones_like(a)])
        right = join([2 * B, -np.ones_like(b), -b]) * self.gamma
        return left, right

    def _threads(self, A: Matrix, B: Matrix) -> int:
        return team.threads_for(self.n_jobs, cost.seconds(values=2 * A.shape[0] * B.shape[0]))


class Function(NamedTuple):
    """`kernel(all rows, some rows)`. Sparse results are joined into a graph, and kept."""

    kernel: Callable[[Matrix, Matrix], Any]
    n_jobs: int | None

    def among(self, X: Matrix) -> Product:
        if sp.issparse(next(self._blocks(X, X))[1]):
            blocks = [sp.csr_array(block) for _, block in self._blocks(X, X)]
            return _sparse_product(sp.hstack(blocks, format="csr"), self.n_jobs)

        def blocks_of_others() -> Iterator[tuple[slice, np.ndarray]]:
            for columns, block in self._blocks(X, X):
                block = _dense(block).copy()
                np.fill_diagonal(block[columns], 0)
                yield columns, block

        degrees = np.concatenate([block.sum(axis=0) for _, block in blocks_of_others()])
        roots = inverse_roots(degrees)[:, None]

        def product(values: np.ndarray) -> np.ndarray:
            values = roots * values
            with blas.single_threaded():
                return roots * sum(block @ values[run] for run, block in blocks_of_others())

        return product

    def towards(self, X: Matrix, fitted: Matrix, values: np.ndarray) -> np.ndarray:
        with blas.single_threaded():
            return np.vstack([b.T @ values for _, b in self._blocks(fitted, X)])

    def _blocks(self, A: Matrix, B: Matrix) -> Iterator[tuple[slice, Matrix]]:
        for run in pieces.of_size(B.shape[0], max(1, _VALUES_PER_CALL // A.shape[0])):
            shape = A.shape[0], run.stop - run.start
            yield run, check_weights(self.kernel(A, B[run]), shape, "The kernel's result")


def _sparse_product(graph: sp.csr_array, n_jobs: int | None) -> Product:
    nodes = graph.shape[0]
    graph.data[graph.indices == np.arange(nodes).repeat(np.diff(graph.indptr))] = 0
    graph.eliminate_zeros()
    roots = inverse_roots(np.bincount(graph.indices, graph.data, nodes))
    return partial(propagate, scaled(graph, roots, roots), n_jobs=n_jobs)


def _in_blocks(left: Matrix, right: Matrix) -> tuple[Blocks, Blocks]:
    return (
        [(run, left[run]) for run in pieces.of_size(left.shape[0], _BLOCK)],
        [(run, right[run].T) for run in pieces.of_size(right.shape[0], _BLOCK)],
    )


def _exp(exponents: np.ndarray) -> np.ndarray:
    """In place. An exponent is above zero by rounding alone."""
    if exponents.min() > _LEAST_EXPONENT and exponents.max() <= 0:
        return np.exp(exponents, out=exponents)
    kept = exponents > _LEAST_EXPONENT
    np.exp(exponents.clip(_LEAST_EXPONENT, 0, out=exponents), out=exponents)
    return np.multiply(exponents, kept, out=exponents)


def _dense(block: Matrix) -> np.ndarray:
    return block.toarray() if sp.issparse(block) else block
