import time
import tracemalloc
from math import comb

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import PolynomialFeatures
from fastml.features import _expansion
from fastml.reference.features.polynomial import expand


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch, eager_threads):
    monkeypatch.setattr(_expansion, "VALUES_PER_PIECE", 700)


def table(rows, columns):
    rng = np.random.default_rng(rows)
    return rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.6)


@parametrize_with_checks([PolynomialFeatures()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@settings(max_examples=120)
@given(*[st.integers(*ends) for ends in [(1, 70), (1, 7), (0, 4), (1, 5)]], *[st.booleans()] * 2)
def test_every_layout_matches_twin(dtype, rows, columns, one, other, distinct, bias):
    X, (lowest, highest) = table(rows, columns).astype(dtype), sorted([one, other])
    expected = expand(X, highest, max(lowest, 1), distinct)
    expected = np.hstack([np.ones((rows, int(bias)), dtype), expected])
    model = PolynomialFeatures((lowest, highest), interaction_only=distinct, include_bias=bias)
    for order, n_jobs in [("C", 1), ("C", 3), ("F", 3)]:
        found = model.set_params(order=order, n_jobs=n_jobs).fit_transform(X)
        assert_array_equal(found, expected, strict=True)
        assert found.flags[order]
    for layout in (sp.csr_matrix, sp.csc_matrix):
        found = model.transform(layout(X))
        assert type(found) is layout
        assert found.has_canonical_format
        assert_allclose(found.toarray(), expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize("degree", [0, 1, 3, (2, 4), (3, 3)])
@pytest.mark.parametrize("distinct", [False, True])
def test_matches_scikit_learn(degree, distinct):
    frame = pd.DataFrame(table(9, 4), columns=list("abcd"))
    ours, theirs = (
        kind(degree, interaction_only=distinct).set_output(transform="pandas").fit(frame)
        for kind in (PolynomialFeatures, preprocessing.PolynomialFeatures)
    )
    pd.testing.assert_frame_equal(ours.transform(frame[list("dcba")]), theirs.transform(frame))
    assert_array_equal(ours.powers_, theirs.powers_)


@given(st.integers(1, 9), st.integers(0, 6))
def test_count(columns, degree):
    found = PolynomialFeatures(degree).fit_transform(np.ones((1, columns)))
    assert found.shape == (1, comb(degree + columns, columns))


def test_lower_degrees_are_not_built_in_full():
    model = PolynomialFeatures((60, 60), interaction_only=True, include_bias=False)
    assert model.fit_transform(np.full((1, 60), 2.0)).tolist() == [[2.0**60]]


def test_wide_sparse_rows_with_repeated_entries():
    X = sp.csr_array(([1.0, 2, 2], [99_999, 0, 99_999], [0, 3]), shape=(1, 100_000))
    found = PolynomialFeatures().fit_transform(X)
    assert found.data.tolist() == [1, 2, 3, 4, 6, 9]
    assert found.indices.tolist() == [0, 1, 100_000, 100_001, 200_000, comb(100_002, 2) - 1]


@pytest.mark.parametrize(
    ("layout", "degree", "size"),
    [
        (np.asarray, 5, r"100 rows of 2,515,874,132,157 columns would take 2,012,699.3 GB"),
        (sp.csr_array, 5, "251,587,413,215,700 entries"),
        (np.asarray, 50, r"\d\.\d\de\+\d\d features"),
    ],
)
def test_too_large_is_refused_with_its_size(layout, degree, size):
    with pytest.raises(ValueError, match=size):
        PolynomialFeatures(degree).fit_transform(layout(np.ones((100, 784))))


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_overflow_is_refused(layout):
    X = layout(np.float32([[1e20, 2]]))
    assert PolynomialFeatures(interaction_only=True).fit_transform(X).max() == np.float32(2e20)
    with pytest.raises(ValueError, match="overflow float32"):
        PolynomialFeatures().fit_transform(X)


@pytest.mark.parametrize("degree", [(3, 2), (-1, 2), (1, 2, 3), (1.5, 2), 0])
def test_bad_degree(degree):
    with pytest.raises(ValueError, match="degree"):
        PolynomialFeatures(degree, include_bias=False).fit([[1.0]])


@pytest.mark.parametrize("distinct", [False, True])
@pytest.mark.parametrize("degree", [0, 1, 2, 4, (3, 4)])
def test_fewer_entries_than_columns(degree, distinct):
    X = np.zeros((3, 14))
    X[0, [0, 3, 4, 12, 13]], X[2, [5, 13]] = [2, 3, 5, 7, 11], [13, 17]
    ours, theirs = (
        kind(degree, interaction_only=distinct)
        for kind in (PolynomialFeatures, preprocessing.PolynomialFeatures)
    )
    assert_array_equal(ours.fit_transform(sp.csr_array(X)).toarray(), theirs.fit_transform(X))
    assert ours.transform(sp.csr_array(X.shape)).nnz == 3


@pytest.mark.parametrize(("columns", "degree"), [(2**24, 2), (2**31 + 5, 2), (3_500_000, 3)])
def test_sparse_memory_follows_the_entries(columns, degree):
    X = sp.csr_array(([3.0], [columns - 1], [0, 1]), shape=(1, columns))
    model = PolynomialFeatures(degree).fit(X)
    model.transform(X)  # compiles
    tracemalloc.start()
    found = model.transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6
    assert found.data.tolist() == [3**k for k in range(degree + 1)]
    assert found.indices.tolist() == [comb(columns + k, k) - 1 for k in range(degree + 1)]


@pytest.mark.parametrize(
    ("columns", "options"),
    [(columns, {"degree": d}) for columns in (1, 2, 60, 2**24) for d in (10**9, (10**9, 10**9))]
    + [(2**24, {"degree": d, "interaction_only": True}) for d in (10**9, (2**23, 2**23))],
)
def test_an_absurd_degree_is_refused_at_once(columns, options):
    start = time.process_time()
    with pytest.raises(ValueError, match="Lower the degree"):
        PolynomialFeatures(**options).fit(sp.eye_array(1, columns, format="csr"))
    assert time.process_time() - start < 1


def test_names_and_powers_cost_no_more_than_their_size():
    start = time.process_time()
    wide = PolynomialFeatures().fit(sp.eye_array(1, 2**24, format="csr"))
    for ask in (wide.get_feature_names_out, lambda: wide.powers_):
        with pytest.raises(ValueError, match="too large"):
            ask()
    high = PolynomialFeatures(30_000).fit([[1.0]])
    assert high.get_feature_names_out()[-1] == "x0^30000"
    assert_array_equal(high.powers_[:, 0], np.arange(30_001))
    assert time.process_time() - start < 2


def test_interactions_stop_at_the_number_of_columns():
    model = PolynomialFeatures(10**9, interaction_only=True)
    assert model.fit_transform([[2, 3]]).tolist() == [[1, 2, 3, 6]]
