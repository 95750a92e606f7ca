"""A fit that units or labels have spoilt says so, and a sound one says nothing."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import datasets
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

import fastml as f
from fastml import nn
from tests.checks import silence

NEW = "cause is the units|as two classes|var_smoothing adds|hides its shape|constant within"
rng = np.random.default_rng(0)
X = rng.normal(size=(600, 3))
REAL = X @ [1, -2, 0] + rng.normal(size=600) / 5
LABELS = np.digitize(REAL, [-1, 1])
TIMES = X * [1, 1, 3e6] + [0, 0, 1.7e9]  # a column that tells nothing, in Unix seconds


def said(call, pattern=NEW):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return [warning for warning in caught if re.search(pattern, str(warning.message))]


def seeded(model):
    model = clone(model)
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


@pytest.mark.parametrize("change", [lambda y: 3e5 + 5e4 * y, lambda y: y * 1e-6, lambda y: y + 200])
@pytest.mark.parametrize("model", [f.NetRegressor(), f.MLPRegressor(max_iter=50)])
def test_a_target_in_odd_units(model, change):
    model, y = seeded(model), change(REAL)
    (warning,) = said(lambda: model.fit(X, y))
    assert model.score(X, y) < 0.5
    assert "TransformedTargetRegressor" in str(warning.message)
    assert warning.filename == __file__
    cured = TransformedTargetRegressor(model, transformer=f.StandardScaler())
    assert not said(lambda: cured.fit(X, y))
    assert cured.score(X, y) > 0.95


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (f.NetClassifier(), TIMES),
        (f.MLPClassifier(), TIMES),
        (f.SGDClassifier(), TIMES),
        (f.SGDClassifier(), sp.csr_array(TIMES)),
        (f.Perceptron(average=True), TIMES),
        (f.KernelPerceptron(average=True, max_iter=3), TIMES),
        (f.GaussianNB(), TIMES),
        (f.GraphConvClassifier(), TIMES),
        (f.SGDRegressor(loss="huber", epsilon=5), TIMES),
        (f.NetRegressor(), TIMES),
        (f.NetClassifier(), X * 1e-5),
        (f.SGDRegressor(), X * 1e-5),
        (f.LogisticRegression(), X * 1e-5),
        (f.Ridge(), X * 1e-5),
        (f.RidgeCV(), X * 1e-5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_column_in_odd_units(model, data):
    model, y = seeded(model), LABELS if is_classifier(model) else REAL
    (warning,) = said(lambda: model.fit(data, y))
    assert "StandardScaler" in str(warning.message)
    cured, dense = make_pipeline(f.StandardScaler(), model), sp.csr_array(data).toarray()
    assert not said(lambda: cured.fit(dense, y))
    assert cured.score(dense, y) > 0.75


def test_the_column_is_named():
    with pytest.warns(UserWarning, match="Column 'time' of X runs from 1.69"):
        f.Perceptron().fit(pd.DataFrame(TIMES, columns=["a", "b", "time"]), LABELS)


def test_streams_sequences_codes_and_densities():
    net, y = f.NetRegressor(random_state=0), 3e5 + REAL
    assert said(lambda: [net.partial_fit(X, y) for _ in range(8)])
    series, brief = list(X.reshape(60, 10, 3)), {"epochs": 3, "random_state": 0}
    assert said(lambda: f.SequenceRegressor(**brief).fit(series, list(y.reshape(60, 10))))
    assert said(lambda: f.NetRegressor([nn.GRU(4)], **brief).fit(series, y[:60]))
    assert said(lambda: f.Autoencoder(**brief).fit(X + 3e5))
    assert said(lambda: f.GaussianMixture(2, random_state=0).fit(X * 1e-4))


CLASSIFIERS = [
    f.LogisticRegression(),
    f.LogisticRegression(class_weight="balanced"),
    f.GaussianNB(),
    f.LinearDiscriminantAnalysis(),
    f.LinearDiscriminantAnalysis("lsqr"),
    f.GaussianMixture(2, covariance_type="diag"),
]
LEARNERS = [f.SGDClassifier(), f.Perceptron(), f.MLPClassifier(), f.NetClassifier()]
REGRESSORS = [f.Ridge(), f.RidgeCV(), f.BayesianRidge()]


@pytest.mark.parametrize("name", ["iris", "digits", "wine", "breast_cancer"])
def test_ordinary_tables_are_fitted_in_silence(name):
    data, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    scaled = f.StandardScaler().fit_transform(data)
    for model in CLASSIFIERS + LEARNERS:
        assert not said(lambda m=model: seeded(m).fit(scaled, y)), model
    for model in CLASSIFIERS + REGRESSORS + LEARNERS * (name in ("iris", "digits")):
        assert not said(lambda m=model: seeded(m).fit(data, y)), model


def test_raw_pixels_noise_and_weights_are_fitted_in_silence(fashion):
    pixels, y = (fashion[0][:5000] * 255).astype(np.uint8), fashion[2][:5000]
    brief = [f.SGDClassifier(max_iter=5), f.Perceptron(max_iter=5), f.NetClassifier(epochs=5)]
    for model in [*brief, *CLASSIFIERS[2:]]:
        for data in pixels, pixels / 255:
            assert not said(lambda m=model, data=data: seeded(m).fit(data, y)), model
    for model in LEARNERS:
        assert not said(lambda m=model: seeded(m).fit(X, y[:600])), model
    lopsided = f.LogisticRegression(class_weight="balanced")
    assert not said(lambda: lopsided.fit(X * [1, 1, 1e-4], REAL + rng.normal(0, 3, 600) > 5))
    diabetes = datasets.load_diabetes(return_X_y=True)
    for model in [*REGRESSORS, f.SGDRegressor()]:
        assert not said(lambda m=model: seeded(m).fit(*diabetes)), model


@pytest.mark.parametrize("twin", ["adelie ", "Adelie.", " Adelie", "ADELIE", "Adelie\xa0"])
@pytest.mark.parametrize(
    "model", [f.LogisticRegression(), f.GaussianNB(), f.NetClassifier(epochs=1)]
)
def test_labels_that_are_nearly_one(model, twin):
    with pytest.warns(UserWarning, match="Adelie.*count as two classes"):
        clone(model).fit(X, np.array(["Adelie", twin, "Gentoo"], object)[LABELS])


@pytest.mark.parametrize("labels", [["a", "A", "b"], [".", "..", ","], ["1", "10", "1.5"]])
def test_labels_that_differ_on_purpose(labels):
    with silence():
        f.GaussianNB().fit(X, np.array(labels)[LABELS])


def test_a_ranker_warns_of_a_column_that_its_penalty_silences():
    rows, groups = np.random.default_rng(0).normal(size=(600, 4)), np.arange(600) // 20
    with pytest.warns(ConvergenceWarning, match="Column 0"):
        f.PairwiseRanker().fit(rows * [1e-7, 1, 1, 1], rows[:, 0], groups)
    with warnings.catch_warnings(action="error"):
        f.PairwiseRanker().fit(rows * [1, 1e-7, 1, 1], rows[:, 0], groups)


def test_a_network_warns_where_no_line_could_have_done_better():
    rows = np.random.default_rng(0).normal(size=(600, 4))
    with pytest.warns(ConvergenceWarning, match="the units"):
        f.NetClassifier(random_state=0).fit(rows * 1e-4, rows[:, 0] * rows[:, 1] > 0)
