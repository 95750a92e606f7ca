import numpy as np
import pytest

from fastml.kernels.linear.scores import GROUP, score_rows


def score(X, weights, intercepts):
    scores, winners = np.empty((len(X), len(weights)), X.dtype), np.empty(len(X), np.intp)
    return score_rows(X, weights, intercepts, scores, winners), scores, winners


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 7, 8, 15, 16, 17, 100])
def test_scores_match_numpy_for_every_number_of_models(columns, dtype):
    rng = np.random.default_rng(0)
    for models in [*range(1, GROUP + 2), 2 * GROUP, 3 * GROUP + 5]:
        shapes = (9, columns), (models, columns), models
        X, weights, intercepts = (rng.normal(size=shape).astype(dtype) for shape in shapes)
        finite, scores, winners = score(X, weights, intercepts)
        assert finite
        expected = X.astype(float) @ weights.T + intercepts
        np.testing.assert_allclose(scores, expected, atol=100 * np.finfo(dtype).eps)
        np.testing.assert_array_equal(winners, scores.argmax(1) if models > 1 else scores[:, 0] > 0)


def test_a_row_does_not_see_the_next_one():
    X = np.array([[1.0, 2, 3], [np.inf, 0, 0]])
    finite, scores, _ = score(X, np.ones((1, 3)), np.zeros(1))
    assert not finite
    assert scores[0, 0] == 6


def test_the_first_of_equal_scores_wins():
    assert score(np.ones((1, 2)), np.ones((7, 2)), np.zeros(7))[2] == [0]
