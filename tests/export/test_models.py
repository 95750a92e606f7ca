"""Exported files, run in onnxruntime."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit, softmax
from sklearn import datasets, preprocessing
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import fastml
from fastml import nn
from tests.files import zoo

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "error:float32 is too coarse"
)

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 12)).astype("f4")
LABELS = {
    "text": np.array(["a", "ß", "ccc"])[X[:, :3].argmax(1)],
    "two": np.where(X[:, 0] > 0, 7, -2),
    "truth": X[:, 0] > 0,
}


@pytest.fixture
def export(tmp_path):
    def export(model, dtype="float32"):
        fastml.to_onnx(model, tmp_path / "model.onnx", dtype=dtype)
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")

        def run(X):
            outputs = session.run(None, {"X": np.asarray(X, dtype)})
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
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_classifiers(export, model, labels, dtype):
    run = export(model := clone(model).fit(X, LABELS[labels]), dtype)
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
        (fastml.Lasso(0.1), X[:, :2]),
        (fastml.ElasticNetCV(), X[:, 0]),
        (fastml.PoissonRegressor(), np.abs(X[:, 0])),
        (fastml.GammaRegressor(), np.exp(X[:, 0])),
        (fastml.TweedieRegressor(), X[:, 0]),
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
        fastml.TruncatedSVD(3, random_state=0),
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
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_layers(export, layers, shape, dtype):
    network, rng = nn.Network(layers, shape, dtype=dtype), np.random.default_rng(0)
    weights = {k: rng.uniform(-1, 1, w.shape) for k, w in network.get_weights().items()}
    network.set_weights({k: abs(w) if "variance" in k else w for k, w in weights.items()})
    run = export(network, dtype)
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


@pytest.mark.parametrize("names", [["a", "b,c"], [2024, 2023]])
def test_feature_names_are_kept(export, names):
    model = fastml.Ridge().fit(pd.DataFrame(X[:, :2], columns=names), X[:, 2])
    metadata = export(model).session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["feature_names"]) == list(map(str, names))


def test_refusals_name_the_model(export, tmp_path):
    with pytest.raises(ValueError, match=r"does not cover LanguageModel.*network_"):
        export(zoo.model("LanguageModel"))
    with pytest.raises(ValueError, match="this FunctionTransformer, since skl2onnx"):
        export(make_pipeline(preprocessing.FunctionTransformer(np.sin), fastml.PCA()).fit(X))
    with pytest.raises(ValueError, match="does not cover UCB"):
        export(zoo.model("UCB"))
    with pytest.raises(NotFittedError):
        export(fastml.Ridge())
    with pytest.raises(TypeError, match="model comes first"):
        fastml.to_onnx(tmp_path / "model.onnx", fastml.Ridge())
    assert not list(tmp_path.iterdir())


LOGITS = np.float32([-100, -95, -85, -60, -30, -18, -12, -1, 1, 12, 18, 30, 60, 85, 95, 100])


def assert_relatively_close(found, expected):
    assert found.min() > 0
    assert_allclose(found, expected, rtol=1e-4, atol=3e-45)  # two of float32's smallest steps


@pytest.mark.parametrize("fitted_in", ["f4", "f8"])
@pytest.mark.parametrize("labels", ["two", "text"])
@pytest.mark.parametrize(
    "model",
    [
        fastml.LogisticRegression(),
        fastml.SGDClassifier("log_loss"),
        fastml.LinearDiscriminantAnalysis(),
    ],
    ids=repr,
)
def test_small_probabilities_of_linear_models(export, model, labels, fitted_in):
    model = clone(model).fit(X[:, :1].astype(fitted_in), LABELS[labels])
    model.coef_[:], model.intercept_[:] = 0, 0
    model.coef_[0] = 1
    if labels == "two":
        expected = expit(np.c_[-LOGITS, LOGITS].astype(float))
    else:
        scores = np.c_[LOGITS, np.zeros((len(LOGITS), 2))]
        against_rest = isinstance(model, fastml.SGDClassifier)
        expected = softmax(log_expit(scores) if against_rest else scores, axis=1)
    assert_relatively_close(export(model)(LOGITS[:, None])[1], expected)


@pytest.mark.parametrize("labels", ["two", "text", "many"])
def test_small_probabilities_of_networks(export, labels):
    y = (X[:, :2] > 0) * 1 if labels == "many" else LABELS[labels]
    model = fastml.MLPClassifier((), max_iter=1).fit(X[:, :1], y)
    weight = np.eye(1, model.n_outputs_)
    model.network_.set_weights({"0.weight": weight, "0.bias": 0 * weight[0]})
    scores = LOGITS[:, None] * weight
    expected = {"two": expit(np.c_[-scores, scores]), "text": softmax(scores, 1)}
    found = export(model)(LOGITS[:, None])[1]
    assert_relatively_close(found, expected.get(labels, expit(scores)))


def test_small_outputs_of_a_sigmoid_layer(export):
    (found,) = export(nn.Network([nn.Activation("sigmoid")], (1,)))(LOGITS[:, None])
    assert_relatively_close(found[:, 0], expit(LOGITS.astype(float)))


SECONDS = 5.0 * np.arange(120)
TIMES, LINE = 1.7e9 + SECONDS[:, None], 0.1 * SECONDS + rng.normal(size=120)
LATE = SECONDS + rng.normal(0, 50, 120) > 300


@pytest.mark.parametrize(
    ("model", "table", "y"),
    [
        (fastml.LinearRegression(), TIMES, LINE),
        (fastml.LinearRegression(), TIMES / 86_400, LINE),
        (fastml.LinearRegression(), SECONDS[:, None], TIMES[:, 0]),
        (fastml.Ridge(fit_intercept=False), np.c_[TIMES, TIMES[:, 0] + LINE], LINE),
        (fastml.RidgeCV(), TIMES, np.c_[LINE, -LINE]),
        (fastml.BayesianRidge(), TIMES, LINE),
        (fastml.LinearDiscriminantAnalysis(), TIMES, LATE),
        (fastml.LogisticRegression(), TIMES, LATE),
        (fastml.StandardScaler(), TIMES, None),
        (fastml.StandardScaler(with_std=False), TIMES, None),
        (fastml.PCA(), np.c_[TIMES, 1e4 * rng.normal(size=120)], None),
        (fastml.KMeans(4, random_state=0), TIMES, None),
        (fastml.KMeans(1), TIMES, None),
        (make_pipeline(fastml.StandardScaler(), fastml.MLPRegressor(max_iter=3)), TIMES, LINE),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
def test_unix_times_need_float64(export, model, table, y):
    model = clone(model).fit(table, y)
    with pytest.warns(UserWarning, match="too coarse.*dtype='float64'") as caught:
        export(model)
    assert caught[0].filename == __file__
    method = next(m for m in ("predict_proba", "transform", "predict") if hasattr(model, m))
    found, expected = export(model, "float64")(table)[-1], getattr(model, method)(table)
    assert found.dtype == np.float64
    assert_allclose(found, expected, rtol=0, atol=1e-5 * np.ptp(expected))


def test_a_float64_network_keeps_its_digits(export):
    network = nn.Network([nn.BatchNorm(), nn.Dense(2, "tanh")], (1,), dtype="float64")
    statistics = {"0.running_mean": TIMES.mean(0), "0.running_variance": TIMES.var(0)}
    network.set_weights(network.get_weights() | statistics)
    with pytest.warns(UserWarning, match="too coarse"):
        export(network)
    assert_allclose(*export(network, "float64")(TIMES), network.forward(TIMES), atol=1e-9)


@pytest.mark.parametrize("name", ["cancer", "wine", "digits", "housing", "longley", "years"])
def test_ordinary_data_is_exported_in_silence(export, request, name):
    if name == "housing":
        path = request.getfixturevalue("public_data") / "california-housing" / "housing.csv"
        frame = pd.get_dummies(pd.read_csv(path).dropna(), dtype=float)
        y, table = frame.pop("median_house_value").to_numpy(), frame.to_numpy()
    elif name == "longley":
        path = request.getfixturevalue("public_data") / "nist-strd" / "Longley.dat"
        y, *columns = np.loadtxt(path, skiprows=60).T
        table = np.column_stack(columns)
    elif name == "years":  # Unix times that float32 does resolve
        table, y = 1.6e9 + 2e5 * SECONDS[:, None], LINE
    else:
        load = getattr(datasets, f"load_{name.replace('cancer', 'breast_cancer')}")
        table, y = load(return_X_y=True)
    regressors = fastml.LinearRegression(), fastml.RidgeCV(), fastml.BayesianRidge()
    others = fastml.StandardScaler(), fastml.PCA(), fastml.KMeans(3, random_state=0)
    for model in (*regressors, fastml.Ridge(fit_intercept=False), *others):
        export(model.fit(table, y))
    for kind in (fastml.LogisticRegression, fastml.LinearDiscriminantAnalysis, fastml.Perceptron):
        export(kind().fit(table, y >= y.mean()))


@pytest.mark.parametrize("dtype", ["float16", int])
def test_other_types_are_refused(export, dtype):
    with pytest.raises(ValueError, match="'float32' or 'float64'"):
        export(fastml.StandardScaler().fit(X), dtype)
