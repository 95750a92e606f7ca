"""Attention across blocks of scores, and in streams. tests/nn/cases.py has its other checks."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastml import NetClassifier, NetRegressor, SequenceRegressor, SequenceTagger, nn
from fastml.nn.graph.passes import Purpose, lower
from tests.checks import peak_bytes
from tests.nn.checks import assert_close, check_against_twin, check_backward, joined, problem

CAUSAL = nn.TransformerBlock(2, causal=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("heads", "depth"), [(1, 1), (3, 7), (2, 32), (1, 83)])
def test_long_sequences_agree_with_twin(heads, depth, causal, dtype, isa, eager_threads):
    layers, shape = [nn.SelfAttention(heads, causal)], (None, heads * depth)
    net, X, y = problem(layers, shape, [401, 1, 192, 49], dtype=dtype, n_jobs=5)
    X[0] *= 3  # so that later blocks raise the top, and the shares are far from even
    check_against_twin(net, X, y)
    check_backward(net, X, y)


@given(
    st.lists(st.integers(1, 70), min_size=1, max_size=4),
    st.integers(1, 5),
    st.integers(1, 20),
    st.booleans(),
    st.integers(2, 64),
)
def test_any_shape_on_any_threads(eager_threads, lengths, heads, depth, causal, n_jobs):
    layers = [nn.PositionEmbedding(70), nn.TransformerBlock(heads, 5, causal, epsilon=0.1)]
    net, X, y = problem(layers, (None, heads * depth), lengths, n_jobs=1)
    check_against_twin(net, X, y)
    alone = net.forward(X), net.loss_and_gradients(X, y)
    net.n_jobs = n_jobs
    np.testing.assert_equal((net.forward(X), net.loss_and_gradients(X, y)), alone)
    assert_array_equal(net.forward(X[-1:])[0], alone[0][-1])


def test_huge_scores_pick_one_value():
    net = nn.Network([nn.SelfAttention(1)], (None, 1))
    net.set_weights({"0.0.weight": [[1e4, 1e4, 1]], "0.2.weight": [[1]]})
    x = np.sin(np.arange(1, 300.0)).round(1) + 0.01
    assert_close(net.forward([x])[0].ravel(), np.where(x > 0, x.max(), x.min()), 1e-6)


def test_memory_is_linear_in_the_length():
    def peak(steps):
        net, X, y = problem([CAUSAL], (None, 8), [steps], dtype="float32", n_jobs=1)
        return peak_bytes(lambda: net.loss_and_gradients(X, y))

    assert peak(4000) < 4.1 * peak(1000) < 4000**2 * 4


@pytest.mark.parametrize("purpose", [Purpose.TRAINING, Purpose.PREDICTION])
def test_a_block_is_fused(purpose):
    nodes = lower(nn.Network([CAUSAL], (None, 8))._graph, purpose).nodes
    kernels = [node.operation._kernel(node)[0] for node in nodes]
    assert " ".join(kernels) == "LayerNorm Dense SelfAttention Dense LayerNorm Dense Dense"


@pytest.mark.parametrize(
    ("first", "length", "slide"),
    [
        (nn.PositionEmbedding(7), 7, 4),
        (nn.PositionEmbedding(5, slide=1), 5, 1),
        (nn.PositionEmbedding(1), 1, 1),
        (nn.PositionEmbedding(140, slide=9), 140, 9),
        (nn.GRU(6, return_sequences=True), 999, 0),
    ],
)
def test_a_stream_gives_the_output_for_its_window(first, length, slide, isa):
    net, X, _ = problem([first, CAUSAL, CAUSAL], (None, 6), [155] * 3, dtype="float32")
    stream, X, start = net.stream(3), np.array(X), 0
    for t in range(X.shape[1]):
        start += slide * (t - start == length)
        assert_array_equal(stream.step(X[:, t]), net.forward(X[:, start : t + 1])[:, -1])


def test_a_stream_can_be_forked_and_survives_bad_steps():
    net, (x,), _ = problem([nn.PositionEmbedding(4), CAUSAL], (None, 6), [12], dtype="float32")
    stream = net.stream()
    expected = [stream.step(step) for step in x]
    for cut in range(7):
        stream.reset()
        for step in x[:cut]:
            stream.step(step)
        state, fork = stream.state, copy.copy(stream)
        with pytest.raises(FloatingPointError):
            stream.step(np.arange(6) * 6e37)
        assert_array_equal([stream.step(step) for step in x[cut:]], expected[cut:])
        stream.state = state
        for other in stream, fork:
            assert_array_equal([other.step(step) for step in x[cut:]], expected[cut:])
    with pytest.raises(ValueError, match="shaped as one that the stream gave"):
        stream.state = np.zeros((1, 5 * 6))


def tokens(count, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.integers(5, size=rng.integers(2, 9)) for _ in range(count)]


@pytest.mark.parametrize("kind", [NetClassifier, NetRegressor, SequenceTagger, SequenceRegressor])
def test_estimators_learn_what_needs_attention_and_positions(kind):
    stepwise = kind in (SequenceTagger, SequenceRegressor)
    layers = [nn.Embedding(5, 16), nn.PositionEmbedding(8), nn.TransformerBlock(2)]
    layers += [] if stepwise else [nn.GlobalAvgPool()]

    def second(X):
        return [np.full(len(x), x[1]) if stepwise else x[1] for x in X]

    X, X_test = tokens(1500), tokens(100, 1)
    optimizer = nn.Adam(1e-2, schedule=nn.CosineDecay())
    model = kind(layers, optimizer=optimizer, epochs=8, batch_size=16, random_state=0)
    assert model.fit(X, second(X)).score(X_test, second(X_test)) > 0.98
    message = r"Sequence 1 of X has 9 steps, but PositionEmbedding \(layer 1\) has max_length=8"
    with pytest.raises(ValueError, match=message):
        model.predict([X[0], np.zeros(9)])
    assert len(joined(model.predict([np.zeros(8)]))) == (8 if stepwise else 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.SelfAttention(0), "heads=0"),
        (lambda: nn.TransformerBlock(2, dropout=1), "dropout=1"),
        (lambda: nn.PositionEmbedding(4, slide=5), "slide=5"),
        (lambda: nn.Network([CAUSAL], (None, 5)), r"Block \(layer 0\) .* the 5 features"),
        (lambda: nn.Network([CAUSAL], (4, 4, 2)), "Reshape"),
        (lambda: nn.Network([nn.PositionEmbedding(3), nn.Flatten()], (4, 2)), "max_length=3"),
        (lambda: nn.Network([nn.SelfAttention(1)], (None, 2)).stream(), "Give it causal=True"),
        (
            lambda: SequenceTagger([CAUSAL], truncate=2).fit([np.ones((3, 2))], [[0, 1, 0]]),
            "Leave truncate out",
        ),
    ],
)
def test_what_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
