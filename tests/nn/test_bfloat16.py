"""Products in bfloat16: on the CPU's instructions where it has them, and in every emulation."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import fastml
from fastml import nn
from fastml.kernels import compiled
from fastml.kernels.nn import bfloat16
from fastml.kernels.nn.panels import Panels
from fastml.reference.nn.bfloat16 import product, rounded
from tests.conftest import forget_builds

FLOAT32 = np.dtype(np.float32)


@pytest.fixture
def emulating(monkeypatch):
    monkeypatch.setenv("FASTML_EMULATE_BFLOAT16", "1")
    forget_builds()
    yield
    forget_builds()


@pytest.fixture
def build(isa, emulating):
    if not bfloat16.support():
        pytest.skip("this CPU has AVX-512, but not its bfloat16 instructions")


@pytest.fixture
def rounding(emulating, monkeypatch):
    """The fastest build that rounds."""
    if not bfloat16.support():
        monkeypatch.setenv("FASTML_ISA", "avx2")
        forget_builds()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def network(layers, shape, dtype="bfloat16", n_jobs=None):
    return nn.Network(layers, shape, dtype=dtype, random_state=0, n_jobs=n_jobs)


def error(found, wanted):
    return np.abs(found - wanted).max() / np.abs(wanted).max()


def every_result(net, X):
    output = net.forward(X)
    by_input, by_weights = net.backward(X, normal(*output.shape, seed=1))
    return {"output": output, "input": by_input, **by_weights}


def hard_cases():
    """Every bfloat16 with the tails that decide its rounding: none, either side of a tie, all."""
    tails = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    return (np.arange(1 << 16, dtype=np.uint32) << 16 | tails[:, None]).view(np.float32)


def test_the_twin_rounds_as_pytorch_does_but_for_denormals():
    torch = pytest.importorskip("torch")
    x = hard_cases()
    wanted = torch.from_numpy(x).bfloat16().float().numpy()
    with np.errstate(invalid="ignore"):
        wanted[np.abs(x) < np.finfo(np.float32).tiny] = 0
    np.testing.assert_array_equal(rounded(x), wanted)


def test_every_value_is_rounded_to_the_nearest_even(build):
    x = hard_cases()
    pairs = Panels.of({"x": x}, FLOAT32).pairs("x").view(np.uint16)
    width = compiled.load("primitives", FLOAT32).panel
    halves = pairs.reshape(-1, 3, width, 2).transpose(1, 3, 0, 2).reshape(x.shape)
    np.testing.assert_array_equal((halves.astype(np.uint32) << 16).view(np.float32), rounded(x))


def check_dense(rows, inputs, units):
    net, X, g = (
        network([nn.Dense(units)], inputs),
        normal(rows, inputs),
        normal(rows, units, seed=1),
    )
    net.set_weights({"0.bias": normal(units)})
    found, weight = every_result(net, X), net.get_weights()["0.weight"]
    assert error(found["output"], product(X, weight) + normal(units)) < 3e-6
    assert error(found["input"], product(g, weight.T)) < 3e-6
    assert error(found["0.weight"], product(X.T, g) if rows >= 16 else X.T @ g) < 3e-6
    assert error(found["0.bias"], g.sum(0)) < 3e-6


@pytest.mark.parametrize(
    "sizes", [(1, 64, 64), (7, 65, 97), (101, 129, 65), (201, 531, 67), (33, 271, 529)]
)
def test_dense_products_round_both_operands_and_sum_in_float32(build, sizes):
    check_dense(*sizes)


@given(st.integers(1, 220), st.integers(64, 600), st.integers(64, 300))
def test_dense_products_of_any_size(rounding, rows, inputs, units):
    check_dense(rows, inputs, units)


@pytest.mark.parametrize("rows", [601, 1555])
def test_a_gradient_over_many_rows(build, rows):
    net, X, y = network([nn.Dense(70)], 67), normal(rows, 67), normal(rows, 70, seed=1)
    slope = 2 * (net.forward(X) - y) / rows
    assert error(net.loss_and_gradients(X, y)[1]["0.weight"], product(X.T, slope)) < 1e-3


CONVOLUTIONS = [
    (nn.Conv2D(65, 3, stride=2, padding="same"), (13, 11, 19)),
    (nn.Conv2D(64, 7, stride=2, padding=3, bias=False), (20, 18, 3)),
    (nn.Conv2D(70, 1), (5, 4, 67)),
    (nn.Conv2D(96, 5), (9, 8, 130)),
    (nn.Conv1D(66, 5, padding="same"), (31, 21)),
]


@pytest.mark.parametrize(("layer", "shape"), CONVOLUTIONS, ids=repr)
def test_a_convolution_is_the_exact_one_of_rounded_operands(build, layer, shape):
    net, X = network([layer], shape), normal(3, *shape)
    found, exact = every_result(net, X), net.astype("float64")
    exact.set_weights({"0.weight": rounded(net.get_weights()["0.weight"])})
    g = rounded(normal(*found["output"].shape, seed=1))
    by_input, by_weights = exact.backward(rounded(X), g)
    assert error(found["output"], exact.forward(rounded(X))) < 5e-6
    assert error(found["input"], by_input) < 5e-6
    assert error(found["0.weight"], by_weights["0.weight"]) < 5e-6


def test_a_recurrence_rounds_its_input_and_state_at_every_step(build):
    net, X = network([nn.RNN(65, return_sequences=True)], (3, 71)), normal(5, 3, 71)
    weights, state, states = net.get_weights(), np.zeros((5, 65), np.float32), net.forward(X)
    for t in range(3):
        z = product(X[:, t], weights["0.input_weight"]) + product(state, weights["0.state_weight"])
        state = states[:, t]
        assert error(state, np.tanh(z + weights["0.bias"])) < 5e-6


def test_attention_rounds_queries_keys_shares_and_values(build):
    net, X = network([nn.SelfAttention(1)], (37, 66)), normal(1, 37, 66)
    weights = net.get_weights()
    q, k, v = np.hsplit(product(X[0], weights["0.0.weight"]), 3)
    scores = product(q, k.T) / np.sqrt(66)
    terms = np.exp(scores - scores.max(1, keepdims=True))
    wanted = product(product(terms, v) / terms.sum(1, keepdims=True), weights["0.2.weight"])
    # A few values lie so near a tie that they round the other way.
    assert np.median(np.abs(net.forward(X)[0] - wanted)) < 1e-6


NETWORKS = {
    "dense": ([nn.Dense(131, "tanh"), nn.Residual([nn.Dense(131, "gelu")]), nn.Dense(77)], (65,)),
    "images": (
        [nn.Conv2D(67, 5, activation="tanh"), nn.Conv2D(64, 2), nn.BatchNorm(), nn.GlobalAvgPool()],
        (9, 10, 5),
    ),
    "cells": ([nn.GRU(67, return_sequences=True), nn.Bidirectional(nn.LSTM(65))], (6, 33)),
    "causal": ([nn.TransformerBlock(2, causal=True)], (53, 68)),
    "long": ([nn.SelfAttention(2)], (201, 64)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_values_and_gradients_stay_near_those_of_float64(build, name):
    net = network(*NETWORKS[name])
    X = normal(17 if name == "dense" else 4, *net.input_shape)
    found, exact = every_result(net, X), every_result(net.astype("float64"), X)
    errors = [error(found[key], exact[key]) for key in exact if exact[key].any()]
    assert errors[0] > 1e-4
    assert max(errors) < 0.03
    assert {array.dtype for array in found.values()} == {FLOAT32}


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("clip_norm", [None, 1.0])
def test_training_has_the_same_bits_at_any_thread_count(rounding, eager_threads, name, clip_norm):
    layers, shape = NETWORKS[name]
    X, y = normal(43, *shape), normal(43, seed=1)
    model = nn.NetRegressor(layers, epochs=2, batch_size=21, dtype="bfloat16", random_state=0)
    model.set_params(optimizer=nn.Adam(clip_norm=clip_norm))
    fits = [clone(model).set_params(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3, 4)]
    for fit in fits:
        np.testing.assert_equal(fit.network_.get_weights(), fits[0].network_.get_weights())
        np.testing.assert_array_equal(fit.predict(X), fits[0].predict(X))
        assert_current(fit.network_, X)


def assert_current(net, X):
    """Its rounded weights are those that a new network would make."""
    np.testing.assert_array_equal(net.forward(X), net.astype("bfloat16").forward(X))
    assert error(net.forward(X), net.astype("float32").forward(X)) > 1e-5


def test_the_instructions_and_their_emulation_agree_in_every_bit(emulating, monkeypatch):
    if bfloat16.support() != "native":
        pytest.skip("this CPU lacks the bfloat16 instructions")
    layers, X = (
        [nn.Conv2D(70, 4, activation="relu"), nn.Flatten(), nn.Dense(65)],
        normal(40, 6, 7, 9),
    )
    native = every_result(network(layers, X.shape[1:]), X)
    del native["input"]  # overlapping patches are added in an order that follows the vectors
    monkeypatch.setenv("FASTML_ISA", "avx2")
    forget_builds()
    emulated = every_result(network(layers, X.shape[1:]), X)
    np.testing.assert_equal({name: emulated[name] for name in native}, native)


def test_small_layers_stay_in_float32(rounding):
    layers, X = [nn.Conv2D(6, 3), nn.Flatten(), nn.Dense(10), nn.Dense(20)], normal(30, 8, 8, 2)
    net = network(layers, X.shape[1:])
    np.testing.assert_equal(every_result(net, X), every_result(net.astype("float32"), X))


def test_a_cpu_without_the_instructions_computes_in_float32(monkeypatch, capsys):
    monkeypatch.setattr(bfloat16, "has_bfloat16", lambda: False)
    monkeypatch.delenv("FASTML_EMULATE_BFLOAT16", raising=False)
    net, X = network(*NETWORKS["dense"]), normal(20, 65)
    np.testing.assert_array_equal(net.forward(X), net.astype("float32").forward(X))
    fastml.show_config()
    assert "computed in float32" in capsys.readouterr().out


def test_astype_makes_a_copy_with_the_same_weights(rounding):
    net = network(*NETWORKS["dense"], "float32")
    twin = net.astype("bfloat16")
    assert (net.dtype, twin.dtype, twin.astype(np.float64).dtype) == ("float32", "bfloat16", float)
    np.testing.assert_equal(twin.astype("float32").get_weights(), net.get_weights())
    twin.set_weights({"0.bias": np.ones(131)})
    assert not net.get_weights()["0.bias"].any()
    with pytest.raises(ValueError, match="'float32', 'float64' or 'bfloat16'"):
        net.astype("float16")
    (wide := net.astype(float)).set_weights({"0.bias": np.full(131, 1e300)})
    with pytest.raises(ValueError, match="finite in float32"):
        wide.astype("bfloat16")


def test_new_weights_reach_a_network_that_has_predicted(rounding):
    net, X = network(*NETWORKS["dense"]), normal(20, 65)
    net.forward(X)
    net.set_weights({"0.weight": normal(65, 131)})
    assert_current(net, X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": "lbfgs"},
        {"solver": "sgd"},
        {"early_stopping": True, "learning_rate_init": 0.1},
    ],
)
def test_every_way_to_fit_leaves_the_rounded_weights_current(rounding, digits, options):
    X, X_test, y, _ = digits
    model = nn.MLPClassifier((96, 64), max_iter=8, dtype="bfloat16", random_state=0, **options)
    model.fit(X, y, callback=lambda model: assert_current(model.network_, X_test))
    assert_current(model.network_, X_test)
    model.coefs_ = [2 * weight for weight in model.coefs_]
    assert_current(model.network_, X_test)


def test_sparse_training_reaches_dense_validation(rounding):
    X, y = sp.random(200, 400, 0.01, "csr", np.float32, 0), np.arange(200) % 2
    model = nn.NetClassifier([nn.Dense(64, "relu")], epochs=3, dtype="bfloat16", random_state=0)
    dense = normal(20, 400)
    assert_current(model.fit(X, y, X_val=dense, y_val=y[:20]).network_, dense)


def test_training_can_go_on_in_the_other_precision(rounding, digits):
    X, X_test, y, _ = digits
    model = nn.NetClassifier([nn.Dense(96, "relu")], epochs=1, random_state=0).fit(X, y)
    model.set_params(dtype="bfloat16").partial_fit(X, y)
    assert model.network_.dtype == "bfloat16"
    assert_current(model.network_, X_test)


def test_files_hold_float32_and_remember_the_precision(rounding, digits, tmp_path):
    X, X_test, y, _ = digits
    model = nn.NetClassifier([nn.Dense(96, "relu")], epochs=2, dtype="bfloat16").fit(X, y)
    fastml.save(model, tmp_path / "model")
    for again in fastml.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_equal(again.network_.get_weights(), model.network_.get_weights())
        np.testing.assert_array_equal(again.predict_proba(X_test), model.predict_proba(X_test))
        assert_current(again.network_, X_test)


def test_onnx_has_the_float32_model(rounding, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    net, X = network(*NETWORKS["dense"]), normal(20, 65)
    fastml.to_onnx(net, tmp_path / "net.onnx")
    (found,) = runtime.InferenceSession(tmp_path / "net.onnx").run(None, {"X": X})
    assert error(found, net.astype("float32").forward(X)) < 1e-5


TEXTS = ["a cab", "bad dab", "cad bad cab", "dad"] * 5
CELL = [nn.Embedding(16, 64), nn.LSTM(64, return_sequences=True)]
STEPS = normal(20, 4, 64)
ESTIMATORS = [
    (nn.MLPRegressor(max_iter=1), (STEPS[:, 0], np.arange(20)), "predict"),
    (nn.Autoencoder(epochs=1), (STEPS[:, 0],), "transform"),
    (fastml.SequenceTagger(CELL[1:], epochs=1), (STEPS, STEPS[..., 0] > 0), "predict_proba"),
    (fastml.SequenceRegressor(CELL[1:], epochs=1), (STEPS, STEPS[..., 0]), "predict"),
    (fastml.LanguageModel(CELL, epochs=1), (TEXTS,), "perplexity"),
    (fastml.Seq2Seq(epochs=1), (TEXTS, TEXTS), "predict"),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("model", "data", "method"), ESTIMATORS)
def test_each_estimator_takes_it(rounding, model, data, method):
    plain = clone(model).set_params(random_state=0).fit(*data)
    model = clone(plain).set_params(dtype="bfloat16").fit(*data)
    assert model.network_.dtype == "bfloat16"
    assert 0 < abs(model.loss_ / plain.loss_ - 1) < 0.01
    assert np.shape(getattr(model, method)(data[0])) == np.shape(getattr(plain, method)(data[0]))


def test_a_stream_follows_the_whole_sequence(rounding):
    net, X = network(*NETWORKS["causal"]), normal(1, 53, 68)
    stream = net.stream()
    assert error(np.array([stream.step(x) for x in X[0]]), net.forward(X)[0]) < 0.01


def test_text_vectors_keep_their_direction(rounding, published):
    name = published("sentence-transformers/all-MiniLM-L6-v2")
    texts = ["", "The kettle is on.", "猫が窓のそばで寝ている。", "far too long " * 200]
    plain, found = (
        fastml.TextEncoder(name, dtype=dtype).fit_transform(texts)
        for dtype in ("float32", "bfloat16")
    )
    assert found.dtype == FLOAT32
    assert error(found, plain) > 1e-5
    assert np.einsum("ij,ij->i", found, plain).min() > 0.9999
