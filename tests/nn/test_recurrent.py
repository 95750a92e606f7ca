import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import fastml
from fastml import NetClassifier, nn
from fastml.nn._sequences import as_sequences
from fastml.nn.layers.decoder import Attention, Prompt
from tests.nn.checks import (
    TOLERANCE,
    assert_close,
    assert_same_weights,
    check_against_twin,
    check_finite_differences,
    check_gradients,
    joined,
    problem,
    twin_of,
    untrained,
)

CELLS = [nn.RNN, nn.GatedRNN, nn.GRU, nn.LSTM]
DTYPES = ["float32", "float64"]
FIRST = nn.Dense(5, "tanh")  # so that the layer after it owes an input gradient
FEW = [3, 1, 7, 7, 2]
MANY = np.random.default_rng(0).integers(1, 8, 160).tolist()  # over 48 a thread, and 512 rows

Both = nn.Bidirectional
CASES = {
    "activations": (
        [nn.RNN(9, True, "relu"), nn.RNN(4, True, "sigmoid"), nn.RNN(18, False, "identity")],
        (None, 3),
    ),
    "gated activations": (
        [nn.GatedRNN(9, True, name) for name in ("relu", "sigmoid", "identity")],
        (None, 1),
    ),
    "stacked with dropout": (
        [nn.LSTM(17, True), nn.Dropout(0.3), Both(nn.GRU(6, True)), nn.Dropout(0.2), nn.RNN(5)],
        (None, 4),
    ),
    "normalised": (
        [nn.GaussianNoise(0.1), nn.GRU(7, True), nn.BatchNorm(), nn.LSTM(3), nn.Dropout(0.2)],
        (None, 2),
    ),
    "after relu": ([nn.Dense(20, "relu"), Both(nn.LSTM(4)), nn.Activation("tanh")], (None, 3)),
    "tagger": (
        [nn.Embedding(30, 70), nn.Dropout(0.2), Both(nn.LSTM(9, True)), nn.Dense(4, "softmax")],
        (None,),
    ),
    "embedding alone": ([nn.Embedding(1000, 3)], (None,)),
    "array": ([Both(nn.GatedRNN(5, True)), nn.Dense(2)], (6, 3)),
    "array of tokens": ([nn.Embedding(11, 17), nn.GRU(5)], (6,)),
    "flat tokens": ([nn.Embedding(11, 5), nn.Flatten(), nn.Dense(3)], (4,)),
    "after convolution": ([nn.Conv1D(6, 3, activation="tanh"), nn.LSTM(7)], (9, 2)),
    "before convolution": ([Both(nn.GRU(5, True)), nn.Conv1D(4, 3, padding="same")], (7, 2)),
    "flattened": ([nn.RNN(5, True), nn.Flatten(), nn.Dense(3)], (6, 2)),
    "after reshape": ([nn.Dense(12, "tanh"), nn.Reshape((4, 3)), nn.LSTM(5)], (7,)),
}


def case_problem(case, lengths, **options):
    layers, shape = CASES[case]
    loss = "log_loss" if case == "tagger" else "squared_error"
    return problem(layers, shape, lengths if shape[0] is None else len(lengths), loss, **options)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("units", [1, 15, 17, 33, 128])
@pytest.mark.parametrize("cell", CELLS)
def test_cell_agrees_with_twin(cell, units, dtype, isa, eager_threads):
    for layers, lengths, n_jobs in [
        ([cell(units)], FEW, 1),
        ([FIRST, cell(units, True)], FEW, 2),
        ([FIRST, Both(cell(units))], FEW, 3),
        ([Both(cell(units, True))], MANY if units < 128 else [4], 1 + units % 3),
    ]:
        check_against_twin(*problem(layers, (None, 3), lengths, dtype=dtype, n_jobs=n_jobs))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("inputs", "units"), [(260, 5), (5, 90), (260, 90)])
def test_wide_layers_on_many_rows(inputs, units, dtype, isa, eager_threads):
    layers = [nn.Dense(inputs, "tanh"), nn.GRU(units, True)]
    check_against_twin(*problem(layers, (None, 2), MANY, dtype=dtype, n_jobs=2))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("case", CASES)
def test_network_agrees_with_twin(case, dtype, isa, eager_threads):
    for lengths, n_jobs in [(FEW, 1), (MANY, 3)]:
        weights = np.random.default_rng(0).random(len(lengths))
        check_against_twin(*case_problem(case, lengths, dtype=dtype, n_jobs=n_jobs), weights)


@pytest.mark.parametrize("case", CASES)
def test_network_agrees_with_finite_differences(case):
    check_finite_differences(*case_problem(case, FEW))


@pytest.mark.parametrize("every_step", [False, True])
@pytest.mark.parametrize("cell", CELLS)
def test_cell_agrees_with_finite_differences(cell, every_step):
    layers = [FIRST, cell(6, True), Both(cell(3, every_step))]
    check_finite_differences(*problem(layers, (None, 2), FEW))


@pytest.mark.parametrize("lengths", [[1], [1, 1, 1], [10_000, 1]], ids=str)
@pytest.mark.parametrize("cell", CELLS)
def test_shortest_and_longest_sequences(cell, lengths):
    net, X, y = problem([cell(3, True)], (None, 2), lengths)
    check_gradients(net, net.loss_and_gradients(X, y), twin_of(net).loss_and_gradients(X, y))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("cell", CELLS)
def test_output_is_the_same_alone_as_in_a_batch(cell, dtype, isa):
    layers = [cell(17, True), Both(cell(33, True))]
    net, X, _ = problem(layers, (None, 5), MANY, dtype=dtype)
    for sequence, output in list(zip(X, net.forward(X), strict=True))[::13]:
        np.testing.assert_array_equal(net.forward([sequence])[0], output)


@pytest.mark.parametrize("lengths", [FEW, MANY], ids=["few", "many"])
@pytest.mark.parametrize("cell", CELLS)
def test_same_bits_on_any_number_of_threads(cell, lengths, isa, eager_threads):
    layers = [nn.Embedding(40, 19), cell(70, True), nn.Dropout(0.2), Both(cell(17)), nn.Dense(2)]
    results = []
    for n_jobs in (1, 2, 3):
        net, X, y = problem(layers, (None,), lengths, dtype="float32", n_jobs=n_jobs)
        results.append((net.forward(X), *net.loss_and_gradients(X, y)))
    np.testing.assert_equal(results[1:], [results[0]] * 2)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("lengths", "n_jobs"), [(FEW, 1), (MANY, 3)], ids=["few", "many"])
@pytest.mark.parametrize("attends", [False, True])
def test_decoder_agrees_with_twin(attends, lengths, n_jobs, dtype, isa, eager_threads):
    encoder = [nn.Embedding(9, 6), Both(nn.GRU(35, attends)), nn.Dense(67, "sigmoid")]
    decoder = [nn.Dropout(0.2), nn.LSTM(10, True), *[nn.Dense(67, "tanh"), Attention()] * attends]
    layers = [*encoder, Prompt(7), *decoder, nn.Dense(7, "softmax")]
    net, sources, _ = problem(layers, (None,), lengths, "log_loss", dtype, n_jobs=n_jobs)
    rng = np.random.default_rng(0)
    prompts, y = ([rng.integers(7, size=9 - length) for length in lengths] for _ in range(2))
    X = as_sequences(sources, net.dtype)._replace(prompts=as_sequences(prompts, net.dtype))
    expected = twin_of(net).loss_and_gradients(list(zip(sources, prompts, strict=True)), y)
    check_gradients(net, net.loss_and_gradients(X, y), expected)
    if dtype == "float64" and lengths is FEW:
        check_finite_differences(net, X, y)


OPTIMIZERS = [
    nn.SGD(0.1, weight_decay=0.1),
    nn.SGD(0.05, 0.9, True),
    nn.Adagrad(0.05),
    nn.RMSprop(0.01),
    nn.Adadelta(),
    nn.Adam(0.01, weight_decay=0.5),
    nn.Adam(0.01, weight_decay=0.5, clip_norm=0.1),
    nn.SGD(0.1, 0.9, clip_norm=0.1),
]


@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=repr)
def test_training_agrees_with_twin_and_leaves_unseen_tokens(optimizer, isa, eager_threads):
    rng = np.random.default_rng(0)
    X, y = [rng.integers(50, size=length) for length in MANY[:30]], np.arange(30) % 3
    layers = [nn.Embedding(60, 67), nn.Dropout(0.1), Both(nn.GRU(5))]
    model = NetClassifier(layers, optimizer=optimizer, epochs=2, batch_size=7, dtype="float64")
    model.set_params(random_state=0, n_jobs=3).fit(X, y)
    start, weights = untrained(model, X, y), model.network_.get_weights()
    twin = twin_of(start).fit(X, y, optimizer, 2, 7)
    assert_close(model.loss_curve_, twin.loss_curve, 1e-9)
    for name, weight in weights.items():
        assert_close(weight, twin.weights[name], 1e-8, name)
    np.testing.assert_array_equal(weights["0.weight"][50:], start.get_weights()["0.weight"][50:])
    assert_same_weights(model, clone(model).set_params(n_jobs=1).fit(X, y))


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def in_pytorch(torch, layer, weights):
    """Layer 0 as a function of an input and a state, on tensors in fastml's layout."""
    cell = getattr(layer, "layer", layer)
    module = getattr(torch.nn, type(cell).__name__)(
        len(weights["0.input_weight"]), cell.units, bidirectional=cell is not layer
    ).double()

    def run(*arguments):
        parameters = {}
        for prefix, suffix in [("0.", "l0"), ("0.reverse_", "l0_reverse")][: 1 + (cell != layer)]:
            bias = weights[f"{prefix}bias"]
            parameters |= {
                f"weight_ih_{suffix}": weights[f"{prefix}input_weight"].T,
                f"weight_hh_{suffix}": weights[f"{prefix}state_weight"].T,
                f"bias_ih_{suffix}": bias,
                f"bias_hh_{suffix}": weights.get(f"{prefix}state_bias", torch.zeros_like(bias)),
            }
        return torch.func.functional_call(module, parameters, arguments)

    return run


def tensors_of(torch, net):
    return {name: torch.tensor(w, requires_grad=True) for name, w in net.get_weights().items()}


@pytest.mark.parametrize("cell", [nn.RNN, nn.GRU, nn.LSTM])
@given(
    units=st.integers(1, 40),
    features=st.integers(1, 20),
    lengths=st.lists(st.integers(1, 12), min_size=1, max_size=9),
    every_step=st.booleans(),
    both_ways=st.booleans(),
)
def test_agrees_with_pytorch(torch, cell, units, features, lengths, every_step, both_ways):
    layer = Both(cell(units, every_step)) if both_ways else cell(units, every_step)
    net, X, y = problem([layer], (None, features), lengths)
    weights, packing = tensors_of(torch, net), torch.nn.utils.rnn
    packed = packing.pack_sequence([torch.tensor(x) for x in X], enforce_sorted=False)
    steps, last = in_pytorch(torch, layer, weights)(packed)
    if every_step:
        output = torch.cat(packing.unpack_sequence(steps))
    else:
        output = torch.hstack(list(last[0] if cell is nn.LSTM else last))
    loss = ((output - torch.tensor(joined(y))) ** 2).sum() / len(X)
    loss.backward()
    assert_close(joined(net.forward(X)), output.detach().numpy(), TOLERANCE["float64"])
    expected = loss.item(), {name: weight.grad.numpy() for name, weight in weights.items()}
    check_gradients(net, net.loss_and_gradients(X, y), expected)


@pytest.mark.parametrize("samples", [1, 5])
@pytest.mark.parametrize("cell", [nn.RNN, nn.GRU, nn.LSTM])
def test_truncation_agrees_with_pytorch(torch, cell, samples, eager_threads):
    rng, layer = np.random.default_rng(0), cell(17, True)
    X, y = rng.normal(size=(samples, 23, 3)), rng.normal(size=(samples, 23, 2))
    model = fastml.SequenceRegressor([layer], optimizer=nn.SGD(0.01, 0.9), epochs=2, truncate=5)
    model.set_params(batch_size=samples, shuffle=False, dtype="float64", random_state=0, n_jobs=2)
    model.fit(list(X), list(y))

    weights = tensors_of(torch, untrained(model, list(X), list(y)))
    run, optimizer = in_pytorch(torch, layer, weights), torch.optim.SGD(weights.values(), 0.01, 0.9)
    inputs, targets = (torch.tensor(array).transpose(0, 1).split(5) for array in (X, y))
    for _ in range(2):
        state = None
        for x, target in zip(inputs, targets, strict=True):
            steps, state = run(x, state)
            state = tuple(s.detach() for s in state) if cell is nn.LSTM else state.detach()
            output = steps @ weights["1.weight"] + weights["1.bias"]
            optimizer.zero_grad()
            (((output - target) ** 2).sum() / samples).backward()
            optimizer.step()
    for name, weight in model.network_.get_weights().items():
        assert_close(weight, weights[name].detach().numpy(), 1e-10, name)
