"""Workloads of the MDP solvers. Building the `MDP` is part of the time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from fastml import mdp
from fastml.bench.inputs import Source
from fastml.bench.limits import Limit, bandwidth, stored_bytes
from fastml.bench.race import Contender
from fastml.bench.workload import Workload
from fastml.reference.mdp import bellman

TOL = 1e-6
_FOLLOWING = 20  # sweeps between the reference's improvements


@dataclass
class Process:
    """Transitions (S * A, S) and rewards (S, A)."""

    P: Any
    R: np.ndarray
    discount: float

    @cached_property
    def optimum(self) -> np.ndarray:
        """The reference's sweep vouches for it, by the size of its residual."""
        model = mdp.MDP(self.P, self.R, self.discount)
        values = (
            mdp.policy_iteration(model).values
            if len(self.R) < 5000
            else mdp.solve(model, 1e-8).values
        )
        q = bellman.action_values(self.P, self.R, self.discount, values)
        if not abs(q.max(axis=1) - values).max() / (1 - self.discount) < TOL / 10:
            raise ValueError("The values that contenders would be held to are not optimal.")
        return values

    def solving(self, run: Callable[[], Any]) -> Contender:
        """Scores the share of the values that are within the tolerance."""
        return Contender(run, lambda v: float(np.mean(abs(v - self.optimum) <= 1.1 * TOL)))


@dataclass(frozen=True)
class Random:
    """Each action leads to random states, or to all with `successors` None."""

    states: int
    actions: int
    successors: int | None
    discount: float = 0.99

    def __call__(self, source: Source) -> Process:
        rng, states = np.random.default_rng(0), source.rows(self.states)
        rows, width = states * self.actions, self.successors or states
        P: Any = rng.random((rows, width))
        P /= P.sum(axis=1, keepdims=True)
        if self.successors:
            P = _rows(P, rng.integers(states, size=P.shape), states)
        return Process(P, rng.random((states, self.actions)), self.discount)


@dataclass(frozen=True)
class Grid:
    """A slippery square with random costs of steps, whose last cell is absorbing and free."""

    side: int
    costs: tuple[float, float] = (0.5, 1.5)
    discount: float = 0.99

    def __call__(self, source: Source) -> Process:
        side = round(source.rows(self.side**2) ** 0.5)
        P = mdp.grid_world(["." * side] * side).transitions
        P.indices[P.indptr[-5] :] = side**2 - 1
        P.sum_duplicates()
        P.indices, P.indptr = P.indices.astype(np.int32), P.indptr.astype(np.int32)
        R = -np.random.default_rng(0).uniform(*self.costs, (side**2, 4))
        R[-1] = 0
        return Process(P, R, self.discount)


@dataclass(frozen=True)
class Queue:
    """A queue whose server has three speeds, the faster at a price. It mixes slowly."""

    length: int
    discount: float = 0.999

    def __call__(self, source: Source) -> Process:
        waiting = np.arange(source.rows(self.length))[:, None]
        successors = np.clip(waiting + np.array([-1, 0, 1]), 0, len(waiting) - 1).repeat(3, axis=0)
        chances = np.tile(
            [[served, 0.7 - served, 0.3] for served in (0.2, 0.35, 0.5)], waiting.shape
        )
        R = -(waiting / len(waiting) + np.array([0, 0.01, 0.04]))
        return Process(_rows(chances, successors, len(waiting)), R, self.discount)


def _rows(chances: np.ndarray, successors: np.ndarray, states: int) -> sp.csr_array:
    starts = np.arange(0, chances.size + 1, chances.shape[1], dtype=np.int32)
    parts = chances.ravel(), successors.ravel().astype(np.int32), starts
    P = sp.csr_array(parts, (len(chances), states))
    P.sum_duplicates()
    return P


@dataclass(frozen=True)
class Planning(Workload):
    """The optimal values to 1e-6: by any method, or with `plain` by value iteration."""

    measure: ClassVar[str] = "share of exact values"

    plain: bool = False

    @property
    def note(self) -> str:
        return "value iteration for all; fastml's bounds spare it work" if self.plain else ""

    def _solved(self, data: Process, n_jobs: int | None) -> mdp.Solution:
        method = mdp.value_iteration if self.plain else mdp.solve
        return method(mdp.MDP(data.P, data.R, data.discount), TOL, n_jobs=n_jobs)

    def ours(self, data: Process, n_jobs: int | None) -> Contender:
        return data.solving(lambda: self._solved(data, n_jobs).values)

    def reference(self, data: Process) -> Contender:
        how = data.discount, TOL, 0 if self.plain else _FOLLOWING
        return data.solving(lambda: bellman.value_iteration(data.P, data.R, *how))

    def limit(self, data: Process) -> Limit:
        """Every sweep reads at least one action's row of each state; the first and last, all."""
        sweeps = self._solved(data, None).iterations
        return bandwidth(stored_bytes(data.P), 3 + sweeps // data.R.shape[1])


def _versus(ratio: float) -> dict[str, Any]:
    return {"targets": {"quantecon": ratio, "mdpsolver": ratio}, "spread": 0}


RANDOM, GRID = Random(100_000, 8, 10), Grid(400)
_PLAIN: dict[str, Any] = {"plain": True, "targets": {"quantecon": 4}, "spread": 0, "scaling": 0.8}

WORKLOADS = [
    Planning("mdp_random", RANDOM, **_versus(3)),
    Planning("mdp_grid", GRID, **_versus(3)),
    Planning("mdp_sweeps_random", RANDOM, **_PLAIN),
    Planning("mdp_sweeps_grid", GRID, **_PLAIN),
    Planning("mdp_route", Grid(150, (1, 1.1), 0.999), **_versus(1)),
    Planning("mdp_queue", Queue(20_000), **_versus(1)),
    Planning("mdp_dense", Random(701, 7, None, 0.95), **_versus(1)),
    Planning("mdp_tiny", Random(37, 3, 2), **_versus(1)),
]

DEMOS = [Planning("grid world", Grid(50))]
