"""Exported files, run in onnxruntime."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import fastml
from fastml import nn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 12)).astype("f4")
LABELS = {
    "text": np.array(["a", "ß", "ccc"])[X[:, :3].argmax(1)],
    "two": np.where(X[:, 0] > 0, 7, -2),
    "truth": X[:, 0] > 0,
}


@pytest.fixture
def export(tmp_path):
    def export(model):
        fastml.to_onnx(model, tmp_path / "model.onnx")
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")

        def run(X):
            outputs = session.run(None, {"X": np.asarray(X, "f4")})
            for declared, output in zip(session.get_outputs(), outputs, strict=True):
                for size, found in zip(declared.shape, output.shape, strict=True):
                    assert isinstance(size, str) or size == found
            return outputs

        run.session = session
        return run

    return export


def assert_close(found, expected):
    assert found.shape == np.shape(expected)
    assert_allclose(found, expected, rtol=1e-4, atol=2e-5 * np.abs(expected).max())


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    "model",
    [
        fastml.Perceptron(),
        fastml.SGDClassifier("log_loss"),
        fastml.SGDClassifier("modified_huber"),
        fastml.LogisticRegression(),
        fastml.LinearDiscriminantAnalysis(),
        fastml.MLPClassifier((5,), max_iter=5, batch_norm=True, dropout=0.1, input_noise=0.1),
        fastml.NetClassifier([nn.Conv2D(3, 2), nn.Flatten()], input_shape=(3, 4), epochs=2),
        make_pipeline(fastml.StandardScaler(), "passthrough", fastml.PCA(4), fastml.Perceptron()),
    ],
    ids=repr,
)
def test_classifiers(export, model, labels):
    run = export(model := clone(model).fit(X, LABELS[labels]))
    for rows in (X[:1], X):
        label, table = run(rows)
        assert label.tolist() == model.predict(rows).tolist()
        if hasattr(model, "predict_proba"):
            assert_close(table, model.predict_proba(rows))
        else:
            scores = model.decision_function(rows)
            assert_close(table, np.c_[-scores, scores] if scores.ndim == 1 else scores)


def test_many_labels_a_row(export):
    model = fastml.MLPClassifier((5,), max_iter=5).fit(X, (X[:, :3] > 0) * 1)
    label, chances = export(model)(X)
    assert_array_equal(label, model.predict(X))
    assert_close(chances, model.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (fastml.SGDRegressor(), X[:, 0]),
        (fastml.BayesianRidge(), X[:, 0]),
        (fastml.PairwiseRanker(), X[:, 0]),
        (fastml.LinearRegression(), X[:, :1]),
        (fastml.RidgeCV(), X[:, :3]),
        (fastml.MLPRegressor("poisson", (4,), max_iter=3), np.abs(X[:, 0])),
        (fastml.NetRegressor([nn.Dense(3)], dtype="float64", epochs=2), X[:, :2]),
    ],
)
def test_regressors(export, model, y):
    assert_close(*export(model.fit(X, y))(X), model.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        fastml.StandardScaler(),
        fastml.StandardScaler(with_mean=False),
        fastml.PCA(3, whiten=True),
        fastml.KMeans(4, random_state=0),
    ],
    ids=repr,
)
def test_transformers_far_from_the_origin(export, model):
    far = (X + 10_000).astype(float)
    *label, transformed = export(model.fit(far))(far)
    assert_close(transformed, model.transform(far))
    if isinstance(model, fastml.KMeans):
        assert_array_equal(*label, model.predict(far))


def test_an_autoencoder_gives_its_code(export):
    model = fastml.Autoencoder(epochs=2).fit(X)
    assert_close(*export(model)(X), model.transform(X))


CELLS = [nn.GRU, nn.LSTM, nn.RNN, nn.GatedRNN]


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        ([nn.Dense(4, f), nn.Activation("tanh")], (3,))
        for f in ("step", "relu", "sigmoid", "softmax", "identity")
    ]
    + [
        ([nn.Conv2D(3, (2, 3), (2, 1), "same", "relu"), nn.BatchNorm(), nn.Flatten()], (7, 6, 2)),
        ([nn.Conv2D(2, 3, padding=2), nn.MaxPool2D(3, 2), nn.AvgPool2D(2)], (9, 8)),
        ([nn.Conv1D(3, 4, 2, "same"), nn.MinPool1D(2), nn.Reshape((9,))], (13, 2)),
        ([nn.Conv1D(3, 2), nn.GRU(2, True), nn.Flatten()], (5, 2)),
        ([nn.Bidirectional(nn.GatedRNN(3, activation="identity"))], (4, 2)),
        ([nn.RNN(3, True, "identity"), nn.GatedRNN(2, activation="relu")], (4, 2)),
    ]
    + [([nn.Bidirectional(cell(3, True)), cell(2)], (None, 4)) for cell in CELLS]
    + [([cell(3, True), nn.Bidirectional(cell(2))], (6, 4)) for cell in CELLS],
    ids=str,
)
def test_layers(export, layers, shape):
    network, rng = nn.Network(layers, shape), np.random.default_rng(0)
    weights = {k: rng.uniform(-1, 1, w.shape) for k, w in network.get_weights().items()}
    network.set_weights({k: abs(w) if "variance" in k else w for k, w in weights.items()})
    run = export(network)
    for count, steps in ((1, 1), (5, 9)):
        samples = rng.normal(size=(count, *(size or steps for size in shape)))
        assert_close(*run(samples), network.forward(samples))


def test_a_tagger_takes_tokens_as_floats(export):
    tokens = np.random.default_rng(0).integers(9, size=(20, 6))
    layers = [nn.Embedding(9, 4), nn.Bidirectional(nn.LSTM(3))]
    model = fastml.SequenceTagger(layers, epochs=2).fit(
        list(tokens), list((tokens % 3).astype(str))
    )
    label, chances = export(model)(tokens[:, :4])
    assert_array_equal(label, model.predict(list(tokens[:, :4])))
    assert_close(chances, np.array(model.predict_proba(list(tokens[:, :4]))))


def test_feature_names_are_kept(export):
    model = fastml.Ridge().fit(pd.DataFrame(X[:, :2], columns=["a", "b,c"]), X[:, 2])
    metadata = export(model).session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["feature_names"]) == ["a", "b,c"]


def test_refusals_name_the_model(export, tmp_path):
    with pytest.raises(ValueError, match="does not cover KernelPerceptron"):
        export(fastml.KernelPerceptron().fit(X, LABELS["two"]))
    with pytest.raises(ValueError, match=r"does not cover StandardScaler \(from sklearn"):
        export(make_pipeline(preprocessing.StandardScaler(), fastml.Ridge()))
    with pytest.raises(NotFittedError):
        export(fastml.Ridge())
    with pytest.raises(TypeError, match="model comes first"):
        fastml.to_onnx(tmp_path / "model.onnx", fastml.Ridge())
    assert not list(tmp_path.iterdir())
