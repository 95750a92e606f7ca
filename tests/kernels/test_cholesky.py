import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

from fastml.kernels.linear.cholesky import Triangles, upper_factor
from fastml.reference.linear import cholesky as twin

# Around a panel of each instruction set, a block of rows, and the tile's block of depth.
SIZES = [1, 3, 4, 5, 8, 15, 16, 17, 47, 48, 49, 96, 103, 211, 650]


def covariance(size):
    rng = np.random.default_rng(size)
    X = rng.normal(size=(2 * size + 3, size)) * np.exp(rng.normal(size=size))
    return X.T @ X


@pytest.mark.parametrize("size", SIZES)
def test_the_factor_agrees_with_its_twin_and_scipy(isa, size):
    matrix = covariance(size)
    diagonal = 0.3 * matrix.diagonal() + 2
    expected = scipy.linalg.cholesky(0.3 * matrix + 2 * np.eye(size))
    larger = np.full((size + 2, size + 3), np.nan)
    larger[np.tril_indices(size, -1)] = matrix[np.tril_indices(size, -1)]
    for factorise in (upper_factor, twin.upper_factor):
        found = factorise(larger[:size, :size], diagonal, 0.3)
        assert_allclose(found / diagonal**0.5, expected / diagonal**0.5, rtol=0, atol=1e-14)


@pytest.mark.parametrize("size", [5, 49, 530])
def test_any_threads_give_the_same_bits(isa, eager_threads, size):
    matrix = covariance(size)
    one, *others = (upper_factor(matrix, matrix.diagonal().copy(), 1, n) for n in (1, 3, 17, 64))
    for other in others:
        assert_array_equal(one, other)


def test_a_nearly_singular_matrix_is_reproduced_to_rounding(isa):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(150, 150)))[0]
    matrix = axes * np.logspace(0, -13, 150) @ axes.T
    upper = upper_factor(matrix, matrix.diagonal().copy())
    assert_allclose(upper.T @ upper, matrix, rtol=0, atol=4e-16)


@pytest.mark.parametrize("column", [0, 47, 48, 129])
@pytest.mark.parametrize("fault", [0, -1, np.nan, np.inf, "indefinite"])
@pytest.mark.parametrize("n_jobs", [1, 3, 17])
def test_no_factor_unless_positive_definite(eager_threads, column, fault, n_jobs):
    matrix = covariance(130)
    diagonal = matrix.diagonal().copy()
    if fault == "indefinite":  # positive, but less than the other columns explain
        fault = diagonal[column] - 1.01 / np.linalg.inv(matrix)[column, column]
    diagonal[column] = fault
    assert upper_factor(matrix, diagonal, n_jobs=n_jobs) is None
    assert twin.upper_factor(matrix, diagonal) is None


@pytest.mark.parametrize("size", [1, 7, 16, 33, 103])
@pytest.mark.parametrize("transposed", [False, True])
def test_triangles_agree_with_their_twin_and_scipy(isa, eager_threads, size, transposed):
    matrix, given = covariance(size), np.random.default_rng(0).normal(size=(11, size + 1))
    runs = slice(0, 1), slice(1, 4), slice(4, 10)
    factors = [(upper_factor(matrix, matrix.diagonal() + run.stop), run) for run in runs]
    found = {n: given.copy() for n in (1, 3, 17, 64)}
    for n_jobs, rows in found.items():
        Triangles(factors, n_jobs).solve(rows, transposed)
        assert_array_equal(rows, found[1])
    expected = given.copy()
    for upper, run in factors:
        right = given[run, :-1]
        expected[run, :-1] = scipy.linalg.solve_triangular(upper, right.T, int(transposed)).T
        assert_allclose(twin.solve(upper, right, transposed), expected[run, :-1], atol=1e-13)
    assert_allclose(found[1], expected, atol=1e-13)
