"""Checks on what the functions of `fastml.mdp` are given."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from fastml._fitting.arguments import Call, require_count, require_number
from fastml.mdp import _frames, _inputs
from fastml.mdp._problem import Problem
from fastml.mdp.model import MDP


def check_arguments(m: MDP, n_jobs: int | None, **numbers: Any) -> Problem:
    """`numbers` are `tol` and counts."""
    if not isinstance(m, MDP):
        raise TypeError(f"m must be an MDP, not {m!r:.60}; see MDP and MDP.from_gymnasium.")
    call = Call(n_jobs=n_jobs, **numbers)
    if n_jobs is not None:
        require_count(call, "n_jobs", at_least=-(2**31))
    for name in numbers:
        if name == "tol":
            require_number(call, name, above=0)
        else:
            require_count(call, name, at_least=0 if name in ("horizon", "steps") else 1)
    return m._problem(n_jobs)


def check_terminal_values(m: MDP, given: Any) -> np.ndarray:
    """A value for each state. It is 0 for any that a dict leaves out."""
    if given is None:
        return np.zeros(m.n_states)
    if isinstance(given, dict):
        chosen = {m._states.number(s, "terminal_values"): value for s, value in given.items()}
        given = [chosen.get(state, 0) for state in range(m.n_states)]
    given = _frames.by_state(given, "terminal_values", m._states, m._actions)
    values = _inputs.floats(given, "terminal_values").astype(float)
    if values.shape != (m.n_states,):
        raise ValueError(
            f"terminal_values has shape {values.shape}, but there are {m.n_states} states."
        )
    if (wrong := ~np.isfinite(values)).any():
        state = m._states.describe(wrong.argmax())
        raise ValueError(f"terminal_values has {values[wrong][0]} for {state}; it must be finite.")
    return values


def check_policy(m: MDP, policy: Any, horizon: int | None) -> np.ndarray:
    """Actions (S,), float probabilities (S, A), or actions (horizon + 1, S) by steps to go."""
    shape, solved = (m.n_states, m.n_actions), hasattr(policy, "policy")
    policy = policy.policy if solved else policy
    planned = solved and np.ndim(policy) == 2
    if planned and (horizon is None or horizon >= len(policy)):
        raise ValueError(
            f"policy is planned for {len(policy) - 1} steps; ask for no more, or give one row."
        )
    if by_name := isinstance(policy, dict):
        chosen = {m._states.number(state, "policy"): action for state, action in policy.items()}
        if missing := set(np.flatnonzero(~m.terminal).tolist()) - set(chosen):
            raise ValueError(f"policy has no action for {m._states.describe(min(missing))}.")
        anything = m.available.argmax(axis=1)
        policy = [chosen.get(state, m.actions[anything[state]]) for state in range(m.n_states)]
    policy = _frames.by_state(policy, "policy", m._states, m._actions)
    if not np.iterable(policy):
        raise TypeError(f"policy must be an array or a dict, not {policy!r:.60}.")
    if _has_names(m, policy, by_name):
        policy = [m._actions.number(action, "policy") for action in policy]

    given = _inputs.floats(policy, "policy").astype(float)
    timed = horizon is not None and given.ndim == 2 and given.shape[1] == m.n_states
    timed = timed and np.asarray(policy).dtype.kind in "iu" and len(given) > (horizon or 0)
    if timed and not planned and given.shape == shape and (given.sum(axis=1) == 1).all():
        raise ValueError(
            "policy could be actions for each step or probabilities; give probabilities as floats, "
            "or add a row of actions."
        )
    if timed or given.shape == shape[:1]:
        return _actions(m, given)
    if given.shape != shape:
        raise ValueError(
            f"policy has shape {given.shape}, but must be {shape[:1]} actions, {shape} "
            "probabilities or, with a horizon, a row of integer actions for 0 to that many steps."
        )
    wrong = ~(given >= 0) | ((given > 0) & ~m.available)
    if wrong.any():
        raise ValueError(
            f"policy gives {m._describe(wrong.argmax())} the probability {given[wrong][0]:g}; "
            "it must not be negative, and must be 0 for an unavailable action."
        )
    sums = given.sum(axis=1)
    if (wrong := abs(sums - 1) > _inputs.SUM_TOLERANCE).any():
        state = m._states.describe(wrong.argmax())
        raise ValueError(
            f"The policy's probabilities in {state} sum to {sums[wrong][0]:.9g}, not 1."
        )
    return given / sums[:, None]


def _has_names(m: MDP, policy: Any, by_name: bool) -> bool:
    """Whether the policy holds the actions' names rather than their numbers.

    An array of integers holds numbers, as a solution's policy does. A dict (`by_name`) or an array
    of objects, as an agent predicts, holds names. Anything else must fit only one reading.
    """
    kind = getattr(getattr(policy, "dtype", None), "kind", None)
    array = isinstance(policy, np.ndarray)
    if hasattr(policy, "columns") or (array and kind in ("i", "u")):
        return False
    items, names = list(policy), m._actions
    if not any(isinstance(item, str) or names.has(item) for item in items):
        return False
    if by_name or kind == "O" or not _could_be_numbers(m, items):
        return True
    if not all(map(names.has, items)):
        return False
    for item in items:
        name = m.actions[names.number(item, "policy")]
        evident = not array and isinstance(name, bool | float) and isinstance(item, type(name))
        if not evident and name != m.actions[int(item)]:
            raise ValueError(
                f"policy has {item}, which could be the action of that name or action number "
                f"{int(item)}, named {m.actions[int(item)]!r}. Give names as a dict from states to "
                "actions, and numbers as an array of integers, such as a solution's policy."
            )
    return True


def _could_be_numbers(m: MDP, items: list) -> bool:
    numbers: Sequence = range(m.n_actions)
    available = m.available
    return len(items) == m.n_states and all(
        isinstance(item, Real) and item in numbers and available[state, numbers.index(item)]
        for state, item in enumerate(items)
    )


def _actions(m: MDP, given: np.ndarray) -> np.ndarray:
    wrong = ~((given >= 0) & (given < m.n_actions) & (given == np.floor(given)))
    if wrong.any():
        state = m._states.describe(wrong.argmax() % m.n_states)
        cure = "" if m._actions.takes_numbers else " Give names as a dict from states to actions."
        raise ValueError(
            f"policy has {given[wrong][0]:g} for {state}, "
            f"but the actions are numbered 0 to {m.n_actions - 1}.{cure}"
        )
    actions = given.astype(np.int64)
    rows = actions + np.arange(m.n_states) * m.n_actions
    if (wrong := ~m.available.ravel()[rows]).any():
        raise ValueError(f"policy takes {m._describe(rows[wrong][0])}, which is unavailable.")
    return actions
