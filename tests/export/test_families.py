"""Densities, neighbours, expansions, decisions and recommenders in ONNX Runtime."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import fastml as f
from tests.files import zoo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X, NEW = np.split(rng.gamma(2, size=(130, 4)).astype("f4").astype("f8"), [90])
NEW[0] = X[7]
LABELS = np.array(["a", "ß", "ccc"])[X[:, :3].argmax(1)]
LOSSES = [[0, 1, 4], [9, 0, 1], [2, 1, 0]]
METHODS = {
    "label": "predict",
    "probabilities": "predict_proba",
    "log_density": "score_samples",
    "transformed": "transform",
    "risks": "predict_risk",
}


@pytest.fixture
def run(tmp_path):
    def run(model, dtype="float32", **inputs):
        f.to_onnx(model, tmp_path / "model.onnx", dtype=dtype)
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        outputs = session.run(None, inputs or {"X": NEW.astype(dtype)})
        return {
            each.name: value for each, value in zip(session.get_outputs(), outputs, strict=True)
        }

    return run


def assert_same(outputs, model, rows=NEW, tolerance=2e-5):
    assert outputs
    for name, found in outputs.items():
        if name == "scores":
            expected = model.decision_function(rows)
            expected = np.c_[-expected, expected] if expected.ndim == 1 else expected
        elif name in ("distances", "indices"):
            expected = model.kneighbors(rows)[name == "indices"]
        else:
            expected = getattr(model, METHODS[name])(rows)
        assert found.shape == expected.shape
        if expected.dtype.kind == "f":
            assert_allclose(found, expected, rtol=tolerance, atol=tolerance / 10, err_msg=name)
        else:
            assert_array_equal(found, expected, err_msg=name)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "model",
    [
        f.GaussianNB(priors=[0.5, 0.5, 0]),
        f.MultinomialNB(),
        f.QuadraticDiscriminantAnalysis(),
        make_pipeline(f.LinearDiscriminantAnalysis(), f.GaussianNB()),
        *(f.GaussianMixture(3, covariance_type=t) for t in ("full", "tied", "diag", "spherical")),
        f.KernelDensity(bandwidth="scott"),
        f.KernelPerceptron(kernel="rbf"),
        f.KernelPerceptron(kernel="poly"),
        f.NearestNeighbors(n_neighbors=3),
        f.NearestNeighbors(metric="cosine"),
        f.KNeighborsClassifier(4),
        f.KNeighborsClassifier(weights="distance"),
        f.PolynomialFeatures(3),
        f.PolynomialFeatures(0),
        f.PolynomialFeatures((2, 3), interaction_only=True, include_bias=False),
        f.ThermometerEncoder([[0.1, 1, 3]] * 4, drop="first"),
        f.MinimumRiskClassifier(f.GaussianNB()),
        f.MinimumRiskClassifier(f.LogisticRegression(), LOSSES, 0.3, "ask"),
        f.MinimumRiskClassifier(make_pipeline(f.PCA(3), f.MLPClassifier(5, max_iter=9)), LOSSES),
    ],
    ids=lambda model: " ".join(repr(model).split())[:60],
)
def test_every_output(model, dtype, run):
    model = clone(model).fit(X, LABELS)
    assert_same(run(model, dtype), model)


@pytest.mark.parametrize(
    "model", [f.LabelSpreading(), f.LabelSpreading("rbf", gamma=2), f.GraphConvClassifier()]
)
def test_few_labels(model, run):
    model = clone(model).fit(X, np.where(np.arange(90) % 3, -1, X[:, :3].argmax(1)))
    assert_same(run(model), model, tolerance=2e-4)


def test_sparse_rows_two_classes_weights_and_words_never_seen(run):
    two, counts = X[:, 0] > 2, np.c_[X[:, :3], (X[:, 0] > 2) * 1.0]
    for model in (
        f.KernelPerceptron().fit(sp.csr_array(X), two),
        f.KNeighborsClassifier().fit(sp.csr_array(X), two),
        f.KernelDensity().fit(X, sample_weight=two * X[:, 1]),
    ):
        assert_same(run(model), model)
    model, rows = f.MultinomialNB(alpha=0).fit(counts, two), NEW * (NEW > 1)
    assert_same(run(model, X=np.float32(rows)), model, rows)


def test_far_from_the_origin(run):
    for model in f.GaussianNB(), f.KernelDensity(), f.KNeighborsClassifier(weights="distance"):
        model.fit(X + 1e9, LABELS)
        assert_same(run(model, "float64", X=NEW + 1e9), model, NEW + 1e9)
        with pytest.warns(UserWarning, match="float32 is too coarse"):
            run(model)


def test_levels_without_a_numeric_order(run):
    frame = pd.DataFrame({"size": ["S", "L", "M"], "label": [3.0, 1, 2]})
    model = f.ThermometerEncoder([["S", "M", "L"], [3, 2, 1]]).fit(frame)
    inputs = {"size": frame[["size"]].to_numpy(object), "X.label": frame[["label"]].to_numpy("f4")}
    assert_same(run(model, **inputs), model, frame)
    for unknown in {"size": np.full((3, 1), "XL", object)}, {"X.label": np.zeros((3, 1), "f4")}:
        with pytest.raises(Exception, match="out of data bounds"):
            run(model, **inputs | unknown)


@pytest.mark.parametrize("implicit", [False, True])
def test_ratings_of_known_and_unknown_ids(implicit, run):
    pairs = pd.DataFrame(
        {"u": rng.choice(list("abcdéf"), 90), "i": rng.integers(9, size=90) * 2**40}
    )
    model = f.MatrixFactorization(3, implicit=implicit, random_state=0).fit(pairs, X[:, 0])
    asked = pd.DataFrame({"u": ["é", "new", "a", "new"], "i": [2**40, 0, 5, 5]})
    found = run(model, user=asked["u"].to_numpy(object), item=asked["i"].to_numpy())
    assert_allclose(found["prediction"], model.predict(asked), rtol=1e-5, atol=1e-6)


def test_ratings_by_content(run):
    model = zoo.model("ContentRecommender")
    users, items = np.repeat(model.user_ids_[:3], 2), np.tile(model.item_ids_[:2], 3)
    found = run(model, user=users.astype(object) if users.dtype.kind == "U" else users, item=items)
    expected = model.predict(list(zip(users.tolist(), items.tolist(), strict=True)))
    assert_allclose(found["prediction"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (f.MinimumRiskClassifier(f.GaussianNB(), None, 0.1, -1), "use text throughout"),
        (f.KNeighborsClassifier(weights=np.exp), "function for its weights"),
        (f.PolynomialFeatures(999), "exceed the 2 GB"),
    ],
)
def test_refusals(model, message, run):
    with pytest.raises(ValueError, match=message):
        run(clone(model).fit(X, LABELS))


def test_every_estimator_is_exported_or_reads_text(run, tmp_path):
    refused = set()
    for name in {name for name in f.__all__ if hasattr(getattr(f, name), "fit")}:
        try:
            f.to_onnx(FrozenEstimator(zoo.model(name)), tmp_path / name)
        except ValueError:
            refused.add(name)
        else:
            onnxruntime.InferenceSession(tmp_path / name)
    assert refused == {"LanguageModel", "Seq2Seq", "TextEncoder"}
