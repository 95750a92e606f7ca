"""Planning in finite Markov decision processes, with a bound on every result's error."""

from fastml.mdp.average import AverageSolution, average_reward
from fastml.mdp.grid import grid_world
from fastml.mdp.horizon import FiniteSolution, finite_horizon
from fastml.mdp.machine import StateMachine
from fastml.mdp.model import MDP
from fastml.mdp.policies import Trajectories, evaluate_policy, simulate
from fastml.mdp.solvers import (
    ConvergenceWarning,
    Solution,
    policy_iteration,
    solve,
    value_iteration,
)

__all__ = [
    "MDP",
    "AverageSolution",
    "ConvergenceWarning",
    "FiniteSolution",
    "Solution",
    "StateMachine",
    "Trajectories",
    "average_reward",
    "evaluate_policy",
    "finite_horizon",
    "grid_world",
    "policy_iteration",
    "simulate",
    "solve",
    "value_iteration",
]
