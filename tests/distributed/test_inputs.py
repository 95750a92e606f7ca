"""Frames, chunks of unknown size, bad input, and `predict`."""

import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import fastml as fm
from fastml.distributed import fit, predict

pytestmark = pytest.mark.usefixtures("client")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
Y = np.where(X.sum(1) + RNG.normal(size=200) > 0, "yes", "no")
COLUMNS = ["a", "b", "c"]
FRAME = pd.DataFrame(X, columns=COLUMNS).assign(label=Y, row=range(200))


def filtered(frame):
    """Of four partitions, the first is left empty, and Dask does not know the others' sizes."""
    return frame[(frame.row >= 50) & (frame.a > -1)]


@pytest.mark.parametrize("labels", [str, "category"])
def test_frames_keep_names_and_labels(labels, tmp_path):
    rows, local = filtered(dd.from_pandas(FRAME.astype({"label": labels}), 4)), filtered(FRAME)
    model = fit(fm.LogisticRegression(), rows[COLUMNS], rows.label)
    wanted = fm.LogisticRegression().fit(local[COLUMNS], local.label)
    assert model.feature_names_in_.tolist() == COLUMNS
    assert_allclose(model.coef_, wanted.coef_)

    fm.save(model, tmp_path / "model")
    found = predict(fm.load(tmp_path / "model"), rows[COLUMNS[::-1]]).compute()
    assert found.index.equals(local.index)
    assert found.tolist() == wanted.predict(local[COLUMNS]).tolist()
    chances = predict(model, rows[COLUMNS], method="predict_proba").compute()
    assert_allclose(chances, wanted.predict_proba(local[COLUMNS]))
    assert not hasattr(fit(model, da.from_array(X, 100), Y), "feature_names_in_")


def test_arrays_of_unknown_chunk_sizes():
    rows, kept = da.from_array(X, (50, 2)), (np.arange(200) >= 50) & (X[:, 0] > -1)
    rows, y = rows[da.from_array(kept, 50)], da.from_array(Y, 70)[da.from_array(kept, 70)]
    assert np.isnan(rows.shape[0])
    model = fit(fm.GaussianNB(), rows, y)
    assert_allclose(model.theta_, [X[kept & (label == Y)].mean(0) for label in ("no", "yes")])
    assert_array_equal(predict(model, rows).compute(), model.predict(X[kept]))


def test_predict_is_a_snapshot_with_known_shape(cut):
    model = make_pipeline(fm.StandardScaler(), fm.PCA(2)).fit(X)
    lazy, wanted = predict(model, cut(X, (0, 120, 80)), method="transform"), model.transform(X)
    model.fit(X**2)
    assert (lazy.shape, lazy.dtype) == ((200, 2), float)
    assert_allclose(lazy.compute(), wanted)


def test_predict_refuses_at_once(cut):
    rows = cut(X, (100, 100))
    with pytest.raises(NotFittedError):
        predict(fm.Ridge(), rows)
    with pytest.raises(ValueError, match="no method 'predict'"):
        predict(fm.PCA().fit(X), rows)
    with pytest.raises(ValueError, match="would fit a model to each partition"):
        predict(fm.StandardScaler().fit(X), rows, method="fit_transform")
    with pytest.raises(ValueError, match="expecting 2 features"):
        predict(fm.Ridge().fit(X[:, :2], X[:, 2]), rows)


HOLED = np.where(np.arange(200)[:, None] == 130, [0, np.nan, 0], X)


@pytest.mark.parametrize(
    ("estimator", "rows", "rest", "message"),
    [
        (fm.Ridge(), HOLED, [X[:, 0]], "partition 1, from row 100 on: X contains NaN at row 30"),
        (fm.Ridge(), X, [], "requires y"),
        (fm.Ridge(), X, [X[1:, 0]], "200 rows of X but 199 in y"),
        (fm.Ridge(), X, [da.ones(201, chunks=50)], "200 rows of X but 201 in y"),
        (fm.Ridge(), X, [X[:, 0], np.zeros(200)], "at least one non-zero"),
        (fm.Ridge(), X, [X[:, 0], -np.ones(200)], "negative"),
        (fm.Ridge(), X, [X[:, 0], pd.Series([pd.NA] * 200)], "sample_weight contains NaN"),
        (fm.Ridge(), X, [X[:, 0], [None] * 100 + [1] * 100], "sample_weight contains NaN"),
        (fm.Ridge(), X[:0], [[]], "no rows"),
        (fm.Ridge(), X[:, 0], [X[:, 0]], "rows and columns"),
        (fm.Ridge(alpha=-1), X, [X[:, 0]], "alpha"),
        (fm.LogisticRegression(), X, [np.ones(200)], "two classes"),
        (fm.LogisticRegression(), X, [Y, Y == "no"], "only one class has any weight"),
        (fm.LogisticRegression(), X, [[*Y[1:].tolist(), np.nan]], "no label in row 199"),
        (fm.GaussianNB(), X, [np.array([1] * 100 + ["a"] * 100, object)], "kind of label"),
        (fm.StandardScaler(), X * 1e-170, [], "variance of column 0"),
        (fm.MultinomialNB(), X, [Y], "Negative values"),
        (fm.PCA(), X, [None, np.ones(200)], "no sample_weight"),
        (fm.PCA(4), X, [], "n_components=4"),
        (fm.KMeans(init=print), X, [], "callable init"),
        (fm.SGDClassifier(early_stopping=True), X, [Y], "early_stopping=True is not supported"),
        (fm.MLPClassifier(solver="lbfgs"), X, [Y], "solver='lbfgs' is not supported"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(estimator, rows, rest, message):
    before = dict(vars(estimator))
    with pytest.raises(ValueError, match=message):
        fit(estimator, da.from_array(rows, 100), *rest)
    assert vars(estimator) == before


def test_partitions_must_agree():
    parts = [FRAME[COLUMNS], FRAME[COLUMNS[::-1]]]
    rows = dd.from_map(lambda at: parts[at], [0, 1], enforce_metadata=False)
    with pytest.raises(ValueError, match="differ in their column names"):
        fit(fm.StandardScaler(), rows)


def test_rows_that_were_shuffled_apart_are_refused():
    frame = dd.from_pandas(FRAME, 2)
    with pytest.raises(ValueError, match="different indexes"):
        fit(fm.GaussianNB(), frame[COLUMNS], frame.label.sample(frac=1.0, random_state=0))


@pytest.mark.parametrize("estimator", [fm.RidgeCV(), linear_model.Ridge()])
def test_unsupported_estimators_are_refused_by_name(estimator):
    with pytest.raises(TypeError, match=f"does not support {type(estimator).__module__}"):
        fit(estimator, da.from_array(X), X[:, 0])


def test_sparse_targets_are_refused():
    for y in (sp.csr_array(X), da.from_array(X).map_blocks(sp.csr_array)):
        with pytest.raises(TypeError, match="must be dense"):
            fit(fm.Ridge(), da.from_array(X), y)


def test_slips_are_named():
    frame = dd.from_pandas(FRAME, 2)
    with pytest.raises(TypeError, match=r"pass frame\['label'\]"):
        fit(fm.GaussianNB(), frame[COLUMNS], "label")
    with pytest.raises(ValueError, match="to_frame"):
        fit(fm.GaussianNB(), frame.a, frame.label)
    with pytest.raises(TypeError, match=r"such as GaussianNB\(\)"):
        fit(fm.GaussianNB, frame[COLUMNS], frame.label)


def test_data_in_memory_is_refused():
    with pytest.raises(TypeError, match="Dask array or data frame"):
        fit(fm.PCA(), X)


def test_a_missing_extra_names_its_command():
    code = "import sys; sys.modules['dask'] = None; import fastml; fastml.distributed"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert 'pip install ".[dask]"' in error
