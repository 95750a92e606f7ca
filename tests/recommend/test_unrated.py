"""The empty rows and columns of a sparse matrix."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastml
from fastml import ContentRecommender, MatrixFactorization

RNG = np.random.default_rng(0)
TABLE = RNG.integers(1, 6, (12, 10)) * (RNG.random((12, 10)) < 0.7)
TABLE[[4, 11]], TABLE[:, [2, 9]] = 0, 0
PAIRS, RATINGS, EVERY = np.argwhere(TABLE), TABLE[TABLE > 0], np.argwhere(TABLE >= 0)


@pytest.mark.parametrize("options", [{}, {"solver": "sgd"}, {"implicit": True}])
def test_they_are_known_and_score_as_strangers(options, tmp_path):
    model = MatrixFactorization(3, random_state=0, **options).fit(sp.csr_array(TABLE))
    plain = MatrixFactorization(3, random_state=0, **options).fit(PAIRS, RATINGS)
    fastml.save(model, tmp_path / "model")
    model = fastml.load(tmp_path / "model")
    assert_array_equal(model.user_ids_, range(12))
    assert_array_equal(model.item_ids_, range(10))
    assert_allclose(model.predict(EVERY), plain.predict(EVERY))
    items, scores = model.recommend([0], 2, items=[9, 2])
    assert items.tolist() == [[2, 9]]
    assert_allclose(scores[0], plain.predict([[0, 2], [0, 9]]))
    assert not model.similar_items([2], 3)[1].any()

    late = [[0, 2], [1, 2], [4, 2], [4, 3]], [5, 4, 5, 1]
    before = model.predict([[0, 2]])
    assert_allclose(
        model.partial_fit(*late).predict(EVERY), plain.partial_fit(*late).predict(EVERY), atol=1e-12
    )
    assert model.predict([[0, 2]]) != before


def test_a_larger_matrix_adds_its_own():
    model = MatrixFactorization(3).fit(PAIRS, RATINGS)
    model.partial_fit(sp.coo_array(([5], ([0], [1])), shape=(14, 13)))
    assert model.user_factors_.shape == (14, 3)
    assert model.recommend([13], 1, items=[12])[1].item() == model.mean_


def test_the_content_recommender_needs_features_for_items_only():
    model = ContentRecommender().fit(sp.csr_array(TABLE), item_features=np.eye(9))
    assert (len(model.user_ids_), len(model.item_ids_)) == (12, 9)
    assert_array_equal(*model.recommend([4, -1], 3)[1])


def test_the_gaps_between_raw_ids_take_no_memory():
    X = sp.coo_array((RATINGS, (PAIRS * [1, 10**11]).T), shape=(12, 10**12))
    model = MatrixFactorization(3).fit(X)
    assert (len(model.user_ids_), len(model.item_ids_)) == (12, 8)
