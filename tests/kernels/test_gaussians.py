import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import logsumexp, softmax

from fastml.kernels.summaries.counts import class_sums
from fastml.kernels.unsupervised.gaussians import (
    affinity_product,
    gaussians,
    log_kernel_density,
    score_rows,
)
from fastml.reference.summaries import counts
from fastml.reference.unsupervised import gaussians as twin

TOLERANCES = {"f4": 2e-5, "f8": 1e-12}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch, eager_threads):
    monkeypatch.setattr("fastml.runtime.cost.PIECE", 1e-9)


@pytest.mark.parametrize("shape", [(1, 1, 1), (67, 13, 3), (200, 37, 11), (70, 301, 2)])
@pytest.mark.parametrize("form", ["diagonal", "triangular", "square", "shared"])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_scores_agree_with_their_twin(isa, shape, form, dtype):
    (rows, columns, count), rng = shape, np.random.default_rng(0)
    X = rng.normal(1000, size=(rows, columns)).astype(dtype)
    means, offsets = rng.normal(1000, size=(count, columns)), rng.normal(size=count)
    square = rng.normal(size=(count, columns, columns)) / columns
    factors = {
        "diagonal": square[:, 0],
        "triangular": np.triu(square),
        "square": square,
        "shared": square[:1],
    }[form]
    expected = twin.scores(X, means, np.broadcast_to(factors, (count, *factors.shape[1:])), offsets)
    model, close = gaussians(means, factors, offsets, X.dtype), {"atol": TOLERANCES[dtype]}
    table, totals, winners = score_rows(X, model, "scores", 1)
    np.testing.assert_allclose(table, expected, **close)
    np.testing.assert_allclose(totals, logsumexp(expected, 0), **close)
    assert np.array_equal(winners, table.argmax(0))
    np.testing.assert_allclose(score_rows(X, model, "shares").table, softmax(expected, 0), **close)
    assert np.array_equal(table, score_rows(X, model, "scores", 3).table)
    assert score_rows(X[-1:], model).totals == totals[-1]


@pytest.mark.parametrize("offsets", [[0, np.nan], [np.nan, 0], [-np.inf, -np.inf]])
def test_a_score_that_is_no_number_is_reported(isa, offsets):
    X = np.zeros((3, 2))
    with pytest.raises(FloatingPointError, match="row 0"):
        score_rows(X, gaussians(X[:2], X[:2] + 1, np.array(offsets), X.dtype))


@pytest.mark.parametrize("shape", [(1, 1, 1), (65, 3, 200), (700, 33, 7)])
@pytest.mark.parametrize("common", [True, False])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_kernel_density_agrees_with_its_twin(isa, shape, common, dtype):
    (rows, columns, count), rng = shape, np.random.default_rng(0)
    points, queries = (rng.normal(1000, size=(n, columns)).astype(dtype) for n in (rows, count))
    queries[-1] += 50  # where the density underflows
    bandwidths = np.full(columns, 0.4) if common else rng.uniform(0.2, 2, columns)
    weights = None if common else rng.uniform(-1, 2, rows).clip(0) + (np.arange(rows) == 0)
    expected = twin.log_kernel_density(points.astype("f8"), weights, bandwidths, queries)
    found = log_kernel_density(points, weights, bandwidths, queries, 1)
    np.testing.assert_allclose(found, expected, rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])
    assert np.array_equal(found, log_kernel_density(points, weights, bandwidths, queries, 3))


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_class_sums_agree_with_their_twin(monkeypatch, layout):
    monkeypatch.setattr("fastml.kernels.summaries.counts.VALUES_PER_PIECE", 100)
    rng, rows = np.random.default_rng(0), slice(7, 400)
    X, codes = layout(rng.poisson(0.5, (500, 19)) * 1.0), rng.integers(3, size=393)
    for weights in (None, rng.random(393)):
        found = class_sums(X, rows, weights, codes, 4, 1)
        np.testing.assert_allclose(found, counts.class_sums(X[rows], weights, codes, 4))
        assert np.array_equal(found, class_sums(X, rows, weights, codes, 4, 3))


@pytest.mark.parametrize("shape", [(1, 1, 1), (67, 3, 2), (384, 200, 9), (901, 13, 35)])
@pytest.mark.parametrize("gamma", [0.1, 1e4])
def test_affinities_agree_with_their_twin(isa, shape, gamma):
    (rows, columns, count), rng = shape, np.random.default_rng(0)
    X, values = rng.normal(size=(rows, columns)), rng.random((rows, count))
    squares, ones = (X**2).sum(1), np.ones(rows)
    left, right = np.c_[X, squares, ones], gamma * np.c_[2 * X, -ones, -squares]
    found = affinity_product(left, right, 1)(values)
    np.testing.assert_allclose(found, twin.affinity_product(left, right, values), 1e-9, 1e-300)
    assert np.array_equal(found, affinity_product(left, right, 3)(values))
