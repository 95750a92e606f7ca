import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import discriminant_analysis, naive_bayes
from sklearn.base import clone
from sklearn.covariance import OAS
from sklearn.utils.estimator_checks import check_estimator

import fastml
from fastml import GaussianNB, MultinomialNB
from fastml import LinearDiscriminantAnalysis as LDA
from fastml import QuadraticDiscriminantAnalysis as QDA
from tests.checks import silence

MODELS = [GaussianNB(), MultinomialNB(), LDA(), QDA()]
VARIANTS = [
    *MODELS,
    GaussianNB(priors=[0.2, 0.5, 0.3], var_smoothing=0.1),
    MultinomialNB(alpha=np.linspace(0, 2, 5), fit_prior=False),
    MultinomialNB(class_prior=[0.2, 0.5, 0.3]),
    LDA(priors=[0.2, 0.5, 0.3], store_covariance=True, n_components=1),
    *(LDA(solver, amount) for solver in ("lsqr", "eigen") for amount in (None, 0.3, "auto")),
    LDA("eigen", covariance_estimator=OAS(), priors=[0.2, 0.5, 0.3]),
    QDA(reg_param=0.2, store_covariance=True, priors=[0.2, 0.5, 0.3]),
    QDA(solver="eigen", shrinkage="auto", store_covariance=True),
    QDA(solver="eigen", covariance_estimator=OAS()),
]


def table(rows=300, columns=5, classes=3):
    """Positive multiples of 1/16, which float32 holds exactly even far from the origin."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(rows) % (classes + 1) % classes)
    noise = rng.normal(size=(rows, columns)) @ rng.normal(size=(columns, columns))
    return np.round(16 * abs(9 + noise + rng.normal(size=(classes, columns))[y])) / 16, y


def peer(model):
    name, options = type(model).__name__, model.get_params(deep=False)
    del options["n_jobs"]
    return getattr(naive_bayes if "NB" in name else discriminant_analysis, name)(**options)


def assert_same(ours, theirs, X):
    for name, expected in vars(theirs).items():
        if name.endswith("_"):
            sign = np.abs if name in ("scalings_", "rotations_") else np.asarray
            found, expected = sign(getattr(ours, name)), sign(expected)
            if name == "scalings_" and isinstance(ours, LDA):  # further axes are arbitrary
                kept = len(ours.explained_variance_ratio_)
                found, expected = found[:, :kept], expected[:, :kept]
            assert_allclose(found, expected, rtol=1e-7, atol=1e-9, err_msg=name)
    for method in ("predict", "predict_proba", "predict_joint_log_proba", "decision_function"):
        if hasattr(theirs, method):
            assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-7)
    if hasattr(theirs, "scalings_") and isinstance(ours, LDA):
        assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=1e-7)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_check_estimator(model):
    check_estimator(model, on_skip=None)


@pytest.mark.parametrize("model", VARIANTS, ids=repr)
def test_agrees_with_scikit_learn(model):
    X, y = table()
    assert_same(clone(model).fit(X, y), peer(model).fit(X, y), X)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_two_classes_agree_with_scikit_learn(model):
    X, y = table(classes=2)
    assert_same(clone(model).fit(X, y), peer(model).fit(X, y), X)


@pytest.mark.parametrize("model", [LDA(), LDA("lsqr", "auto")], ids=repr)
@pytest.mark.parametrize("rows", [40, 1000])
def test_wide_and_singular_digits_agree_with_scikit_learn(model, rows, digits):
    X, y = digits[0][:rows], digits[2][:rows]
    assert_same(clone(model).fit(X, y), peer(model).fit(X, y), digits[1])


@pytest.mark.parametrize("model", [GaussianNB(var_smoothing=0), MultinomialNB()], ids=repr)
def test_weights_agree_with_scikit_learn(model):
    (X, y), weights = table(), np.linspace(-1, 3, 300).clip(0)
    assert_same(clone(model).fit(X, y, weights), peer(model).fit(X, y, weights), X)


@pytest.mark.parametrize("model", [GaussianNB(var_smoothing=0.01), MultinomialNB()], ids=repr)
@given(cuts=st.sets(st.integers(1, 299), max_size=6))
def test_any_split_gives_the_batch_answer(model, cuts):
    (X, y), parts = table(), clone(model)
    for rows in np.split(np.argsort(y), sorted(cuts)):
        parts.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    assert_allclose(parts.predict_joint_log_proba(X), model.fit(X, y).predict_joint_log_proba(X))


def test_variances_that_underflow_are_not_taken_for_zero():
    X, y = table()
    X[:, 1] *= 1e-170
    with pytest.raises(ValueError, match="variance of column 1"):
        LDA().fit(X, y)
    assert_allclose(LDA("lsqr", 0.1).fit(X, y).coef_[:, 1], 0, atol=1e-12)
    with pytest.raises(ValueError, match="underflows"):
        GaussianNB().fit(np.array([[1], [-1], [9], [-9]]) * 1e-170, [0, 0, 1, 1])


@pytest.mark.parametrize("model", [*MODELS, LDA("lsqr", "auto")], ids=repr)
def test_blocks_threads_and_frames_change_nothing(model, monkeypatch, eager_threads):
    X, y = table(6000)
    expected = clone(model).fit(X, y).predict_proba(X)
    monkeypatch.setattr("fastml.generative._tallies.ROWS_PER_BLOCK", 1700)
    monkeypatch.setattr("fastml.generative._covariance.VALUES_PER_BLOCK", 999)
    monkeypatch.setattr("fastml.kernels.summaries.moments.VALUES_PER_PIECE", 999)
    frame, names = pd.DataFrame(X, columns=list("abcde")), np.array(list("xyz"))[y]
    fits = [clone(model).set_params(n_jobs=n).fit(frame, names) for n in (1, 3)]
    found = [fit.predict_proba(frame[list("edcba")]) for fit in fits]
    assert np.array_equal(*found)
    assert_allclose(found[0], expected, atol=1e-10)


@pytest.mark.parametrize("model", [GaussianNB(), LDA(), LDA("eigen", 0.1), QDA()], ids=repr)
def test_float32_far_from_the_origin(model):
    X, y = table()
    far = (X + 50_000).astype(np.float32)
    expected = clone(model).fit(X, y).predict_proba(X)
    assert_allclose(clone(model).fit(far, y).predict_proba(far), expected, atol=2e-5)


@pytest.mark.parametrize("model", [*MODELS, LDA("lsqr"), LDA("eigen", "auto")], ids=repr)
@pytest.mark.parametrize("flaw", ["constant column", "all alike", "duplicates", "lone row"])
def test_degenerate_tables_give_probabilities_or_a_cure(model, flaw):
    X, y = table()
    X, y = {
        "constant column": (np.c_[X, np.full(300, 0.1)], y),
        "all alike": (np.full_like(X, 0.1), y),
        "duplicates": (X[np.arange(300) % 6], y[np.arange(300) % 6]),
        "lone row": (X, np.r_[7, y[1:]]),
    }[flaw]
    if isinstance(model, QDA) or (
        flaw == "all alike" and getattr(model, "solver", 0) in ("svd", "eigen")
    ):
        with pytest.raises(ValueError, match=r"reg_param|drop the class|shrinkage|add rows"):
            clone(model).fit(X, y)
    else:
        assert_allclose(clone(model).fit(X, y).predict_proba(X).sum(1), 1)


@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN at row 9"), (np.inf, "infinity")])
def test_a_failed_partial_fit_names_the_cause_and_changes_nothing(model, value, cause):
    X, y = table()
    model, bad = clone(model).fit(X, y), X.copy()
    before, bad[9, 2] = model.predict_proba(X), value
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(bad, y)
    assert np.array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("layout", [np.array, sp.csr_array, sp.csc_matrix])
def test_unsmoothed_counts(layout):
    model = MultinomialNB(alpha=0).fit(layout(np.array([[3, 1, 0], [0, 1, 1]])), ["a", "b"])
    found = model.predict_proba(layout(np.array([[1, 0, 0], [0, 1, 0]])))
    assert_allclose(found, [[1, 0], [1 / 3, 2 / 3]])
    with pytest.raises(ValueError, match="impossible in every class"):
        model.predict([[1, 0, 1]])


def test_unsmoothed_prediction_leaves_unsorted_entries_alone():
    model = MultinomialNB(alpha=0).fit([[3, 1, 0], [0, 1, 1]], ["a", "b"])
    rows = sp.csr_array(([1.0, 2.0, 0.5, 0.5], [1, 0, 1, 1], [0, 2, 4]), (2, 3))
    assert_allclose(model.predict_proba(rows), [[1, 0], [1 / 3, 2 / 3]])
    assert (rows.indices.tolist(), rows.data.tolist()) == ([1, 0, 1, 1], [1, 2, 0.5, 0.5])


@pytest.mark.parametrize(
    ("model", "name"),
    [
        *((GaussianNB(), name) for name in ("theta_", "var_", "class_prior_")),
        *((QDA(), name) for name in ("means_", "rotations_", "scalings_", "priors_")),
        (MultinomialNB(), "feature_log_prob_"),
        (LDA(), "coef_"),
    ],
)
def test_assigned_attributes_are_checked(model, name):
    X, y = table()
    expected, fitted = model.fit(X, y).predict_proba(X), np.array(getattr(model, name))
    setattr(model, name, np.asfortranarray(fitted, ">f4"))
    assert_allclose(model.predict_proba(X), expected, atol=1e-4)
    for bad in (fitted[..., 1:], fitted[1:], fitted * np.nan, fitted + 1j, "text"):
        setattr(model, name, bad)
        with pytest.raises(ValueError, match=name):
            model.predict(X)


@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
def test_naive_bayes_needs_little_memory(model):
    X, y = np.ones((9_000_000, 2), np.float32), np.arange(9_000_000) & 3
    clone(model).fit(X[:9], y[:9])
    tracemalloc.start()
    clone(model).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64e6


@pytest.mark.parametrize("solver", ["lsqr", "eigen"])
@pytest.mark.parametrize("classes", [2, 3])
def test_linear_model_of_timestamps(solver, classes):
    X, y = table(classes=classes)
    near, far = (LDA(solver).fit(rows, y).predict_proba(rows) for rows in (X, X + 1.7e9))
    assert_allclose(far, near, atol=1e-4)


def test_least_squares_with_a_repeated_column():
    X, y = table()
    X = np.c_[X, 3 * X[:, 0]]
    model = LDA("lsqr").fit(X, y)
    assert_allclose(model.coef_, model.means_ @ np.linalg.pinv(model.covariance_, 1e-12))
    scaled = X * [1, 1, 1, 1, 1e9, 1]
    found = LDA("lsqr").fit(scaled, y).predict_proba(scaled)
    assert_allclose(found, model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("largest", [1e5, 1e7, 1e10])
def test_quadratic_model_ignores_units(largest):
    X, y = table()
    scaled = X * [1, largest, 1, 1e3, largest]
    found = QDA().fit(scaled, y).predict_proba(scaled)
    assert_allclose(found, QDA().fit(X, y).predict_proba(X), atol=1e-7)
    with pytest.raises(np.linalg.LinAlgError, match="not full rank"):
        QDA().fit(np.c_[scaled, scaled[:, 1]], y)


@pytest.mark.parametrize("model", [GaussianNB(), MultinomialNB()], ids=repr)
def test_rows_without_weight(model, monkeypatch):
    """A block or a class may have none. A whole call is refused, and the stream can go on."""
    monkeypatch.setattr("fastml.generative._tallies.ROWS_PER_BLOCK", 50)
    (X, y), parts = table(), clone(model)
    weights = 1.0 * ((np.arange(300) >= 200) | ((np.arange(300) >= 50) & (y > 0)))
    parts.partial_fit(X[:200], y[:200], [0, 1, 2], weights[:200])
    with pytest.raises(ValueError, match="at least one non-zero"):
        parts.partial_fit(X, y, sample_weight=np.zeros(300))
    parts.partial_fit(X[200:], y[200:])
    expected = clone(model).fit(X[weights > 0], y[weights > 0])
    assert_allclose(parts.predict_joint_log_proba(X), expected.predict_joint_log_proba(X))


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_priors_in_a_series_are_matched_by_name(model):
    (X, y), name = table(), "priors" if hasattr(model, "priors") else "class_prior"
    named, plain = (
        clone(model).set_params(**{name: priors}).fit(X, y)
        for priors in (pd.Series({2: 0.7, 0: 0.2, 1: 0.1}), [0.2, 0.1, 0.7])
    )
    assert_allclose(named.predict_proba(X), plain.predict_proba(X))
    with pytest.raises(ValueError, match=f"{name} is all 0"):
        clone(model).set_params(**{name: [0, 0, 0]}).fit(X, y)


@pytest.mark.parametrize("solver", ["svd", "lsqr"])
@pytest.mark.parametrize("hidden", [False, True])
def test_a_perfect_direction_is_not_dropped_in_silence(solver, hidden):
    rng = np.random.default_rng(0)
    y, noise = np.arange(200) % 2, rng.normal(size=200)
    X = np.c_[y + hidden * noise, noise]
    with pytest.warns(UserWarning, match="constant within each class.*shrinkage=1e-6"):
        fastml.LinearDiscriminantAnalysis(solver).fit(X, y)
    with silence():
        assert fastml.LinearDiscriminantAnalysis("lsqr", 1e-6).fit(X, y).score(X, y) == 1
        fastml.LinearDiscriminantAnalysis(solver).fit(np.c_[noise + y, noise + y, 0 * y], y)
