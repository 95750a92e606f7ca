import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, ndtr

from fastml import nn
from tests.nn.checks import check_against_twin, check_finite_differences, problem

SMOOTH = [None, "relu", "sigmoid", "tanh", "softmax", "gelu", "silu"]
CASES = {
    **{f"dense-{a}": ([nn.Dense(37, a), nn.Dense(5, a)], 19) for a in SMOOTH},
    **{f"alone-{a}": ([nn.Dense(21), nn.Activation(a), nn.Dense(3)], 7) for a in SMOOTH},
    "step": ([nn.Dense(9, "step"), nn.Dense(3)], 7),
    "wide": ([nn.Dense(131, "tanh"), nn.Dense(300, "tanh"), nn.Dense(2)], 333),
    "one unit": ([nn.Dense(1, "tanh"), nn.Dense(1)], 1),
    "dropout": ([nn.Dropout(0.2), nn.Dense(45, "tanh"), nn.Dropout(0.5), nn.Dense(3)], 11),
    "noise": ([nn.GaussianNoise(0.3), nn.Dense(7, "tanh"), nn.GaussianNoise(1), nn.Dense(3)], 5),
    "batch norm": ([nn.Dense(41), nn.BatchNorm(), nn.Activation("tanh"), nn.Dense(3)], 6),
    "batch norm first": ([nn.BatchNorm(), nn.Dense(3, "tanh"), nn.BatchNorm()], (4, 70)),
    "last axis": ([nn.Dense(5, "tanh"), nn.Flatten(), nn.Dense(3)], (3, 4, 2)),
    "reshape": ([nn.Dense(36, "sigmoid"), nn.Reshape((-1, 3)), nn.Dense(2)], 5),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_twin(case, dtype, isa, eager_threads):
    for samples, n_jobs in (3, 1), (77, 3):
        check_against_twin(*problem(*CASES[case], samples, dtype=dtype, n_jobs=n_jobs))


@pytest.mark.parametrize("case", CASES)
def test_gradients_agree_with_finite_differences(case):
    check_finite_differences(*problem(*CASES[case]))


@pytest.mark.parametrize(
    ("loss", "last"),
    [
        ("squared_error", nn.Dense(19)),
        ("half_squared_error", nn.Dense(3, "sigmoid")),
        ("log_loss", nn.Dense(19)),
        ("log_loss", nn.Dense(3, "softmax")),
        ("log_loss", nn.Dense(19, "sigmoid")),
        ("log_loss", nn.Dense(1)),
        ("binary_log_loss", nn.Dense(4)),
        ("poisson", nn.Dense(19)),
        ("absolute_error", nn.Dense(19)),
        (nn.Huber(0.4), nn.Dense(19)),
        (nn.Quantile(0.9), nn.Dense(3, "tanh")),
    ],
)
def test_losses(loss, last, isa):
    net, X, y = problem([nn.Dense(6, "tanh"), last], 4, 13, loss)
    check_against_twin(net, X, y, sample_weight=np.arange(13.0))
    check_finite_differences(net, X, y)


@given(st.lists(st.integers(1, 150), min_size=2, max_size=4), st.integers(1, 70), st.integers(1, 3))
def test_any_widths(eager_threads, widths, samples, n_jobs):
    layers = [nn.Dense(units, "tanh") for units in widths[1:]]
    check_against_twin(*problem(layers, widths[0], samples, n_jobs=n_jobs))


def test_loss_is_the_mean_over_rows_of_the_sum_over_outputs():
    net = nn.Network([nn.Dense(2)], 1, dtype="float64")
    net.set_weights({"0.weight": [[1, 2]]})
    loss, gradients = net.loss_and_gradients([[1], [2]], np.zeros((2, 2)))
    assert loss == (1 + 4 + 4 + 16) / 2
    assert gradients["0.weight"].tolist() == [[5, 10]]


def test_log_loss_stays_exact_where_softmax_saturates():
    net = nn.Network([nn.Dense(3, "softmax")], 1, "log_loss")
    net.set_weights({"0.weight": [[1000, 0, -1000]]})
    assert net.loss_and_gradients([[1]], [2])[0] == pytest.approx(2000)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_vector_tanh_and_sigmoid_are_accurate(dtype, isa):
    x = np.concatenate([np.linspace(-30, 30, 4001), np.logspace(-20, 30, 200)]).astype(dtype)
    exact = x.astype(np.longdouble)
    for name, expected in ("tanh", np.tanh(exact)), ("sigmoid", 1 / (1 + np.exp(-exact))):
        actual = nn.Network([nn.Activation(name)], len(x), dtype=dtype).forward(x[None])[0]
        assert (np.abs(actual - expected) <= 4 * np.finfo(dtype).eps * np.abs(expected)).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gelu_and_silu_are_accurate_far_into_their_tails(dtype, isa):
    x = np.concatenate([np.linspace(-8, 8, 4001), [-1e30, -50, 1e-20, 50, 1e30]]).astype(dtype)
    wide, eps = x.astype(float), np.finfo(dtype).eps
    for name, expected in ("gelu", wide * ndtr(wide)), ("silu", wide * expit(wide)):
        actual = nn.Network([nn.Activation(name)], len(x), dtype=dtype).forward(x[None])[0]
        allowed = (8 + 2 * np.minimum(wide**2, 64)) * eps * np.abs(expected) + 1e-7 * (x < -8)
        assert (np.abs(actual - expected) <= allowed).all()


def test_dropout_and_noise_have_the_stated_distributions():
    def seen_by_next_layer(layer):
        net = nn.Network([layer, nn.Dense(1)], 20_000, dtype="float64", random_state=0)
        net.set_weights({"1.weight": np.zeros((20_000, 1))})
        return net.loss_and_gradients(np.ones((1, 20_000)), [-0.5])[1]["1.weight"]

    dropped = seen_by_next_layer(nn.Dropout(0.2))
    assert set(np.unique(dropped)) == {0, 1.25}
    assert (dropped == 0).mean() == pytest.approx(0.2, abs=0.01)
    noisy = seen_by_next_layer(nn.GaussianNoise(0.5))
    assert (noisy.mean(), noisy.std()) == pytest.approx((1, 0.5), abs=0.01)


@pytest.mark.parametrize(
    ("init", "variance"), [("gaussian", 1 / 400), ("he", 2 / 400), ("glorot", 2 / 500)]
)
def test_initial_variance(init, variance):
    weight = nn.Network([nn.Dense(100, init=init)], 400, random_state=0).get_weights()["0.weight"]
    assert weight.var() == pytest.approx(variance, rel=0.03)


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix, np.asfortranarray, np.uint8, list])
@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float32])
def test_any_form_of_input_gives_the_same_bits(form, dtype):
    net = nn.Network([nn.Dense(5, "tanh")], (2, 9), random_state=0)
    X = np.random.default_rng(0).integers(3, size=(30, 18)).astype(dtype)
    np.testing.assert_array_equal(net.forward(form(X)), net.forward(X.reshape(30, 2, 9) * 1.0))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: nn.Dense(0), ValueError, "units=0"),
        (lambda: nn.Dense(2.5), TypeError, "whole number"),
        (lambda: nn.Dense(2, "rleu"), ValueError, "choose one of"),
        (lambda: nn.Dropout(1), ValueError, "below 1"),
        (lambda: nn.Network([nn.Reshape((5,))], 6), ValueError, r"Reshape \(layer 0\) cannot"),
        (lambda: nn.Network([nn.Dense], 6), TypeError, "Layer 0"),
        (lambda: nn.Network([nn.Dense(2)], 6, dtype="int32"), ValueError, "float32"),
        (lambda: nn.Network([nn.Dense(2)], 6).forward(np.ones((2, 5))), ValueError, "takes 6"),
    ],
)
def test_bad_descriptions(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_a_refused_weight_changes_nothing():
    net = nn.Network([nn.Dense(2)], 3, random_state=0)
    for bad in {"0.weight": np.ones((2, 3))}, {"0.weight": np.full((3, 2), 1e300)}, {"1.bias": 0}:
        with pytest.raises(ValueError, match="weight"):
            net.set_weights({"0.bias": [1, 1], **bad})
    assert not net.get_weights()["0.bias"].any()


def test_labels_out_of_range_never_reach_the_kernel():
    net = nn.Network([nn.Dense(3)], 1, "log_loss")
    for label in (3, -1, 0.5):
        with pytest.raises(ValueError, match="class numbers from 0 to 2"):
            net.loss_and_gradients([[1]], [label])
