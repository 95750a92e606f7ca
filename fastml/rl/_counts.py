"""A model of an environment as counts, and exact planning in its smoothed form."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml import mdp
from fastml.rl._run import Diverged

_NOTHING = np.empty(0, np.int64)


class BestPolicy(NamedTuple):
    q: np.ndarray
    policy: np.ndarray
    error_bound: float


class Counts:
    """`codes` lists the distinct outcomes in order, as ((s * A + a) * S + s') * 2 + terminated.

    Outcomes wait in `fresh`, among entries of -1, until `settle` adds them to the `tallies`. So
    after Ctrl-C at any point, that still makes the tallies agree with `visits`.
    """

    def __init__(self, n_states: int, n_actions: int) -> None:
        if 2 * n_actions * n_states**2 >= 2**63:
            raise ValueError(
                f"{n_states} states with {n_actions} actions are too many to count. "
                "Number the states that occur from 0, or use DQN."
            )
        self.visits = np.zeros((n_states, n_actions), np.int64)
        self.earnings = np.zeros((n_states, n_actions))
        self.codes, self.tallies = np.empty(0, np.int64), np.empty(0, np.int64)
        self.fresh = _NOTHING

    def resume(self, visits: np.ndarray, rewards: np.ndarray, codes: Any, tallies: Any) -> None:
        """Go on from a fitted agent's tables, where `rewards` are the means."""
        self.codes, self.tallies = np.array(codes, np.int64), np.array(tallies, np.int64)
        self.visits, self.earnings = visits, rewards * visits
        counted = np.bincount(self.outcomes()[0].clip(0, visits.size), self.tallies, visits.size)
        if not np.array_equal(counted, visits.ravel()):
            raise ValueError("visits_ is not as the fit left it, so partial_fit cannot go on.")

    def settle(self) -> None:
        codes, tallies = np.unique(self.fresh[self.fresh >= 0], return_counts=True)
        places = np.searchsorted(self.codes, codes)
        known = places < np.searchsorted(self.codes, codes, "right")
        totals = self.tallies.copy()
        totals[places[known]] += tallies[known]
        totals = np.insert(totals, places[~known], tallies[~known])
        codes = np.insert(self.codes, places[~known], codes[~known])
        self.codes, self.tallies, self.fresh = codes, totals, _NOTHING

    def add_log(
        self,
        states: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        following: np.ndarray,
        terminated: np.ndarray,
    ) -> None:
        n_states, n_actions = self.visits.shape
        pairs = states * n_actions + actions
        self.visits += np.bincount(pairs, minlength=self.visits.size).reshape(n_states, -1)
        self.earnings += np.bincount(pairs, rewards, self.visits.size).reshape(n_states, -1)
        self.fresh = (pairs * n_states + following) * 2 + terminated
        self.settle()

    def outcomes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pair, the next state and whether the episode ended, for each of `tallies`."""
        return *np.divmod(self.codes >> 1, len(self.visits)), self.codes & 1 == 1

    def plan(
        self,
        smoothing: float,
        unseen_reward: float,
        discount: float,
        available: np.ndarray,
        tol: float,
    ) -> BestPolicy:
        """Solve the smoothed model, as an MDP whose size is that of the counts.

        Its nodes are the states that were acted in, one node for all other states, whose values
        are equal, and a hub. The smoothing's share of a row goes to the hub, which fans out to
        every state. That takes two steps, so the MDP's discount is the root of the true one, and
        a direct outcome makes up the other root by a chance of ending.
        """
        (n_states, n_actions), root = self.visits.shape, math.sqrt(discount)
        pairs, following, ends = self.outcomes()
        acted = self.visits.sum(axis=1) > 0
        seen, final = np.flatnonzero(acted), np.unique(following[ends & ~acted[following]])
        unseen, hub = len(seen), len(seen) + 1
        nodes = np.full(n_states, unseen)
        nodes[seen] = np.arange(unseen)

        visits, earnings = (
            np.pad(table[seen], [(0, 2), (0, 0)]).ravel() for table in (self.visits, self.earnings)
        )
        if not np.isfinite(earnings).all():
            raise Diverged("The fit diverged: rewards overflowed. Scale them down.")
        rewards = np.where(visits > 0, earnings / np.maximum(visits, 1), unseen_reward)
        rewards[hub * n_actions :] = 0
        usable = np.ones((hub + 1, n_actions), bool)
        usable[:unseen] = available[seen] if len(available) else True
        usable[unseen:, 1:] = False

        rows = np.arange(hub * n_actions)
        owners = nodes[pairs // n_actions] * n_actions + pairs % n_actions
        totals = np.maximum(visits[rows], 1) + smoothing * n_states
        spread = np.where(visits[rows] > 0, smoothing * n_states / totals, 1)
        going = np.where(ends | np.isin(following, final), 0, root)
        chances = self.tallies / totals[owners]
        ending = np.bincount(owners, chances * (1 - going), len(rows))
        fan = np.append(np.ones(unseen), n_states - unseen - len(final)) / n_states
        parts = [
            (owners, nodes[following], chances * going, False),
            (rows, hub, spread, False),
            (rows, hub, ending, True),
            (hub * n_actions, np.arange(hub), fan, False),
            (hub * n_actions, hub, [len(final) / n_states], True),
        ]
        columns = zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
        row, node, chance, end = map(np.concatenate, columns)
        row, node, chance, end = (column[chance > 0] for column in (row, node, chance, end))
        model = mdp.MDP._of_outcomes(
            usable.shape, row, node, chance, rewards[row], end, root, available=usable
        )
        try:
            solution = mdp.solve(model, tol * (abs(rewards[usable.ravel()]).max() or 1))
        except ValueError as error:  # which names a node, not one of the user's states
            raise ValueError(
                f"With a discount of {discount}, the estimated model has unbounded values. "
                "Use a smaller discount, or gather episodes that end."
            ) from error

        q = np.full(self.visits.shape, solution.values[unseen])
        q[final] = 0
        if len(available):
            q[~available] = -np.inf
        policy = q.argmax(axis=1)
        q[seen], policy[seen] = solution.q[:unseen], solution.policy[:unseen]
        return BestPolicy(q, policy, float(solution.error_bound))
