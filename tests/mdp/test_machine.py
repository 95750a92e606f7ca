import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy.signal import lfilter

from fastml.mdp import StateMachine
from fastml.reference.mdp import machine as twin

PARITY = [[0, 1], [1, 0]]
TURNSTILE = {
    ("locked", "coin"): "open",
    ("locked", "push"): "locked",
    ("open", "coin"): "open",
    ("open", "push"): "locked",
}
X = np.random.default_rng(0).normal(size=500)  # long enough to take several calls


@njit
def add(state, x):
    return state + x


@given(st.integers(1, 300), st.integers(1, 5), st.integers(1, 200), st.integers(0, 99))
def test_tables_match_the_twin(states, symbols, length, seed):
    rng = np.random.default_rng(seed)
    table, outputs = rng.integers(states, size=(states, symbols)), rng.random((states, 2))
    start, inputs = rng.integers(states), rng.integers(symbols, size=length)
    np.testing.assert_array_equal(
        StateMachine(start, table, outputs).transduce(inputs),
        outputs[twin.walk(table, start, inputs)],
    )


@pytest.mark.parametrize(
    "kind", [list, iter, pd.Series, np.object_, np.bool_, np.uint8, np.float16, np.float64]
)
def test_parity_of_any_kind_of_input(kind):
    machine = StateMachine(0, PARITY, ["even", "odd"])
    assert machine.transduce(kind([1, 0, 1, 1])).tolist() == ["odd", "odd", "even", "odd"]


def test_tables_mix_with_functions():
    bits = (X > 0).astype(">i4")[::-1]
    expected = 10 * (bits.cumsum() % 2)
    for step, output in [(PARITY, lambda s: 10 * s), (lambda s, x: s ^ x, {0: 0, 1: 10})]:
        np.testing.assert_array_equal(StateMachine(0, step, output).transduce(bits), expected)


def test_names():
    inputs = ["push", "coin", "coin", "push"]
    states = StateMachine("locked", TURNSTILE).transduce(inputs)
    assert states.tolist() == ["locked", "open", "open", "locked"]
    machine = StateMachine("open", TURNSTILE, {"open": "go", "locked": 0})
    assert pickle.loads(pickle.dumps(machine)).transduce(inputs).tolist() == [0, "go", "go", 0]


@pytest.mark.parametrize("values", [["a", 1], [("a", 1), ("b", 2)], [(), (1,)], ["a", b"a"]])
def test_states_and_outputs_stay_what_they_are(values):
    first, second = values
    swing = StateMachine(second, {(first, 1): second, (second, 1): first})
    assert swing.transduce([1, 1]).tolist() == values
    assert StateMachine(1, PARITY, values).transduce([1, 1]).tolist() == values


def test_an_integer_start_does_not_round_what_follows():
    machine = StateMachine(0, add)
    np.testing.assert_array_equal(machine.transduce(X), X.cumsum())
    assert machine.transduce([1, 2, 3]).dtype == np.int64
    assert pickle.loads(pickle.dumps(machine)).transduce([2]).tolist() == [2]
    assert machine.transduce([]).shape == (0,)


def test_a_tuple_widens_a_step_at_a_time():
    delay = StateMachine((0, 0, 0), lambda s, x: (x, s[0], s[1]), lambda s: s[2])
    np.testing.assert_array_equal(delay.transduce(X), [0, 0, *X[:-2]])


def test_narrow_and_unsigned_states_keep_their_types():
    single = X.astype(np.float32)
    np.testing.assert_array_equal(
        StateMachine(np.float32(0), add).transduce(single), single.cumsum()
    )
    large = np.array([1] * 50 + [2**62 + 1] * 50, np.uint64)
    np.testing.assert_array_equal(StateMachine(np.uint64(0), add).transduce(large), large.cumsum())


def test_tuples_of_mixed_types_match_the_twin():
    def step(state, x):
        return state[0] + 1, state[1] + x

    def output(state):
        return state[0], state[1] / state[0]  # which would fail on the start state

    np.testing.assert_array_equal(
        StateMachine((0, 0.0), step, output).transduce(X), twin.transduce(step, output, (0, 0.0), X)
    )


def test_array_states():
    rows = X.reshape(-1, 2)
    smoother = StateMachine([0, 0], lambda s, x: 0.9 * s + x)
    np.testing.assert_allclose(smoother.transduce(rows), lfilter([1], [1, -0.9], rows, axis=0))


def test_a_state_changed_in_place_starts_afresh():
    def tally(counts, x):
        counts[x] += 1
        return counts

    start = np.zeros(2, int)
    machine = StateMachine(start, tally)
    for _ in range(2):
        assert machine.transduce([1, 1, 0]).tolist() == [[0, 1], [0, 2], [1, 2]]
    assert not start.any()
    with pytest.raises(IndexError):
        machine.transduce([0, 10**9])


def add_to_first(state, x):
    state[0] += x
    return state


def add_to_all(state, x):
    state += x
    return state


def add_to_part(state, x):
    state[1][0] += x
    return state


@pytest.mark.parametrize(
    ("start", "step", "output"),
    [
        ([0], add_to_first, None),
        (np.zeros(1, np.int32), njit(add_to_first), None),
        ((0.5, np.zeros(1, int)), add_to_part, lambda state: state[1]),
    ],
)
def test_an_array_of_integers_never_drops_a_fraction(start, step, output):
    machine = StateMachine(start, step, output)
    assert machine.transduce([1.0, 2.0]).tolist() == [[1], [3]]
    with pytest.raises(ValueError, match="fraction was stored in an array of integers"):
        machine.transduce([1.0, 0.5])


def test_updating_a_whole_array_never_drops_a_fraction():
    assert StateMachine([0.0], add_to_all).transduce([0.5, 0.25]).tolist() == [[0.5], [0.75]]
    with pytest.raises(TypeError, match="write that value with floats"):
        StateMachine([0], add_to_all).transduce([0.5])


@pytest.mark.parametrize(
    ("parts", "inputs", "error", "message"),
    [
        ((0, PARITY), [0, 2], ValueError, "Input 1 is 2"),
        ((0, PARITY), [-1], ValueError, "Input 0 is -1"),
        ((0, PARITY), [0, 0.5], ValueError, "Input 1 is 0.5"),
        ((0, PARITY), [np.nan], ValueError, "Input 0 is nan"),
        ((0, PARITY), [[0, 1]], ValueError, r"shape \(1, 2\)"),
        ((0, PARITY), "01", ValueError, "whole numbers"),
        ((0, PARITY), 1, ValueError, "must be a sequence"),
        ((0, PARITY), np.ma.masked_equal([1, 0], 0), ValueError, "masked"),
        ((0, [[0, 1], [1]]), [], ValueError, "a row for each state"),
        (("open", TURNSTILE), pd.DataFrame({"coin": ["push"]}), TypeError, "one column"),
        ((2, PARITY), [], ValueError, "start is 2"),
        ((0, [[0, 1], [2, 0]]), [], ValueError, "State 1 on input 0 leads to 2"),
        ((0, [0, 1]), [], ValueError, "a row for each state"),
        ((0, PARITY, [1]), [], ValueError, "one entry for each state"),
        ((0, add, [5, 6]), [1, 1], ValueError, "state after input 1 is 2"),
        (("open", TURNSTILE), ["kick"], ValueError, "no input 'kick'"),
        (("ajar", TURNSTILE), [], ValueError, "state 'ajar' on input 'coin'"),
        (("open", TURNSTILE, {"open": 1}), [], ValueError, "state 'locked'"),
        (("a", {"a": {"x": "a"}}), [], ValueError, r"\(state, input\) pairs"),
        ((0, max), [], TypeError, "wrap it"),
        ((0, lambda s, x: (s, x)), [1], TypeError, "one kind of state"),
        ((0, add, lambda s: np.ones(s)), [1, 1], ValueError, "changed shape"),
    ],
)
def test_bad_input(parts, inputs, error, message):
    with pytest.raises(error, match=message):
        StateMachine(*parts).transduce(inputs)
