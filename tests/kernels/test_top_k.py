import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastml.kernels.recommend.top_k import Excluded, top_k
from fastml.reference.recommend import top_k as twin

# rows, columns, depth, k
SHAPES = [(1, 1, 1, 3), (2, 700, 7, 10), (25, 257, 33, 300), (620, 513, 32, 10), (49, 65, 301, 1)]


def exclusions(rng, rows, columns):
    lists = [np.sort(rng.integers(columns, size=rng.integers(3 * columns))) for _ in range(rows)]
    ends = np.cumsum([0, *map(len, lists)])
    return Excluded(np.concatenate(lists).astype(np.int32), np.column_stack([ends[:-1], ends[1:]]))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_agrees_with_its_twin(isa, eager_threads, shape, dtype):
    rows, columns, depth, k = shape
    rng = np.random.default_rng(rows)
    A, B = (rng.normal(size=(n, depth)).astype(dtype) for n in (rows, columns))
    for options in ((), (rng.normal(size=columns).astype(dtype), exclusions(rng, rows, columns))):
        found, expected = top_k(A, B, k, *options), twin.top_k(A, B, k, *options)
        np.testing.assert_allclose(found[1], expected[1], atol=1e-4 if dtype == "f4" else 1e-12)
        assert np.mean(found[0] == expected[0]) >= (0.999 if dtype == "f4" else 1)
        np.testing.assert_equal(top_k(A, B, k, *options, n_jobs=3), found)


@given(st.integers(1, 60), st.integers(1, 600), st.integers(1, 40), st.integers(1, 3))
def test_ties_go_to_the_first_column(eager_threads, rows, columns, k, n_jobs):
    rng = np.random.default_rng(columns)
    A, B = (rng.integers(-2, 3, (n, 3)) * 1.0 for n in (rows, columns))
    bias, excluded = rng.choice([0, 1, -np.inf], columns), exclusions(rng, rows, columns)
    scores = np.hstack([A @ B.T + bias, np.full((rows, k), -np.inf)])
    for row, (start, stop) in zip(scores, excluded.spans, strict=True):
        row[excluded.columns[start:stop]] = -np.inf
    order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    best = np.take_along_axis(scores, order, 1)
    expected = np.where(best > -np.inf, order, -1), best
    np.testing.assert_equal(top_k(A, B, k, bias, excluded, n_jobs), expected)


def test_nearest_neighbours():
    X, own = np.random.default_rng(0).normal(size=(300, 5)), np.arange(300, dtype=np.int32)
    distances = ((X[:, None] - X) ** 2).sum(axis=2)
    found, _ = top_k(X, X, 4, -(X**2).sum(axis=1) / 2, Excluded(own, np.c_[own, own + 1]))
    assert np.array_equal(found, distances.argsort(axis=1)[:, 1:5])


@pytest.mark.parametrize("row", [[1e30, 1e30], [np.nan, 1]])
def test_overflow_is_an_error(row):
    with pytest.raises(FloatingPointError, match="overflows float32"):
        top_k(np.float32([row]), np.full((3, 2), 1e30, np.float32), 2)
