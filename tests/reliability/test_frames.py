"""Frames: matched by any names, named in errors, and read as their arrays are."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import check_array

import fastml
from fastml import nn
from fastml._fitting.inputs import as_matrix
from tests.checks import silence
from tests.files import zoo
from tests.reliability.subjects import IMAGES, SUBJECTS, TABLE, answers, fitted
from tests.reliability.test_inputs import assert_same, clean_model

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TABULAR = [name for name, subject in SUBJECTS.items() if subject.data is TABLE]
YEARS = [2023, 2024, 2025, 2026]
LABELS = {
    "years": YEARS,
    "numbered": range(4),
    "dates": pd.date_range("2024-01-01", periods=4),
    "pairs": pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
}


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("name", TABULAR)
def test_columns_are_matched_by_any_names(name, labels, tmp_path):
    frame = pd.DataFrame(TABLE, columns=LABELS[labels])
    fastml.save(fitted(name, frame), tmp_path / "model")
    model, expected = fastml.load(tmp_path / "model"), answers(name, clean_model(name))
    with silence():
        assert_same(answers(name, model, frame.iloc[:, [2, 0, 3, 1]]), expected)
        assert_same(answers(name, model, TABLE), expected)


def test_a_header_read_as_text_matches_the_numbers():
    frame = pd.DataFrame(TABLE, columns=YEARS)
    for first, second in [(frame, frame.rename(columns=str)), (frame.rename(columns=str), frame)]:
        model = fastml.Ridge().fit(first, zoo.REAL)
        assert_array_equal(model.predict(second.iloc[:, ::-1]), model.predict(first))


def test_other_numbers_are_taken_by_position_with_a_warning():
    model = fastml.Ridge().fit(pd.DataFrame(TABLE, columns=YEARS), zoo.REAL)
    with pytest.warns(UserWarning, match="column 2024 where the fit had 2023"):
        found = model.predict(pd.DataFrame(TABLE, columns=np.add(YEARS, 1)))
    with silence():
        assert_array_equal(found, model.predict(pd.DataFrame(TABLE)))


def test_sequences_of_frames_are_matched_by_any_names():
    frames = [pd.DataFrame(steps, columns=range(2020, 2026)) for steps in IMAGES]
    model = fitted("SequenceRegressor", frames)
    backwards = [frame.iloc[:, ::-1] for frame in frames]
    assert_array_equal(model.predict(backwards), model.predict(frames))
    assert_array_equal(model.stream().step(backwards[0].iloc[0]), model.stream().step(IMAGES[0, 0]))


@pytest.mark.parametrize("fill", [0.0, 1.0, np.nan])
@pytest.mark.parametrize("name", sorted({*TABULAR} - {"StandardScaler"}))
def test_sparse_columns_give_the_clean_result(name, fill):
    frame = pd.DataFrame(TABLE).astype(pd.SparseDtype(float, fill))
    assert_same(answers(name, clean_model(name), frame), answers(name, clean_model(name)), 1e-4)
    if fill != 0 or not clean_model(name).__sklearn_tags__().input_tags.sparse:
        assert_same(answers(name, fitted(name, frame)), answers(name, clean_model(name)))


@pytest.mark.parametrize("name", TABULAR)
def test_a_bad_cell_is_named_by_its_column(name):
    frame = pd.DataFrame(TABLE, columns=["a", "b", "price", "d"])
    model = fitted(name, frame)
    frame.loc[3, "price"] = np.inf if name == "StandardScaler" else np.nan
    with pytest.raises(ValueError, match="price"):
        fitted(name, frame)
    with pytest.raises(ValueError, match="price"):
        answers(name, model, frame.iloc[:, ::-1])


KINDS = ["float64", "float32", "float16", "int64", "int8", "uint8", "bool", "Int64", "Float32"]


@given(st.lists(st.sampled_from(KINDS), min_size=1, max_size=4))
def test_a_frame_is_read_as_scikit_learn_reads_it(kinds):
    frame = pd.DataFrame({at: pd.Series([1, 0, 1], dtype=kind) for at, kind in enumerate(kinds)})
    expected = check_array(frame, dtype=[np.float64, np.float32])
    assert_array_equal(as_matrix(frame), expected, strict=True)


def test_polars_columns_in_another_order():
    frame = pl.DataFrame(TABLE, schema=list("abcd")).with_columns(e=pl.col("a") > 1)
    model = fastml.LinearRegression().fit(frame, zoo.REAL)
    assert_allclose(
        model.predict(frame[list("ebadc")]), frame.to_numpy() @ model.coef_ + model.intercept_
    )


READER = [nn.Embedding(9, 2), nn.LSTM(2)]


@pytest.mark.parametrize(
    ("model", "X", "cure"),
    [
        (fastml.NetClassifier(), ["a b", "c"], "TfidfVectorizer"),
        (fastml.MLPClassifier(), pd.Series(["a b", "c"]), "TfidfVectorizer"),
        (fastml.LogisticRegression(), np.array(["a b", "c"]), "TfidfVectorizer"),
        (fastml.NetClassifier(READER), ["a b", "c"], "a number for each token"),
        (fastml.NetClassifier(READER), [["a", "b"], ["c"]], "a number for each token"),
        (fastml.NetClassifier(), {"a": [1, 2], "b": [2, 3]}, r"pandas.DataFrame\(X\)"),
        (fastml.NetClassifier(READER), {"a": [1, 2]}, "X is a dict"),
        (fastml.Ridge(), [{"a": 1}, {"a": 2}], "DictVectorizer"),
        (fastml.Ridge(), iter([[1], [2]]), "partial_fit"),
    ],
)
def test_what_is_no_table_gets_its_cure(model, X, cure):
    with pytest.raises((TypeError, ValueError), match=cure):
        model.fit(X, [0, 1])
