import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import ThermometerEncoder

SIZES = ["S", "M", "L"]


@parametrize_with_checks([ThermometerEncoder()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("X", "categories"),
    [
        ([["L", 2], ["S", 1], ["M", 2]], [SIZES, "auto"]),
        (pd.DataFrame({"x0": pd.Categorical(list("LSM"), SIZES, True), "x1": [2, 1, 2]}), "auto"),
        (
            pl.DataFrame({"x0": pl.Series(list("LSM"), dtype=pl.Enum(SIZES)), "x1": [2, 1, 2]}),
            "auto",
        ),
    ],
)
def test_code_names_and_inverse(X, categories):
    model = ThermometerEncoder(categories)
    code = model.fit_transform(X)
    assert code.tolist() == [[1, 1, 1, 1, 1], [1, 0, 0, 1, 0], [1, 1, 0, 1, 1]]
    assert list(model.get_feature_names_out()) == ["x0>=S", "x0>=M", "x0>=L", "x1>=1", "x1>=2"]
    assert model.inverse_transform(code).tolist() == [["L", 2], ["S", 1], ["M", 2]]


@given(st.lists(st.integers(-9, 9), min_size=2, unique=True), st.sampled_from([None, "first"]))
def test_codes_differ_by_the_distance_in_rank(values, drop):
    X, ranks = np.array(values)[:, None], np.argsort(np.argsort(values))
    model = ThermometerEncoder(drop=drop, dtype=np.int8)
    code = model.fit_transform(X)
    assert_array_equal(abs(code[:, None] - code).sum(axis=2), abs(ranks[:, None] - ranks))
    assert_array_equal(model.inverse_transform(code), X)


def test_new_numbers_fall_between_the_levels():
    model = ThermometerEncoder([[0.1, 0.7]]).fit([[0.1]])
    code = model.transform(np.float32([[0], [0.5], [0.7], [9]]))
    assert code.tolist() == [[0, 0], [1, 0], [1, 1], [1, 1]]


def test_numbers_in_another_order_are_names():
    assert ThermometerEncoder([[3, 2, 1]]).fit_transform([[3], [1]]).sum(axis=1).tolist() == [1, 3]


def test_frames_in_and_out():
    frame = pd.DataFrame({"size": list("LS"), "stars": [5, 4]}, index=[7, 8])
    model = ThermometerEncoder([SIZES, "auto"], drop="first").set_output(transform="pandas")
    expected = pd.DataFrame([[1.0] * 3, [0] * 3], [7, 8], ["size>=M", "size>=L", "stars>=5"])
    pd.testing.assert_frame_equal(model.fit(frame).transform(frame[["stars", "size"]]), expected)


@pytest.mark.parametrize(
    ("X", "categories", "message"),
    [
        ([["S"]], "auto", "order is not known"),
        ([["XL"]], [SIZES], "unknown value 'XL'"),
        ([["S"], [None]], [SIZES], "missing"),
        ([[1.0], [np.nan]], "auto", "NaN"),
        ([["S"], [1]], [SIZES], "mixes text and numbers"),
        ([["S"]], SIZES, "one list of levels for each column"),
        ([["S"]], [["S", "S"]], "distinct"),
        (np.arange(2e6)[:, None], "auto", "32,000.0 GB"),
    ],
)
def test_refusals(X, categories, message):
    with pytest.raises(ValueError, match=message):
        ThermometerEncoder(categories).fit_transform(X)


def test_the_inverse_matches_columns_by_name():
    frame = pd.DataFrame({"floor": [1, 2, 3], "rooms": [5, 4, 4]})
    encoder = ThermometerEncoder().set_output(transform="pandas")
    codes = encoder.fit_transform(frame)
    assert encoder.inverse_transform(codes.iloc[:, ::-1]).tolist() == frame.to_numpy().tolist()


def test_the_bins_of_pandas_are_levels():
    bins = pd.cut(pd.Series([11, 1, 7], name="age"), [0, 5, 10, 100]).to_frame()
    encoder = ThermometerEncoder(drop="first")
    assert encoder.fit_transform(bins).tolist() == [[1, 1], [0, 0], [1, 0]]
    assert encoder.get_feature_names_out().tolist() == ["age>=(5, 10]", "age>=(10, 100]"]


def test_more_levels_than_memory_holds_are_refused():
    with pytest.raises(ValueError, match="1,000,000,000,000 levels of x0"):
        ThermometerEncoder([range(10**12)]).fit([[1]])
    assert ThermometerEncoder([range(3)]).fit_transform([[1]]).tolist() == [[1, 1, 0]]


def test_columns_named_by_years_are_matched_by_name():
    frame = pd.DataFrame({2023: [1, 2], 2024: [20, 10]})
    found = ThermometerEncoder().fit(frame).transform(frame[[2024, 2023]])
    assert found.tolist() == [[1, 0, 1, 1], [1, 1, 1, 0]]
