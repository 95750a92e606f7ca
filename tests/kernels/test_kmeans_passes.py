import numpy as np
import pytest
import scipy.sparse as sp

from fastml.kernels.unsupervised import kmeans
from fastml.reference.unsupervised import kmeans as reference

SHAPES = [
    (1, 1, 1),
    (25, 3, 2),
    (700, 2, 70),
    (1100, 17, 17),
    (600, 67, 33),
    (530, 161, 130),
    (540, 23, 400),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", ["groups", "one group", "sparse"])
@pytest.mark.parametrize(("rows", "columns", "k"), SHAPES)
def test_bounded_passes_match_the_twin(isa, dtype, layout, rows, columns, k):
    """Small whole numbers make every distance exact, and ties common."""
    rng = np.random.default_rng(0)
    X, weights = rng.integers(3, 12, (rows, columns)).astype(float), rng.random(rows)
    points = X[rng.integers(rows, size=k)]
    matrix = sp.csr_array(X.astype(dtype)) if layout == "sparse" else X.astype(dtype)
    frame = kmeans.Frame.around(points, np.dtype(dtype))
    bounds = kmeans.no_bounds(matrix, k, once=layout == "one group")
    sums, centres = np.zeros((k, columns + 1)), None
    for share in [1, 0.5, 0.02, 0.002, 0, 0.02]:
        points = points + rng.choice([-0.25, 0.25], points.shape) * (
            rng.random(points.shape) < share
        )
        old, centres = centres, kmeans.prepare(matrix, frame.enter(points), frame)
        before, drifted = bounds.labels.copy(), kmeans.drifts(old, centres, bounds.lower.shape[1])
        moves = kmeans.assign(matrix, centres, bounds, drifted, weights, sums)
        labels, totals, masses = reference.assign(frame.enter(X), frame.enter(points), weights)
        np.testing.assert_array_equal(bounds.labels, labels)
        np.testing.assert_allclose(sums, np.column_stack([totals, masses]), atol=1e-9)
        assert moves == (labels != before).sum()
    squares = reference.squared_distances(X, points)
    np.testing.assert_array_equal(kmeans.squares(matrix, centres), squares.T)
    np.testing.assert_array_equal(kmeans.squares(matrix, centres, bounds.labels), squares.min(1))


def test_labels_are_exact_where_the_tile_cancels(isa):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(900, 20)) + rng.choice([-1e4, 1e4], (900, 1))).astype(np.float32)
    frame, bounds = kmeans.Frame.around(X, X.dtype), kmeans.no_bounds(X, 40)
    kmeans.assign(X, kmeans.prepare(X, frame.enter(X[:40]), frame), bounds)
    expected = reference.squared_distances(X.astype(float), X[:40]).argmin(1)
    np.testing.assert_array_equal(bounds.labels, expected)
