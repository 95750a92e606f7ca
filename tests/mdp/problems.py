"""Random problems, and their optimum by means that share no code with the solvers."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from fastml import mdp

SOLVERS = {
    "solve": mdp.solve,
    "value_iteration": mdp.value_iteration,
    "asynchronous": lambda m, tol=1e-6, **how: mdp.value_iteration(m, tol, True, **how),
    "policy_iteration": mdp.policy_iteration,
}


class Tables(NamedTuple):
    P: np.ndarray  # (S, A, S)
    R: np.ndarray  # -inf where unavailable
    terminal: np.ndarray

    @classmethod
    def random(cls, seed, states, actions, successors, reach=None, terminals=0.1):
        """Rows of 1 to `successors` entries, within `reach` states of their own."""
        rng, P = np.random.default_rng(seed), np.zeros((states, actions, states))
        for s, a in np.ndindex(states, actions):
            steps = rng.integers(-(reach or states), (reach or states) + 1, successors)
            kept = (s + steps[: rng.integers(1, successors + 1)]).clip(0, states - 1)
            np.add.at(P[s, a], kept, rng.dirichlet(np.ones(len(kept))))
        R = rng.normal(size=(states, actions))
        R[:, 1:][rng.random((states, actions - 1)) < 0.2] = -np.inf
        return cls(P, R, rng.random(states) < terminals)

    @property
    def going(self):
        return self.P * ~self.terminal[:, None, None]

    def model(self, discount, sparse=True):
        P = sp.csr_array(self.P.reshape(-1, len(self.P))) if sparse else self.P
        return mdp.MDP(P, self.R, discount, terminal=self.terminal)

    def optimum(self, discount):
        """Howard's policy iteration, with linear solves refined in extended precision."""
        P, states = discount * self.going.astype(np.longdouble), np.arange(len(self.R))
        policy = np.zeros(len(states), int)
        while True:
            system = np.eye(len(states)) - P[states, policy]
            inverse, values = np.linalg.inv(system.astype(float)), np.zeros(len(states), P.dtype)
            for _ in range(3):
                values += inverse @ (self.R[states, policy] - system @ values).astype(float)
            q = self.R + P @ values
            better = q.max(axis=1) > q[states, policy] + 1e-13
            if not better.any():
                return values, q
            policy[better] = q.argmax(axis=1)[better]
