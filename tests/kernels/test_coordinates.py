"""The kernels of coordinate descent and of the deviance, against their twins."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.special import softmax

from fastml.kernels.linear.active_set import ActiveSet, descend, follow
from fastml.kernels.linear.coordinates import Penalty, sweep_gram
from fastml.kernels.linear.deviance import Family, RowDerivatives, deviance
from fastml.linear._coordinates.columns import ColumnQuadratic, Transposed
from fastml.reference.linear import coordinates
from fastml.reference.linear.deviance import derivatives

layouts = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
dtypes = pytest.mark.parametrize("dtype", ["f4", "f8"])


def rows(count, columns, dtype="f8"):
    rng = np.random.default_rng(0)
    return (rng.normal(1, size=(count, columns)) * (rng.random((count, columns)) < 0.6)).astype(
        dtype
    )


@pytest.mark.parametrize("columns", [1, 7, 37])
def test_sweep_of_a_gram_matrix(columns):
    X, start = rows(50, columns), np.random.default_rng(1).normal(size=(2, columns))
    ours, twin = start.copy(), start.copy()
    sweep_gram(X.T @ X, *ours, Penalty(9.0, 2.0), 0.0, 1)
    coordinates.sweep(X.T @ X, *twin, 9, 2)
    assert_allclose(ours, twin, atol=1e-11)


def test_the_factor_follows_its_members():
    X, rng, count = rows(80, 37), np.random.default_rng(1), 0
    gram, active = X.T @ X, ActiveSet(np.zeros((37, 37)), np.empty(37, np.intp), np.empty(37))
    for share in (0.5, 1, 0.2, 0, 0.8):
        coef = rng.normal(size=37) * (rng.random(37) < share)
        count = follow(gram, 2.0, coef, active, count)
        start, pulls = coef.copy(), 30 * rng.normal(size=37)
        count = descend(pulls, coef, active, count, 37)
        members, hessian = active.members[:count], gram + 2 * np.eye(37)
        assert sorted(members) == list(np.flatnonzero(coef))
        assert (coef * start >= 0).all()
        assert_allclose(hessian[members] @ (coef - start), pulls[members], atol=1e-7)
        factor = np.linalg.cholesky(hessian[members][:, members]).T
        assert_allclose(np.triu(active.upper[:count, :count]), factor, atol=1e-9)


@layouts
@dtypes
def test_sweep_of_columns_is_that_of_their_hessian(layout, dtype):
    """Three coupled models, whose intercepts are eliminated."""
    X, rng = rows(67, 5, dtype), np.random.default_rng(1)
    p, start = softmax(rng.normal(size=(3, 67)), axis=0), rng.normal(size=15)
    errors, design = p - np.eye(3)[rng.integers(3, size=67)].T, np.c_[X, np.ones(67)].astype(float)
    mixed = np.hstack([chances[:, None] * design for chances in p])
    hessian = block_diag(*(design.T * chances @ design for chances in p)) - mixed.T @ mixed
    own, gradient = np.arange(18) % 6 < 5, (errors @ design).ravel()
    follow = hessian[own][:, ~own] @ np.linalg.pinv(hessian[~own][:, ~own], 1e-10)
    reduced, twin = hessian[own][:, own] - follow @ hessian[~own][:, own], start.copy()
    coordinates.sweep(reduced, gradient[own] - follow @ gradient[~own], twin, 3, 1)

    transposed, chosen = Transposed(layout(X), X.mean(0), 1), np.divmod(np.arange(15), 5)
    quadratic = ColumnQuadratic(transposed, *chosen, (errors, p.copy(), p), intercept=True)
    quadratic._sweep(start, Penalty(3.0, 1.0), np.arange(15))
    assert 0 < np.count_nonzero(twin) < 15
    assert_allclose(start, twin, atol=1e-6 if dtype == "f4" else 1e-11)


@layouts
@dtypes
@pytest.mark.parametrize("power", [1.0, 1.5, 2.0, 3.0])
@pytest.mark.parametrize("shape", [(1, 1), (67, 19), (60_001, 37)])
def test_deviance(layout, dtype, power, shape):
    X, rng = rows(*shape, dtype), np.random.default_rng(1)
    y, (theta, step) = rng.gamma(2, size=len(X)), rng.normal(size=(2, shape[1] + 1)) / 20
    centre, out = X.mean(0, float) * (layout is np.asarray), RowDerivatives(*np.empty((2, len(X))))

    def at(theta):
        return deviance(layout(X), y, None, Family(power, True), theta, centre, out, None)

    gradient = derivatives(X, y, power, theta)[0]
    assert_allclose(at(theta)[1], gradient, 1e-9)
    assert_allclose(
        (at(theta + step / 1e3)[0] - at(theta - step / 1e3)[0]) * 500, gradient @ step, 1e-5
    )
