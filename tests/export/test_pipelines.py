"""Pipelines that mix fastml's steps with scikit-learn's, in ONNX and through skops."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, feature_extraction, feature_selection, impute, preprocessing
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union

import fastml as f

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "unused": rng.random(200),
        "age": np.where(rng.random(200) < 0.1, np.nan, rng.integers(18, 80, 200)),
        "town": rng.choice(np.array(["Köln", "Oslo", "Rome", np.nan], object), 200),
        "rooms": rng.integers(1, 5, 200),
        "size": rng.choice(["S", "M", "L"], 200),
    }
)
Y = np.where((FRAME["rooms"] + rng.normal(size=200) > 2.5) ^ (FRAME["town"] == "Oslo"), "yes", "no")
NUMBERS = FRAME[["unused", "age", "rooms"]]
FILLED = make_pipeline(impute.SimpleImputer(), f.StandardScaler())
ONE_HOT = preprocessing.OneHotEncoder(handle_unknown="ignore")
MIXED = make_column_transformer(
    (make_pipeline(FILLED, f.PolynomialFeatures()), ["age"]),
    (make_pipeline(impute.SimpleImputer(strategy="most_frequent"), ONE_HOT), ["town"]),
    (f.ThermometerEncoder([["S", "M", "L"]]), ["size"]),
    ("passthrough", ["rooms"]),
)


@pytest.fixture
def run(tmp_path):
    def run(model, frame, dtype="float32"):
        f.to_onnx(model, tmp_path / "model.onnx", dtype=dtype)
        run.session = session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        inputs = {}
        for each in session.get_inputs():
            part = frame if each.name == "X" else frame[[each.name]]
            text = each.type == "tensor(string)"
            inputs[each.name] = part.fillna("").to_numpy(object) if text else part.to_numpy(dtype)
        return session.run(None, inputs)

    return run


@pytest.mark.filterwarnings("ignore:ONNX has .* in float32 only")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("steps", "frame"),
    [
        ([MIXED], FRAME),
        ([make_column_transformer((ONE_HOT, ["town", "rooms", "size"]))], FRAME),
        ([preprocessing.OneHotEncoder(drop="first")], FRAME[["size", "rooms"]]),
        ([preprocessing.OrdinalEncoder(), f.StandardScaler()], FRAME[["size", "rooms"]]),
        (
            [make_column_transformer((FILLED, make_column_selector(dtype_include="number")))],
            FRAME[["age", "rooms"]],
        ),
        ([FILLED, preprocessing.MinMaxScaler(), feature_selection.SelectKBest(k=2)], NUMBERS),
        (
            [impute.SimpleImputer(), preprocessing.RobustScaler(), preprocessing.Normalizer()],
            NUMBERS,
        ),
        (
            [
                FILLED,
                make_union(
                    f.PCA(1), "passthrough", "drop", preprocessing.Binarizer(threshold=0.25)
                ),
            ],
            NUMBERS,
        ),
        (
            [
                ColumnTransformer(
                    [("a", FILLED, [1]), ("b", "passthrough", [4, 3])], transformer_weights={"a": 3}
                ),
                make_column_transformer((ONE_HOT, [1]), remainder="passthrough"),
            ],
            FRAME,
        ),
    ],
)
def test_from_raw_columns_to_a_decision(steps, frame, dtype, run):
    model = clone(make_pipeline(*steps, f.LogisticRegression())).fit(frame, Y)
    label, probabilities = run(model, frame, dtype)
    assert_allclose(probabilities, model.predict_proba(frame), atol=1e-5)
    assert_array_equal(label, model.predict(frame))


def test_inputs_are_the_columns_that_are_read(run):
    model = clone(MIXED).fit(FRAME)
    assert_allclose(run(model, FRAME)[0], model.transform(FRAME), atol=1e-5)
    kinds = {each.name: each.type[7:-1] for each in run.session.get_inputs()}
    assert kinds == {"age": "float", "town": "string", "size": "string", "rooms": "float"}


def test_float64_keeps_the_digits_of_a_time(run):
    times = pd.DataFrame({"t": np.r_[np.nan, 1.7e9 + np.arange(99)]})
    model = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()).fit(times)
    assert_allclose(run(model, times, "float64")[0], model.transform(times), atol=1e-7)
    with pytest.warns(UserWarning, match="SimpleImputer in float32 only"):
        run(impute.SimpleImputer(add_indicator=True).fit(times), times, "float64")


def test_scikit_learns_predictors_after_our_steps(run):
    forest = make_pipeline(clone(MIXED), ensemble.RandomForestClassifier(5, random_state=0))
    model = f.MinimumRiskClassifier(forest, [[0, 1], [2.7, 0]]).fit(FRAME, Y)
    label, probabilities, _ = run(model, FRAME)
    assert_allclose(probabilities, model.predict_proba(FRAME), atol=1e-6)
    assert_array_equal(label, model.predict(FRAME))
    model = make_pipeline(clone(FILLED), ensemble.GradientBoostingRegressor(n_estimators=5))
    search = GridSearchCV(model, {}, cv=2).fit(NUMBERS, FRAME["rooms"])
    assert_allclose(run(search, NUMBERS)[0], search.predict(NUMBERS), atol=1e-5, strict=False)
    assert [(each.name, each.shape) for each in run.session.get_outputs()] == [
        ("prediction", ["n"])
    ]


def test_free_text_is_refused(run):
    words = feature_extraction.text.CountVectorizer(token_pattern=r"\w")
    for steps, X in (words, FRAME["size"]), (make_column_transformer((words, "size")), FRAME):
        with pytest.raises(ValueError, match="CountVectorizer, which reads no table"):
            run(make_pipeline(steps, f.MultinomialNB()).fit(X, Y), FRAME)


@pytest.mark.parametrize(
    "last", [f.LogisticRegression(), f.NetClassifier([f.nn.Dense(4)], epochs=2)]
)
def test_the_refusal_to_save_shows_the_way_through_skops(last, tmp_path):
    model, path = clone(make_pipeline(MIXED, last)).fit(FRAME, Y), tmp_path / "model.skops"
    with pytest.raises(TypeError, match=r"skops.io.dump\(model, path\).*get_untrusted_types"):
        f.save(model, path)
    skops.io.dump(model, path)
    loaded = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    assert_array_equal(loaded.predict_proba(FRAME), model.predict_proba(FRAME))
