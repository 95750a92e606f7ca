import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError

from fastml import ContentRecommender, MatrixFactorization

CELLS = np.argwhere(np.random.default_rng(0).random((9, 8)) < 0.6)
RATINGS = np.arange(len(CELLS)) % 4
FORMS = {
    "list": lambda X: X.tolist(),
    "floats": lambda X: np.asfortranarray(X, "f4"),
    "bytes": lambda X: X.astype("S"),
    "swapped bytes": lambda X: X.astype(">i8"),
    "text": lambda X: X.astype(str),
    "huge": lambda X: X.astype("u8") + np.uint64(2**64 - 10),
    "negative": lambda X: X * 10**17 - 2**62,
    "mixed list": lambda X: [(f"u{user}", 2**62 + item) for user, item in X.tolist()],
    "pandas": lambda X: pd.DataFrame({"u": X[:, 0].astype(str), "i": X[:, 1] + 2**62}),
    "categories": lambda X: pd.DataFrame(X).astype({0: "category", 1: "Int64"}),
    "polars": lambda X: pl.DataFrame({"u": X[:, 0].astype(str), "i": X[:, 1] + 2**62}),
}


def fit(X=CELLS, y=RATINGS, **options):
    return MatrixFactorization(3, max_iter=3, random_state=0, **options).fit(X, y)


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_ids(form):
    X, plain = FORMS[form](CELLS), fit()
    model = fit(X)
    assert np.array_equal(model.predict(X), plain.predict(CELLS))
    expected = model.item_ids_[plain.recommend(range(9), 3, False)[0]]
    assert np.array_equal(model.recommend(model.user_ids_, 3, False)[0], expected)
    assert np.array_equal(
        model.partial_fit(X, RATINGS).predict(X), plain.partial_fit(CELLS, RATINGS).predict(CELLS)
    )


@pytest.mark.parametrize("form", [sp.coo_matrix, sp.csr_array, sp.csc_array])
def test_a_stored_zero_is_a_rating(form):
    X = form((RATINGS, CELLS.T))
    model = fit(X, None)
    assert model.mean_ == RATINGS.mean()
    assert np.array_equal(model.predict(CELLS), fit().predict(CELLS))
    assert model.score(X) == pytest.approx(model.score(CELLS, RATINGS))


def test_columns_are_matched_by_name():
    X = pd.DataFrame(CELLS, columns=["user", "item"])
    model = fit(X)
    assert np.array_equal(model.predict(X[["item", "user"]]), model.predict(CELLS))
    with pytest.raises(ValueError, match="film"):
        model.predict(X.rename(columns={"item": "film"}))


def test_new_ids_may_be_longer_or_larger():
    model = fit([["a", 1], ["b", 2]], [1, 2]).partial_fit([["ab", 2**63 + 1]], [5])
    assert model.user_ids_.tolist() == ["a", "ab", "b"]
    assert model.recommend(["a"], 1)[0].item() == 2**63 + 1


def test_ids_of_the_other_type_are_named():
    model = fit()
    for call in (
        lambda: model.predict([["7", "3"]]),
        lambda: model.recommend(["7"]),
        lambda: model.partial_fit([["7", "3"]], [1]),
    ):
        with pytest.raises(ValueError, match=r"user ids are integers.*text, such as '7'"):
            call()
    with pytest.raises(ValueError, match=r"item ids are text.*integers, such as 3"):
        fit(CELLS.astype(str)).predict([["7", 3]])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2], [None, 2]], [1, 2], "user id is missing in row 1"),
        (np.array([[1, 2], [1, np.nan]]), [1, 2], "item id is missing in row 1"),
        (pd.DataFrame({"u": ["a", None], "i": 1}), [1, 2], "user id is missing in row 1"),
        (pl.DataFrame({"u": [1, 2], "i": [1, None]}), [1, 2], "item id is missing in row 1"),
        ([["a", 1], ["", 1]], [1, 2], "user id is missing in row 1"),
        ([[1, 2], [1, 2.5]], [1, 2], "row 1 is 2.5"),
        ([[1, 2], [1, 2.0**60]], [1, 2], "too large to be exact"),
        ([["user", 2], [1, 2]], [1, 2], "mix text and numbers"),
        ([[1, 2], [1, 3]], [1, np.nan], "rating in row 1 is NaN"),
        ([[1, 2], [1, 3]], [1, None], "rating in row 1 is NaN"),
        ([[1, 2], [1, 3]], [1, "good"], "rating in row 1 is 'good'"),
        ([[1, 2], [1, 3]], [np.inf, 1], "rating in row 0 is inf"),
        ([[1, 2], [1, 3]], np.float32([1e30, 1]), "overflow float32"),
        ([[1, 2], [1, 3]], [1], "2 pairs, but y has 1"),
        ([[1, 2, 3]], None, "two columns"),
        (np.empty((0, 2)), [], "no ratings"),
        (sp.eye_array(2), [1, 2], "leave out y"),
    ],
)
def test_bad_tables_change_nothing(X, y, message):
    model = fit()
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert np.array_equal(model.predict(CELLS), fit().predict(CELLS))


def test_bad_calls():
    with pytest.raises(NotFittedError):
        MatrixFactorization().recommend([1])
    with pytest.raises(ValueError, match="k is 0"):
        fit().recommend([1], 0)
    with pytest.raises(ValueError, match="must be a list"):
        fit().recommend("ann")
    with pytest.raises(ValueError, match="needs solver='als'"):
        fit(implicit=True, solver="sgd")


@pytest.mark.parametrize("options", [{}, {"solver": "sgd"}, {"implicit": True}])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_ratings_that_are_all_zero(options, dtype):
    predicted = fit(y=np.zeros(len(CELLS), dtype), **options).predict(CELLS)
    assert predicted.dtype == dtype
    np.testing.assert_allclose(predicted, 0, atol=1e-6)


def test_a_list_far_longer_than_the_catalogue_is_refused():
    model = MatrixFactorization(2).fit(CELLS, RATINGS)
    for ask in (model.recommend, model.similar_items):
        with pytest.raises(ValueError, match="pass k=8"):
            ask([1], 10**12)


def test_the_choice_of_items_may_be_a_set():
    model = MatrixFactorization(2).fit(CELLS, RATINGS)
    assert set(model.recommend([1], 2, False, items={3, 5})[0][0]) == {3, 5}


@pytest.mark.parametrize("library", [pd, pl])
def test_ids_left_among_the_features_are_not_taken_for_row_numbers(library):
    pairs = library.DataFrame({"user": CELLS[:, 0], "film": CELLS[:, 1]})
    films = library.DataFrame({"film": np.arange(8)[::-1], "length": np.arange(8.0)})
    with pytest.raises(ValueError, match=r"set_index\('film'\)"):
        ContentRecommender().fit(pairs, RATINGS, item_features=films)


@pytest.mark.parametrize("names", [[2023, 2024], [("a", 1), ("a", 2)], [0.5, 1.5]])
def test_names_that_are_not_text_are_matched_too(names):
    X = pd.DataFrame(CELLS, columns=names)
    model, swapped = fit(X), X.iloc[:, ::-1]
    assert np.array_equal(model.predict(swapped), fit().predict(CELLS))
    assert np.array_equal(model.predict(pd.DataFrame(CELLS)), fit().predict(CELLS))
    model.fit(sp.coo_array((RATINGS, CELLS[:, ::-1].T)))  # which forgets the names
    assert np.array_equal(model.predict(swapped), model.predict(CELLS[:, ::-1]))
