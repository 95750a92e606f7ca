import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn import decomposition
from sklearn.utils.estimator_checks import check_estimator

import fastml
from fastml import PCA
from fastml.reference.unsupervised import pca as reference
from fastml.unsupervised import _axes, pca

FITTED = [
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "mean_",
    "noise_variance_",
    "n_components_",
    "n_samples_",
]


@pytest.fixture(params=["svd", "products", "lanczos"])
def route(request, monkeypatch):
    """Sends small tables the ways that large ones go."""
    if request.param != "svd":
        monkeypatch.setattr(pca, "_SMALL", 0)
        monkeypatch.setattr(_axes, "_COLUMNS_PER_PIECE", 32)
    if request.param == "lanczos":
        monkeypatch.setattr(_axes, "_LANCZOS", [(0, _axes._FEW)])
        monkeypatch.setattr(_axes, "_ENTRIES_PER_PIECE", 1000)


def table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(columns, columns)) * 0.9 ** np.arange(columns)[:, None]
    return rng.normal(size=(rows, columns)) @ mixing + rng.normal(size=columns)


def assert_same_fit(ours, theirs):
    for name in FITTED:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8, err_msg=name)


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    check_estimator(PCA())


@pytest.mark.parametrize("shape", [(500, 41), (45, 70)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("count", "whiten"), [(4, False), (4, True), (0.9, False)])
def test_matches_scikit_learn(route, shape, form, count, whiten):
    X = table(*shape)
    ours = PCA(count, whiten=whiten).fit(form(X))
    theirs = decomposition.PCA(count, whiten=whiten, svd_solver="full").fit(X)
    assert_same_fit(ours, theirs)
    scores = theirs.transform(X)
    assert_allclose(ours.transform(form(X)), scores, atol=1e-8)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-8)
    theirs.set_params(whiten=False)  # with it, scikit-learn's model has the variances squared
    assert_allclose(ours.score_samples(form(X)), theirs.score_samples(X))
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-6)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-8)
    assert_allclose(ours.components_, reference.fit(X, ours.n_components_)[1], atol=1e-8)


@pytest.mark.parametrize("count", [0, 3, 6])
def test_scores_are_gaussian_densities(count):
    X = table(80, 6)
    model = PCA(count).fit(X)
    density = multivariate_normal(model.mean_, model.get_covariance())
    assert_allclose(model.score_samples(X), density.logpdf(X))


@given(st.integers(0, 99), st.integers(1, 9), st.floats(0.1, 3))
def test_mle_chooses_as_scikit_learn_does(seed, rank, noise):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, rank)) @ rng.normal(size=(rank, 12)) + rng.normal(0, noise, (60, 12))
    assert PCA("mle").fit(X).n_components_ == decomposition.PCA("mle").fit(X).n_components_


@pytest.mark.parametrize("columns", [8, 25, 90])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@given(cuts=st.sets(st.integers(1, 59), max_size=5))
def test_any_split_gives_the_batch_answer(columns, form, cuts):
    X, model = table(60, columns) + 1e4, PCA(5)
    for part in np.split(X, sorted(cuts)):
        model.partial_fit(form(part))
    assert_same_fit(model, PCA(5).fit(X))


def test_partial_fit_after_fit():
    X = table(100, 20)
    assert_same_fit(PCA(3).fit(X[:50]).partial_fit(X[50:]), PCA(3).fit(X))
    with pytest.raises(ValueError, match="no summary of wide"):
        PCA(3).fit(X[:10]).partial_fit(X[10:])


@pytest.mark.parametrize("shape", [(3000, 40), (40, 60)])
@pytest.mark.parametrize(("shift", "scale"), [(2.0**17, 1), (0, 2.0**-80)])
def test_float32_is_indifferent_to_place_and_size(route, shape, shift, scale):
    X = (np.round(table(*shape) * 64) / 64).astype(np.float32)
    expected = PCA(4).fit_transform(X.astype(np.float64))
    assert_allclose(PCA(4).fit_transform(X * scale + shift) / scale, expected, atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 40), (200, 40), (40, 70)])
@pytest.mark.parametrize("distinct", [1, 3])
@pytest.mark.parametrize("count", [None, 5])
def test_constant_columns_and_duplicate_rows(route, shape, distinct, count):
    X = np.resize(table(distinct, shape[1]), shape)
    X[:, 2] = 0.1
    model = PCA(count and min(count, len(X)), whiten=True).fit(X)
    assert all(np.isfinite(getattr(model, name)).all() for name in FITTED)
    assert_allclose(model.components_ @ model.components_.T, np.eye(model.n_components_), atol=1e-9)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-9)
    assert np.abs(model.transform(X)).max() < 10


def test_equal_variances(route):
    X = np.tile(np.eye(64), (3, 1))
    assert_allclose(PCA(6).fit(X).explained_variance_, 3 / 191)


def test_the_svd_resolves_tiny_variances():
    rotation = np.linalg.qr(table(4, 4))[0]
    scores = PCA(whiten=True).fit_transform(table(200, 4)) * [1, 1e-3, 1e-6, 1e-9]
    model = PCA(svd_solver="full").fit(scores @ rotation)
    assert_allclose(model.explained_variance_, [1, 1e-6, 1e-12, 1e-18], rtol=1e-5)


@pytest.mark.parametrize("shape", [(6000, 40), (40, 200)])
def test_threads_do_not_change_the_bits(route, eager_threads, shape):
    X = table(*shape).astype(np.float32)
    assert_array_equal(PCA(4, n_jobs=1).fit_transform(X), PCA(4, n_jobs=3).fit_transform(X))


@pytest.mark.parametrize("shape", [(500, 40), (40, 60)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN at row 7"), (1e200, "too large")])
def test_bad_values_are_named(route, shape, form, value, cause):
    X = table(*shape)
    X[7, 3] = value
    with pytest.raises(ValueError, match=cause):
        PCA(2).fit(form(X))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_squares_that_underflow_do_not_pass_for_constant_data(route, form, method):
    X = table(500, 40)
    with pytest.raises(ValueError, match="too small for float64"):
        getattr(PCA(2), method)(form(X * 1e-170))
    small = getattr(PCA(2), method)(form(X * 1e-145))
    assert_allclose(small.components_, PCA(2).fit(X).components_, atol=1e-8)


@pytest.mark.parametrize("name", ["components_", "mean_", "explained_variance_"])
def test_assigned_attributes_are_checked(name):
    X = table(50, 6)
    model = PCA(3, whiten=True).fit(X)
    setattr(model, name, getattr(model, name)[..., :2])
    for method in (model.transform, model.inverse_transform, model.score):
        with pytest.raises(ValueError, match=f"{name} of PCA must have the shape"):
            method(X[:, :3] if method == model.inverse_transform else X)


def test_codes_in_a_frame_are_matched_by_name():
    X = np.random.default_rng(0).normal(size=(40, 5))
    model = PCA(3).set_output(transform="pandas").fit(X)
    codes = model.transform(X)
    expected = model.inverse_transform(codes.to_numpy())
    np.testing.assert_array_equal(model.inverse_transform(codes.iloc[:, ::-1]), expected)


def test_a_stream_solves_once_and_as_it_was_asked(monkeypatch, tmp_path):
    monkeypatch.setattr(pca, "_SMALL", 0)
    X, solves, solve = table(300, 6), [], _axes.from_scatter
    whole = PCA(3).fit(X)
    monkeypatch.setattr(_axes, "from_scatter", lambda *given: solves.append(1) or solve(*given))
    stream = PCA(3)
    for batch in np.array_split(X, 5):
        stream.partial_fit(batch)
    with pytest.raises(ValueError, match="NaN"):
        stream.partial_fit(X * np.nan)
    fastml.save(stream, tmp_path / "stream.fastml")
    assert_same_fit(stream.set_params(n_components=1), whole)
    assert len(solves) == 1
    assert_same_fit(fastml.load(tmp_path / "stream.fastml"), whole)
    stream.partial_fit(X).noise_variance_ = 7.0
    assert (len(stream.components_), stream.noise_variance_) == (1, 7.0)


@pytest.mark.parametrize("shape", [(1300, 1250), (1250, 1400)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_few_axes_of_a_large_table_need_no_square_matrix(shape, dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) + np.outer(rng.normal(size=shape[0]), rng.normal(size=shape[1]))
    X = (X + 1e4).astype(dtype)
    model, direct = PCA(1).fit(X), PCA(1).partial_fit(X.astype(float))
    tolerance = max(20 * np.finfo(dtype).eps, 1e-11)
    np.testing.assert_allclose(model.components_, direct.components_, atol=tolerance)
    np.testing.assert_allclose(model.explained_variance_, direct.explained_variance_, tolerance)
    assert np.array_equal(model.components_, PCA(1, n_jobs=1).fit(X).components_)
    with pytest.raises(ValueError, match="keeps no summary"):
        model.partial_fit(X)
    X[5, 7] = np.nan
    with pytest.raises(ValueError, match="NaN at row 5, column 7"):
        model.fit(X)


@pytest.mark.parametrize("rows", [2_000, 100_000])
def test_rounding_of_one_hot_float32_columns_does_not_grow_with_the_rows(isa, rows):
    codes = np.sort(np.random.default_rng(0).integers(0, 100, rows))
    shares = np.bincount(codes) / rows
    covariance = (np.diag(shares) - np.outer(shares, shares)) * rows / (rows - 1)
    expected = np.linalg.eigvalsh(covariance)[::-1]
    model = PCA().fit(np.eye(100, dtype=np.float32)[codes])
    assert_allclose(model.explained_variance_, expected, atol=2e-5 * expected[0], rtol=0)


@pytest.mark.parametrize("rows", [200, 50_000])
@pytest.mark.parametrize("how", ["fit", "partial_fit", "fit in float64", "whiten later"])
def test_whitening_leaves_axes_without_variance_near_0(rows, how):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, rows))
    X = np.c_[np.eye(4)[rng.integers(4, size=rows)], a, b, a + b]
    model = PCA(whiten=how != "whiten later")
    fit = model.partial_fit if how == "partial_fit" else model.fit
    fit(X if how == "fit in float64" else X.astype(np.float32)).set_params(whiten=True)
    codes = model.transform(X.astype(np.float32))
    np.testing.assert_allclose(codes.std(0, ddof=1), [1] * 5 + [0] * 2, atol=1e-3)
    np.testing.assert_allclose(model.inverse_transform(codes), X, atol=1e-4)


def test_whitening_keeps_a_column_in_far_smaller_units():
    X = (np.random.default_rng(0).normal(size=(999, 3)) * [1e4, 1, 1e-4]).astype(np.float32)
    np.testing.assert_allclose(PCA(whiten=True).fit_transform(X).std(0, ddof=1), 1, rtol=1e-3)


def test_whitening_does_not_change_the_gaussian_model():
    X = np.random.default_rng(0).normal(size=(500, 3)) * [10, 2, 0.5]
    model = PCA(whiten=True).fit(X)
    np.testing.assert_allclose(model.get_covariance(), np.cov(X.T))
    np.testing.assert_allclose(model.get_precision(), np.linalg.inv(np.cov(X.T)))
    expected = multivariate_normal(X.mean(0), np.cov(X.T)).logpdf(X)
    np.testing.assert_allclose(model.score_samples(X), expected)
