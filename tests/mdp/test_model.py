import pickle

import gymnasium
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from fastml import mdp
from tests.mdp.problems import Tables

P = np.array([[[0.5, 0.5], [1, 0]], [[0.25, 0.75], [0, 1]]])
R = np.array([[1.0, 2.0], [4.0, 3.0]])
NAMES = {"states": ["low", "high"], "actions": ["go", "stay"]}


def values(*arguments, **options):
    return mdp.policy_iteration(mdp.MDP(*arguments, **options)).values


def changed(array, index, value):
    copy = array.copy()
    copy[index] = value
    return copy


def wide(matrix):
    matrix.indices, matrix.indptr = matrix.indices.astype(int), matrix.indptr.astype(int)
    return matrix


@pytest.mark.parametrize(
    "transitions",
    [
        P.tolist(),
        np.asfortranarray(P),
        P.astype(np.float32),
        P.astype(">f8"),
        P.reshape(4, 2),
        pd.DataFrame(P.reshape(4, 2)),
        *(form(P.reshape(4, 2)) for form in (sp.csr_matrix, sp.csc_array, sp.coo_array)),
        wide(sp.csr_array(P.reshape(4, 2))),
    ],
    ids=lambda form: type(form).__name__,
)
def test_every_form_of_transitions(transitions):
    exact = Tables(P, R, np.zeros(2, bool)).optimum(0.9)[0]
    assert_allclose(values(transitions, R, 0.9), exact.astype(float))


@pytest.mark.parametrize("form", [np.asarray, lambda array: sp.csr_array(array.reshape(4, 2))])
def test_rewards_by_transition_and_by_state(form):
    paid = np.arange(8.0).reshape(P.shape)
    assert_allclose(mdp.MDP(form(P), form(paid), 0.9).rewards, (P * paid).sum(axis=2))
    assert_array_equal(mdp.MDP(form(P), [1, 2], 0.9).rewards, [[1, 1], [2, 2]])


def test_a_frame_is_matched_by_its_labels():
    frame = pd.DataFrame(R, *NAMES.values()).iloc[::-1, ::-1]
    assert_array_equal(mdp.MDP(P, frame, 0.9, **NAMES).rewards, R)


def test_what_is_unavailable_or_terminal_is_not_read():
    broken, available = changed(P, (0, 0), np.nan), [[False, True], [True, True]]
    broken[1] = 0
    assert_allclose(values(broken, R, 0.9, available, "high", **NAMES), [20, 4])


@pytest.mark.parametrize("form", [np.asarray, lambda array: sp.csr_array(array.reshape(4, 2))])
@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ([1.5, -0.5], "include -0.5"),
        ([np.nan, 1], "include nan"),
        ([0.5, 0.4], "sum to 0.9, not 1"),
        ([0, 0], "sum to 0, not 1; mark"),
    ],
)
def test_bad_probabilities_name_their_state_and_action(form, row, fault):
    with pytest.raises(ValueError, match=f"state 'high', action 'go' {fault}"):
        mdp.MDP(form(changed(P, (1, 0), row)), R, 0.9, **NAMES)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"discount": 1.01}, "discount=1.01"),
        ({"discount": np.nan}, "discount=nan"),
        ({"available": [[1, 1], [0, 0]]}, "No action is available in state 'high'"),
        ({"rewards": changed(R, (0, 1), np.nan)}, "state 'low', action 'stay' is nan"),
        ({"rewards": [1, 2, 3]}, r"rewards has shape \(3,\)"),
        ({"transitions": np.full((3, 2, 2), 0.5)}, "from_toolbox"),
        ({"start": "middle"}, "'middle', which is no state"),
        ({"start": [0.5, 0.6]}, "sum to 1.1"),
        ({"terminal": [0, 1]}, "could be states or flags"),
        ({"states": ["a", "a"]}, "Two states are named 'a'"),
    ],
)
def test_bad_models(change, message):
    with pytest.raises(ValueError, match=message):
        mdp.MDP(**{"transitions": P, "rewards": R, "discount": 0.9, **NAMES, **change})


def test_indices_that_are_spoilt_later_are_caught():
    shared = sp.eye_array(600_000, format="csr")
    m = mdp.MDP(shared, np.zeros(600_000), 0.5)
    shared.indices[7] = 10**9
    with pytest.raises(ValueError, match="malformed"):
        mdp.solve(m)


def test_pickle():
    m = pickle.loads(pickle.dumps(mdp.MDP(P, R, 0.9, **NAMES)))
    assert m.states == ("low", "high")
    assert_array_equal(mdp.policy_iteration(m).values, values(P, R, 0.9))


@pytest.mark.parametrize(
    ("name", "start_value"),
    [("FrozenLake-v1", 14 / 17), ("FrozenLake8x8-v1", 1), ("CliffWalking-v1", -13)],
)
def test_gymnasiums_undiscounted_values(name, start_value):
    m = mdp.MDP.from_gymnasium(gymnasium.make(name), 1)
    assert m.start @ mdp.solve(m).values == pytest.approx(start_value, abs=1e-9)


def test_an_unsupported_space_is_named():
    with pytest.raises(ValueError, match="observation space is Box"):
        mdp.MDP.from_gymnasium(gymnasium.make("CartPole-v1"), 0.9)


@pytest.mark.parametrize(
    ("layout", "message"),
    [(["..", "."], "Row 1 has 1 cells"), (".x", "the cell 'x'"), ("##", "no cell")],
)
def test_bad_grids(layout, message):
    with pytest.raises(ValueError, match=message):
        mdp.grid_world(layout)
