"""Labelled input in any order, and arguments of the wrong kind."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from fastml import mdp
from tests.mdp.problems import Tables

P, R, _ = Tables.random(0, 3, 2, 3)
MODEL = mdp.MDP(P, R, 0.9)

any_labels = pytest.mark.parametrize(
    "names", [{}, {"states": ["c", "a", "b"], "actions": ["y", "x"]}]
)


def backwards(values, index, columns):
    return pd.DataFrame(values, index, columns).iloc[::-1, ::-1]


def assert_same(m, expected):
    assert_array_equal(m.transitions.toarray(), expected.transitions.toarray())
    assert_array_equal(m.rewards, expected.rewards)


@any_labels
def test_frames_are_matched_by_their_labels(names):
    states, actions = names.get("states", range(3)), names.get("actions", range(2))
    pairs, paid = pd.MultiIndex.from_product([states, actions]), np.arange(18).reshape(6, 3)
    frame = backwards(P.reshape(6, 3), pairs, states)
    for given, plain in [
        (backwards(R, states, actions), R),
        (pd.Series(R.ravel(), pairs).iloc[::-1], R),
        (backwards(paid, pairs, states), paid),
    ]:
        assert_same(mdp.MDP(frame, given, 0.9, **names), mdp.MDP(P, plain, 0.9))
    blocks = [backwards(P[:, action], states, states) for action in range(2)]
    assert_same(mdp.MDP.from_toolbox(blocks, R, 0.9, **names), MODEL)


@any_labels
@pytest.mark.parametrize("dtype", [bool, int, float])
def test_terminal_flags_are_matched_by_their_labels(names, dtype):
    flags = pd.Series([1, 0, 0], names.get("states")).astype(dtype).iloc[::-1]
    assert mdp.MDP(P, R, 0.9, terminal=flags, **names).terminal.tolist() == [True, False, False]


def test_numpy_scalars():
    m, most = mdp.MDP(P, R, 0.9, terminal=np.array(2), start=np.array(1)), np.uint8(255)
    assert (m.terminal.tolist(), m.start.tolist()) == ([False, False, True], [0, 1, 0])
    assert len(mdp.finite_horizon(m, most).values) == 256
    assert mdp.simulate(m, [0, 0, 0], most, most).states.shape == (255, 256)
    assert mdp.value_iteration(MODEL, max_iter=most).error_bound <= 1e-6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mdp.MDP([sp.eye_array(3)] * 2, R, 0.9), "from_toolbox"),
        (lambda: mdp.MDP(P, [10**400] * 3, 0.9), "rewards must be"),
        (lambda: mdp.MDP(P, R, 0.9, states={"a", "b", "c"}), "states is a set"),
        (lambda: mdp.MDP(P, R, 0.9, states=3), "states must be a sequence"),
        (lambda: mdp.MDP(P, R, 0.9, actions=[[0], [1]]), "actions must be a sequence"),
        (lambda: mdp.MDP(P, R, 0.9, terminal={0: False, 2: True}), "terminal is a dict"),
        (lambda: mdp.MDP(P, R, 0.9, terminal=[[0], [1], [0]]), r"terminal has \[0\]"),
        (lambda: mdp.MDP(P, R, 0.9, start={0: 1}), "start is a dict"),
        (lambda: mdp.simulate(MODEL, mdp.finite_horizon(MODEL, 3), 4), "planned for 3 steps"),
        (lambda: mdp.evaluate_policy(MODEL, mdp.finite_horizon(MODEL, 2)), "planned for 2 steps"),
        (lambda: mdp.grid_world([[0, 1]]), "layout must be text"),
        (lambda: mdp.grid_world(".+", exits=["+"]), "exits must be a dict"),
        (lambda: mdp.grid_world(".#", exits={"#": 1}), "exits has the key '#'"),
        (lambda: mdp.grid_world(".+", exits={"+": -np.inf}), "pays -inf"),
        (lambda: mdp.StateMachine(0, {(0, 1): 0}).transduce([[1]]), "inputs must be a sequence"),
    ],
)
def test_the_error_names_the_argument(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
