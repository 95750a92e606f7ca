"""Checks on what the functions of `fastml.mdp` are given."""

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


def check_policy(m: MDP, policy: Any, horizon: int | None) -> np.ndarray:
    """Actions (S,), float probabilities (S, A), or actions (horizon + 1, S) by steps to go."""
    shape, solved = (m.n_states, m.n_actions), hasattr(policy, "policy")
    policy = policy.policy if solved else policy
    planned = solved and np.ndim(policy) == 2
    if planned and (horizon is None or horizon >= len(policy)):
        raise ValueError(
            f"policy is planned for {len(policy) - 1} steps; ask for no more, or give one row."
        )
    if isinstance(policy, dict):
        chosen = {m._states.number(state, "policy"): action for state, action in policy.items()}
        if missing := set(np.flatnonzero(~m.terminal).tolist()) - set(chosen):
            raise ValueError(f"policy has no action for {m._states.describe(min(missing))}.")
        anything = m.available.argmax(axis=1)
        policy = [chosen.get(state, m.actions[anything[state]]) for state in range(m.n_states)]
    policy = _frames.by_state(policy, "policy", m._states, m._actions)
    if not np.iterable(policy):
        raise TypeError(f"policy must be an array or a dict, not {policy!r:.60}.")
    if _has_names(m, policy):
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


def _has_names(m: MDP, policy: Any) -> bool:
    """An array of numbers always holds the actions' numbers, as a solution's policy does."""
    if hasattr(policy, "columns") or (
        isinstance(policy, np.ndarray) and policy.dtype.kind in "iuf"
    ):
        return False
    return any(isinstance(action, str) or m._actions.has(action) for action in policy)


def _actions(m: MDP, given: np.ndarray) -> np.ndarray:
    wrong = ~((given >= 0) & (given < m.n_actions) & (given == np.floor(given)))
    if wrong.any():
        state = m._states.describe(wrong.argmax() % m.n_states)
        raise ValueError(
            f"policy has {given[wrong][0]:g} for {state}, "
            f"but the actions are numbered 0 to {m.n_actions - 1}."
        )
    actions = given.astype(np.int64)
    rows = actions + np.arange(m.n_states) * m.n_actions
    if (wrong := ~m.available.ravel()[rows]).any():
        raise ValueError(f"policy takes {m._describe(rows[wrong][0])}, which is unavailable.")
    return actions
