"""Reinforcement learning: agents that run in compiled code, and bandits."""

from fastml.rl._agent import evaluate
from fastml.rl._regret import Regret
from fastml.rl.bandits import UCB, EpsilonGreedy, ThompsonSampling
from fastml.rl.compiled import CompiledEnv, cart_pole
from fastml.rl.dqn import DQN
from fastml.rl.model_based import ModelBased
from fastml.rl.policy_search import PolicySearch
from fastml.rl.q_learning import QLearning

__all__ = [
    "DQN",
    "UCB",
    "CompiledEnv",
    "EpsilonGreedy",
    "ModelBased",
    "PolicySearch",
    "QLearning",
    "Regret",
    "ThompsonSampling",
    "cart_pole",
    "evaluate",
]
