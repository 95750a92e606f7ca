import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastml.kernels import grouping
from fastml.kernels.recommend import factors
from fastml.kernels.recommend.conjugate import ConjugateSolver
from fastml.kernels.recommend.factor_sgd import Side, descend
from fastml.kernels.recommend.ridges import RidgeSolver
from fastml.reference.recommend import factorization, ridges
from fastml.runtime import blas


def solve_ridges(matrix, features, *options, n_jobs=1):
    """The second call of a solver, whose memory the first has used."""
    solver = RidgeSolver(matrix, features.shape[1], len(options) > 1, n_jobs)
    solver.solve(features[::-1].copy(), *options)
    return solver.solve(features, *options)


@pytest.mark.parametrize("width", [1, 3, 15, 16, 32, 37, 270])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_ridges_agree_with_their_twin(isa, eager_threads, width, dtype):
    rng = np.random.default_rng(width)
    lengths = np.r_[0, 1, 2, 9000, 256, 257, width + np.arange(-1, 3), rng.integers(70, size=41)]
    count, features = lengths.sum(), rng.normal(size=(500, width)).astype(dtype)
    columns, offsets = rng.integers(500, size=count, dtype="i4"), rng.random(500).astype(dtype)
    values, weights = rng.normal(0.3, size=(2, count)).astype(dtype)
    for w, options in ((None, ()), (weights.clip(0), (offsets, 0.5))):
        matrix = grouping.Entries(grouping.starts_of(lengths), columns, values, w)
        found = solve_ridges(matrix, features, 2, *options)
        with blas.single_threaded():
            expected = ridges.solve_ridges(matrix, features.astype(float), 2, *options)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-4 if dtype == "f4" else 1e-11)
        np.testing.assert_equal(solve_ridges(matrix, features, 2, *options, n_jobs=3), found)
        alone = solve_ridges(matrix.take(np.array([12])), features, 2, *options)
        assert np.array_equal(alone[0][0], found[0][12])


@pytest.mark.parametrize(("width", "steps"), [(1, 1), (15, 2), (32, 3), (37, 4), (270, 3)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_conjugate_gradients_agree_with_their_twin(isa, eager_threads, width, steps, dtype):
    rng = np.random.default_rng(width)
    lengths = np.r_[np.arange(1, 10), 3000, rng.integers(1, 70, size=41)]
    count, features = lengths.sum(), (rng.normal(size=(500, width)) / width**0.5).astype(dtype)
    columns, offsets = rng.integers(500, size=count, dtype="i4"), rng.random(500).astype(dtype)
    values, weights = rng.normal(0.3, size=(2, count)).astype(dtype)
    first = rng.normal(size=(len(lengths), width + 1)).astype(dtype)
    for w, options in ((None, ()), (weights.clip(0), (offsets, width))):
        matrix = grouping.Entries(grouping.starts_of(lengths), columns, values, w)
        start = first[:, :-1], first[:, -1] * bool(options)
        one, three = (
            ConjugateSolver(matrix, width, bool(options), steps, n_jobs).solve(
                (start[0].copy(), start[1]), features, 2, *options
            )
            for n_jobs in (1, 3)
        )
        expected = ridges.improve_ridges(matrix, start, steps, features.astype(float), 2, *options)
        for ours, theirs in zip(one, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-4 if dtype == "f4" else 1e-11)
        np.testing.assert_equal(one, three)


@pytest.mark.parametrize("unit", [1e-25, 1, 1e25])
def test_conjugate_gradients_end_at_the_solution(isa, unit):
    rng = np.random.default_rng(0)
    starts, features = grouping.starts_of([0, 1, 9, 0, 40]), rng.normal(size=(50, 5)).astype("f4")
    values = (unit * rng.normal(size=50)).astype("f4")
    matrix = grouping.Entries(starts, np.arange(50, dtype="i4"), values, None)
    start = np.full((5, 5), unit, "f4"), np.zeros(5, "f4")
    found = ConjugateSolver(matrix, 5, False, 20, 1).solve(start, features, 2)[0]
    np.testing.assert_allclose(found, ridges.solve_ridges(matrix, features, 2)[0], atol=1e-5 * unit)


@pytest.mark.parametrize("width", [1, 16, 37])
def test_predictions_agree_with_their_twin(isa, eager_threads, width):
    rng = np.random.default_rng(0)
    shapes = 50, 70, (50, width), (70, width), width
    model = factors.Factors(3.0, *(rng.normal(size=shape) for shape in shapes))
    users, items = (rng.integers(n, size=70_000, dtype="i4") for n in (50, 70))
    expected, weights = factorization.predict(model, users, items), rng.random(70_000)
    np.testing.assert_allclose(factors.predict(model, users, items, 3), expected, atol=1e-12)
    error = factors.squared_error(model, users, items, expected + 2, weights, 3)
    assert error == pytest.approx(4 * weights.sum())
    assert factors.sum_of_squares(expected, 3) == pytest.approx(expected @ expected, rel=1e-12)


@pytest.mark.parametrize("width", [1, 37])
def test_descent_agrees_with_its_twin(width):
    rng = np.random.default_rng(0)
    ours = [Side(rng.normal(size=(n, width)), rng.uniform(0.8, 1, (n, 4))) for n in (20, 30)]
    twins = [Side(*map(np.copy, side)) for side in ours]
    rows = *rng.integers(20, size=(2, 200), dtype="u4"), *rng.random((2, 200))
    descend(*ours, *rows)
    factorization.descend(*twins, *rows)
    for side, twin in zip(ours, twins, strict=True):
        np.testing.assert_allclose(np.hstack(side), np.hstack(twin), atol=1e-11)


@given(st.integers(0, 5000), st.sampled_from([1, 300, 2**20]), st.sampled_from([0, 40]))
def test_numbering_and_grouping_agree_with_sorting(eager_threads, count, spread, shift):
    keys = np.random.default_rng(count).integers(-spread, spread, count) << shift
    distinct, places = grouping.number(keys)
    assert np.array_equal(np.sort(distinct), np.unique(keys))
    assert np.array_equal(distinct[places], keys)
    starts, (order, _) = grouping.group(places, len(distinct), [np.arange(count), None], 5)
    assert np.array_equal(order, places.argsort(kind="stable"))
    assert np.array_equal(np.diff(starts), np.bincount(places))
    rows = grouping.Entries(starts, order, order, None).rows(3)
    assert np.array_equal(rows, np.sort(places))


@pytest.mark.parametrize("threads", [1, 3, 17, 64])
def test_keys_are_numbered_by_first_appearance_in_every_stage(eager_threads, threads):
    keys = np.random.default_rng(0).integers(100_000, size=(300_001, 2))[:, 0]
    distinct, places = grouping.number(keys, threads)
    assert np.array_equal(distinct, keys[np.sort(np.unique(keys, return_index=True)[1])])
    assert np.array_equal(distinct[places], keys)


@given(st.integers(1, 200_000), st.sampled_from([1, 300, 2**20]), st.sampled_from([0, -(2**63)]))
def test_close_and_scattered_keys_are_numbered_and_counted(eager_threads, count, spread, least):
    keys = np.random.default_rng(count).integers(spread, size=count) + least
    keys[-1] = 2**63 - 1 if count % 3 == 0 else keys[-1]
    distinct, places = grouping.number_any_order(keys, 3)
    assert np.array_equal(np.sort(distinct), np.unique(keys))
    assert np.array_equal(distinct[places], keys)
    assert np.array_equal(grouping.sizes_of(places, len(distinct), 3), np.bincount(places))
