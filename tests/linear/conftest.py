import numpy as np
import pytest


@pytest.fixture(scope="session")
def problem():
    """Makes noisy linear data: rows of about unit length, half zeros. No classes is regression."""

    def make(rows=150, columns=19, classes=3, dtype=np.float64, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(rows, columns)) * rng.integers(2, size=(rows, columns))
        scores = X @ rng.normal(size=(columns, classes or 1)) / columns**0.5
        scores += rng.normal(0.5, 0.1, scores.shape)
        y = scores.argmax(axis=1) if classes else scores[:, 0]
        y[:classes] = range(classes)
        return (X * (2 / columns) ** 0.5).astype(dtype), y

    return make


@pytest.fixture(scope="session")
def assert_same_model():
    """Compares weights and intercepts, to a share of the largest; 0 asks for the same bits."""

    def compare(ours, theirs, tolerance=1e-9):
        atol = tolerance * abs(theirs.coef_).max()
        assert theirs.coef_.any()
        np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=0, atol=atol, strict=True)
        np.testing.assert_allclose(ours.intercept_, theirs.intercept_, rtol=0, atol=atol)

    return compare
