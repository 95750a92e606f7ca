import numpy as np
import pytest
import scipy.sparse as sp

from fastml.kernels.unsupervised import kmeans
from fastml.kernels.unsupervised.assignment import assignment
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
@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize(("rows", "columns", "k"), SHAPES)
def test_bounded_passes_match_the_twin(isa, eager_threads, dtype, layout, rows, columns, k):
    """Small whole numbers make every distance exact, and ties common."""
    rng = np.random.default_rng(0)
    X, weights = rng.integers(3, 12, (rows, columns)).astype(float), rng.random(rows)
    points = X[rng.integers(rows, size=k)]
    matrix = sp.csr_array(X.astype(dtype)) if layout == "sparse" else X.astype(dtype)
    frame = kmeans.Frame.around(points, np.dtype(dtype))
    clusters = assignment(matrix, k, frame, weights, 3)
    for share in [1, 0.5, 0.02, 0.002, 0, 0.02]:
        points = points + rng.choice([-0.25, 0.25], points.shape) * (
            rng.random(points.shape) < share
        )
        before, moves = clusters.labels.copy(), clusters.assign(frame.enter(points))
        labels, totals, masses = reference.assign(frame.enter(X), frame.enter(points), weights)
        np.testing.assert_array_equal(clusters.labels, labels)
        np.testing.assert_allclose(clusters.sums, np.column_stack([totals, masses]), atol=1e-9)
        assert moves == (labels != before).sum()
    squares, centres = reference.squared_distances(X, points), clusters.centres
    run, own = slice(rows // 9, rows), clusters.labels[rows // 9 :]
    np.testing.assert_array_equal(kmeans.nearest(matrix, centres, run)[0], labels[run])
    np.testing.assert_array_equal(kmeans.squares(matrix, centres, run), squares[run].T)
    np.testing.assert_array_equal(kmeans.squares(matrix, centres, run, own), squares[run].min(1))


def test_labels_are_exact_where_the_tile_cancels(isa):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(900, 20)) + rng.choice([-1e4, 1e4], (900, 1))).astype(np.float32)
    frame = kmeans.Frame.around(X, X.dtype)
    clusters = assignment(X, 40, frame, None, 1)
    clusters.assign(frame.enter(X[:40]))
    expected = reference.squared_distances(X.astype(float), X[:40]).argmin(1)
    np.testing.assert_array_equal(clusters.labels, expected)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("rows", "columns", "k"), [(9001, 3, 70), (4500, 97, 5)])
def test_sums_have_the_same_bits_on_any_threads(eager_threads, form, rows, columns, k):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(rows, columns)), rng.random(rows)
    frame, found = kmeans.Frame.around(X, X.dtype), set()
    for threads in (1, 3, 17, 64):
        clusters = assignment(form(X), k, frame, weights, threads)
        moves = [clusters.assign(X[:k] + shift * X[k : 2 * k]) for shift in (0, 0.3, 0.31)]
        found.add((*moves, clusters.labels.tobytes(), clusters.sums.tobytes()))
    assert len(found) == 1


@pytest.mark.parametrize("columns", [1, 8, 37])
def test_kept_centres_step_to_their_means(isa, columns):
    rng, kept = np.random.default_rng(0), np.array([True, False, True])
    points, sums = rng.normal(size=(3, columns)), 1 + rng.random((3, columns + 1))
    means = np.where(kept[:, None], sums[:, :-1] / sums[:, -1:], points)
    shift = np.square(means - points).sum()
    assert kmeans.step_to_means(points, sums, kept) == pytest.approx(shift)
    np.testing.assert_array_equal(points, means)
