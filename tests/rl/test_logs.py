import gymnasium as gym
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fastml import mdp, rl
from fastml.rl._logs import COLUMNS, read_log

ROWS = [(0, 1, 0.5, 2, False), (2, 0, -1.0, 1, False), (1, 1, 3.0, 1, True)]
FRAME = pd.DataFrame(ROWS, columns=COLUMNS)
ARRAYS = tuple(FRAME[name].to_numpy() for name in COLUMNS)


@pytest.mark.parametrize(
    "log",
    [
        ARRAYS,
        [column.tolist() for column in ARRAYS],
        [ARRAYS],
        [ROWS],
        [np.asfortranarray(ROWS, np.float32)],
        [dict(zip(COLUMNS, ARRAYS, strict=True))],
        [FRAME[list(COLUMNS[::-1])].assign(truncated=True).set_axis([7, 3, 5])],
        [FRAME.convert_dtypes()],
        [FRAME.to_records()],
        [FRAME.to_dict("records")],
        [FRAME.assign(next_state=[2, 1, None])],
        [pl.DataFrame(ROWS, schema=COLUMNS, orient="row")],
    ],
)
def test_forms(log):
    read, spaces, *_ = read_log(*log)
    assert list(zip(*read, strict=True)) == ROWS
    assert [column.dtype.name for column in read] == ["int64", "int64", "float64", "int64", "bool"]
    assert (spaces.n_states, spaces.n_actions) == (3, 2)


def test_labels():
    log = [("worn", "mend", -1, "new"), ("worn", "use", 0, "worn"), ("new", "use", 5, "worn")]
    agent = rl.QLearning(0.9).fit_log(pd.DataFrame(log, columns=COLUMNS[:4]), epochs=1000)
    assert agent.predict("worn") == "mend"
    assert_array_equal(agent.predict(pd.Series(["new", "worn"])), ["use", "mend"])
    with pytest.raises(ValueError, match="'old', which is no state; they are named 'new', 'worn'"):
        agent.predict("old")

    names = {"states": ["worn", "new"], "actions": ["use", "mend"]}
    model = mdp.MDP(np.full((2, 2, 2), 0.5), [0, 0], 0.9, **names)
    assert_array_equal(rl.QLearning().fit_log(log, env=model, epochs=1000).policy_, [1, 0])


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
@pytest.mark.parametrize(("first", "last"), [("a", "b"), ((0, 0), (0, 1))])
def test_an_ending_needs_no_next_state(first, last, gap):
    rows = [(last, 0, 2, gap, True), (first, 0, 1, last, False)]
    for log in rows, rows[::-1], pd.DataFrame(rows, columns=COLUMNS):
        assert rl.ModelBased(0.5, smoothing=0).fit_log(log).q_[:, 0] == pytest.approx([2, 2], 1e-5)


def test_names_of_mixed_kinds_stay_what_they_are():
    names = {"states": [("shelf", 1), "sold"], "actions": ["wait", 7]}
    model = mdp.MDP(np.full((2, 2, 2), 0.5), [0, 0], 0.9, **names)
    read = read_log([(("shelf", 1), 7, 1, "sold"), ("sold", "wait", 0, "sold")], env=model).log
    assert_array_equal([read.states, read.actions, read.next_states], [[0, 1], [1, 0], [1, 1]])


def test_a_path_is_not_a_log():
    with pytest.raises(TypeError, match="read a file"):
        read_log("log.csv")


def test_states_of_several_parts():
    log = [((20, 3, 0), 0, 1, (20, 3, 0), True), ((12, 3, 1), 1, 0, (20, 3, 0), False)]
    for env, size in (gym.make("Blackjack-v1"), 32 * 11 * 2), (None, 21 * 4 * 2):
        for form in log, pd.DataFrame(log, columns=COLUMNS):
            agent = rl.QLearning().fit_log(form, env=env, epochs=5)
            assert len(agent.q_) == size
            assert agent.predict((12, 3, 1)) == 1


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (FRAME.drop(columns="reward"), {}, "no column 'reward'"),
        (FRAME.rename(columns={"terminated": "done"}), {}, "a time limit is not one"),
        (FRAME[:0], {}, "not empty"),
        ([], {}, "0 columns"),
        ([(0, 0, 0, 0), (0, 0, 0)], {}, "equal rows"),
        ((*ARRAYS[:3], ARRAYS[3][:2]), {}, "equally long"),
        (FRAME.assign(reward=[0, np.nan, 0]), {}, "reward is missing in row 1"),
        (FRAME.assign(reward=[0, np.inf, 0]), {}, "reward must be finite, but row 1 has inf"),
        (FRAME.assign(reward=list("abc")), {}, "reward must be a real number"),
        (FRAME.assign(state=[0, 0.5, 0]), {}, "whole number, but row 1 has 0.5"),
        (FRAME.assign(next_state=[0, None, 0]), {}, "next_state is missing in row 1"),
        (FRAME.assign(state=["a", 1, "b"], next_state="a"), {}, "states are text, but one"),
        ([("a", "x", 1, "b"), ("b", "x", 2, np.nan)], {}, "next_state is missing in row 1"),
        ([("a", "x", 1, "b"), ("b", np.nan, 2, "a")], {}, "action is missing in row 1"),
        (FRAME.assign(state=[None, "a", "b"], next_state="a"), {}, "state is missing in row 0"),
        (FRAME.convert_dtypes().reindex(range(4)), {}, "state is missing in row 3"),
        (FRAME.rename(columns={"terminated": " Terminated"}), {}, "Rename it 'terminated'"),
        (FRAME.rename(columns={"terminated": "is_done"}), {}, "Rename it 'terminated'"),
        (FRAME.assign(action=[0, -1, 0]), {}, "action -1"),
        (FRAME.assign(terminated=[0, 2, 0]), {}, "true or false"),
        (FRAME.assign(state=[0, 10**12, 0]), {}, "too large"),
        (FRAME, {"n_states": 2}, "state 2 is out of range"),
        (FRAME, {"n_actions": 1}, "action 1 is out of range"),
        (FRAME, {"env": gym.make("CartPole-v1")}, "needs discrete states"),
        (FRAME, {"env": gym.make("FrozenLake-v1"), "n_states": 16}, "not both"),
        (
            FRAME,
            {"env": mdp.MDP(np.full((3, 2, 3), 1 / 3), [[0, -np.inf], [0, 0], [0, 0]], 0.9)},
            "Row 0 takes action 1, which is not available in state 0",
        ),
    ],
)
def test_bad_logs(log, options, message):
    with pytest.raises(ValueError, match=message):
        rl.QLearning().fit_log(log, **options)


@pytest.mark.parametrize("container", [list, pd.Series])
def test_an_empty_cell_is_no_state(container):
    log = ["a", "b"], ["go", "go"], [0, 1], container(["b", ""])
    assert read_log(*log, [False, True]).spaces.state_names == ("a", "b")
    with pytest.raises(ValueError, match="next_state is missing in row 1"):
        read_log(*log)
