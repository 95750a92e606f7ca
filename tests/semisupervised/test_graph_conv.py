import numpy as np
import pytest
import scipy.sparse as sp

from fastml import GraphConvClassifier
from fastml.reference.unsupervised.propagation import convolve
from fastml.semisupervised import _convolution


@pytest.fixture(scope="module")
def communities():
    """Three communities, whose features alone say little, with 10 labels each."""
    rng = np.random.default_rng(0)
    truth = np.arange(300) % 3
    edges = np.triu(rng.random((300, 300)) < np.where(truth[:, None] == truth, 0.1, 0.003), 1)
    X = np.eye(3, 5)[truth] + rng.normal(size=(300, 5))
    return X, np.where(np.arange(300) < 30, truth, -1), sp.csr_array(edges | edges.T), truth


def test_learns_from_the_given_graph(communities):
    X, y, graph, truth = communities
    model = GraphConvClassifier(random_state=0).fit(X, y, graph)
    blind = GraphConvClassifier(random_state=0).fit(X, y, sp.csr_array(graph.shape))
    assert np.mean(model.transduction_ == truth) > 0.95
    assert np.mean(blind.transduction_ == truth) < 0.7
    np.testing.assert_array_equal(model.predict(X), model.transduction_)
    order = np.random.default_rng(0).permutation(300)
    moved = model.predict_proba(X[order], graph[order][:, order])
    np.testing.assert_allclose(moved, model.label_distributions_[order], atol=1e-5)
    with pytest.raises(ValueError, match="other rows need theirs"):
        model.predict(X[order])


@pytest.mark.parametrize("hidden", [(), 7, (6, 5)])
def test_agrees_with_its_twin_on_a_weighted_directed_graph(communities, hidden):
    X, y, *_ = communities
    graph = sp.random_array((300, 300), density=0.02, rng=0)
    model = GraphConvClassifier(hidden, epochs=5, dtype="float64").fit(X, y, graph)
    expected = np.exp(convolve(graph.toarray(), X, model.coefs_, model.intercepts_))
    np.testing.assert_allclose(model.label_distributions_, expected)


@pytest.mark.parametrize("dropout", [0, 0.4])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_gradients_match_finite_differences(dropout, layout, monkeypatch):
    monkeypatch.setattr(_convolution, "_PIECE_ROWS", 7)
    rng = np.random.default_rng(0)
    X, graph = rng.normal(size=(60, 3)), sp.random_array((60, 60), density=0.03, rng=rng)
    S, _ = GraphConvClassifier()._normalised(X, graph)
    nodes, codes = np.arange(0, 60, 6), rng.integers(3, size=10)
    layers = [(rng.normal(size=s), rng.normal(size=s[1])) for s in [(3, 4), (4, 2), (2, 3)]]
    objective = _convolution.Objective(S, layout(X), nodes, codes, 3, 1)
    whole = convolve(graph.toarray(), X, *zip(*layers, strict=True))
    assert objective.loss(layers) == pytest.approx(-whole[nodes, codes].mean())

    def evaluate():
        return objective.loss_and_gradients(layers, dropout, np.random.default_rng(1))

    loss, gradients = evaluate()
    for array, gradient in zip(sum(layers, ()), sum(gradients, ()), strict=True):
        direction = rng.normal(size=array.shape)
        array += 1e-7 * direction
        assert (evaluate()[0] - loss) / 1e-7 == pytest.approx(np.vdot(gradient, direction), 1e-3)
        array -= 1e-7 * direction


def test_a_new_row_is_a_node_that_hears_its_nearest():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(40, 3)), rng.normal(size=(1, 3))
    model = GraphConvClassifier(5, n_neighbors=4, epochs=3, dtype="float64")
    model.fit(X, np.arange(40) % 4 - 1)
    nearest = np.square(np.vstack([X, new])[:, None] - X).sum(axis=2).argsort(axis=1)[:, :4]
    graph = np.zeros((41, 41))
    np.put_along_axis(graph, nearest, 1, axis=1)
    graph[:40, :40] = np.maximum(graph, graph.T)[:40, :40]
    expected = np.exp(convolve(graph, np.vstack([X, new]), model.coefs_, model.intercepts_))
    np.testing.assert_allclose(model.label_distributions_, expected[:40])
    np.testing.assert_allclose(model.predict_proba(new), expected[40:])


def test_validation_labels_keep_the_best_epoch(communities):
    X, y, graph, truth = communities
    y_val = np.where(np.arange(300) >= 200, (truth + (np.arange(300) >= 270)) % 3, -1)
    model = GraphConvClassifier(random_state=0).fit(X, y, graph, y_val=y_val)
    assert model.n_iter_ < 200
    loss = -np.log(model.label_distributions_[np.arange(200, 300), y_val[200:]]).mean()
    assert loss == pytest.approx(min(model.validation_loss_curve_), 1e-5)


def test_refuses_bad_graphs(communities):
    X, y, graph, _ = communities
    broken = graph.astype(float)
    broken.indices[0] = 300
    for bad, message in [
        (graph[:9], "has shape"),
        (graph * -1.0, "less than 0"),
        (graph * np.nan, "NaN"),
        (graph * 1e308, "overflow"),
        (broken, "malformed"),
    ]:
        with pytest.raises(ValueError, match=message):
            GraphConvClassifier().fit(X, y, bad)


def test_divergence_raises(communities):
    X, y, graph, _ = communities
    with pytest.raises(FloatingPointError, match="diverged"):
        GraphConvClassifier().fit(X * 1e30, y, graph)
