import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import StandardScaler
from fastml.features import scaler
from fastml.reference.features.scaling import standardize


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch, eager_threads):
    monkeypatch.setattr(scaler, "VALUES_PER_PIECE", 1500)


def table(rows=200, columns=7, gaps=0.0):
    rng = np.random.default_rng(rows)
    X = rng.normal(3, 2, (rows, columns)) * (rng.random((rows, columns)) < 0.7)
    X[1:][rng.random(X[1:].shape) < gaps] = np.nan
    return X


def dense(X):
    return X.toarray() if sp.issparse(X) else X


@parametrize_with_checks([StandardScaler(), StandardScaler(with_mean=False)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-4), (np.float64, 1e-12)])
@given(st.integers(9, 400), st.integers(1, 40))
def test_matches_twin_at_any_thread_count(layout, dtype, atol, rows, columns):
    X = layout(table(rows, columns).astype(dtype))
    one, many = (StandardScaler(with_mean=not sp.issparse(X), n_jobs=n) for n in (1, 3))
    scaled = one.fit_transform(X)
    assert scaled.dtype == dtype
    assert_allclose(dense(scaled), dense(standardize(X)), atol=atol)
    assert_array_equal(dense(scaled), dense(many.fit_transform(X)))
    assert_allclose(dense(one.inverse_transform(scaled)), dense(X), atol=atol)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize(
    ("layout", "with_mean", "with_std"),
    [
        *((np.asfortranarray, mean, std) for mean, std in [(1, 1), (1, 0), (0, 1)]),
        (sp.csr_matrix, 0, 1),
        (sp.csc_array, 0, 1),
    ],
)
def test_partial_fits_match_scikit_learns_fit(layout, with_mean, with_std, gaps, weighted):
    X, weights = table(gaps=gaps), np.linspace(0.1, 2, 200)
    options = {"with_mean": bool(with_mean), "with_std": bool(with_std)}
    theirs = preprocessing.StandardScaler(**options)
    theirs.fit(layout(X), sample_weight=weights if weighted else None)
    ours = StandardScaler(**options)
    for part in np.split(np.arange(200), [1, 3, 90]):
        ours.partial_fit(layout(X[part]), sample_weight=weights[part] if weighted else None)
    for name in ("mean_", "var_", "scale_", "n_samples_seen_"):
        if getattr(theirs, name) is None:
            assert getattr(ours, name) is None
        else:
            assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert np.ndim(ours.n_samples_seen_) == (gaps > 0)
    found, expected = ours.transform(layout(X)), theirs.transform(layout(X))
    assert type(found) is type(expected)
    assert_allclose(dense(found), dense(expected))


def test_constant_empty_and_distant_columns():
    steps = np.arange(1000) % 2
    X = np.column_stack([np.full(1000, 0.1), np.full(1000, np.nan), 2**23 + steps])
    expected = np.column_stack([np.zeros(1000), X[:, 1], 2 * steps - 1])
    assert_allclose(StandardScaler().fit_transform(X.astype(np.float32)), expected)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_a_faint_column_is_not_taken_for_a_constant_one(layout):
    model = StandardScaler(with_mean=False)
    with pytest.raises(ValueError, match="variance of column 1"):
        model.fit(layout(np.array([[1, 0], [2, 1e-170], [3, -1e-170]])))
    assert model.fit(layout(np.array([[1, 1e-170], [2, 1e-170]]))).scale_[1] == 1
    with pytest.raises(ValueError, match="variance of column 1"):
        model.partial_fit(layout(np.array([[1, 2e-170]])))


def test_only_copy_false_writes_to_the_input():
    X = table()
    scaled = StandardScaler().fit_transform(X)
    assert_array_equal(X, table())
    assert StandardScaler(copy=False).fit_transform(X) is X
    assert_array_equal(X, scaled)


def test_frames_in_and_out():
    frame = pd.DataFrame(table(columns=2), columns=["a", "b"], index=np.arange(200) + 5)
    model = StandardScaler().set_output(transform="pandas").fit(frame)
    scaled = model.transform(frame[["b", "a"]])
    pd.testing.assert_frame_equal(scaled, (frame - frame.mean()) / frame.std(ddof=0))
    assert_allclose(model.inverse_transform(scaled[["b", "a"]]), frame, atol=1e-12)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("method", ["partial_fit", "transform", "inverse_transform"])
def test_infinity_is_refused(layout, method):
    X = table()
    model = StandardScaler(with_mean=False).fit(X)
    X[150, 4] = np.inf
    with pytest.raises(ValueError, match="Column 4 of X contains infinity"):
        getattr(model, method)(layout(X))
    assert model.n_samples_seen_ == 200


def test_sparse_input_is_not_centred():
    with pytest.raises(ValueError, match="with_mean=False"):
        StandardScaler().fit(sp.csr_array(table()))


def test_a_stream_goes_on_after_a_chunk_without_weight():
    X = table()
    scaler = StandardScaler().partial_fit(X[:100])
    with pytest.raises(ValueError, match="at least one non-zero"):
        scaler.partial_fit(X, sample_weight=np.zeros(len(X)))
    np.testing.assert_allclose(scaler.partial_fit(X[100:]).var_, X.var(0))
