"""Reinforcement learning: agents that run in compiled code, and bandits."""

from fastml.rl._evaluation import evaluate
from fastml.rl._regret import Regret
from fastml.rl.bandits import UCB, EpsilonGreedy, ThompsonSampling
from fastml.rl.classic import cart_pole, pendulum
from fastml.rl.compiled import CompiledEnv
from fastml.rl.dqn import DQN
from fastml.rl.model_based import ModelBased
from fastml.rl.policy_search import PolicySearch
from fastml.rl.ppo import PPO
from fastml.rl.q_learning import QLearning
from fastml.rl.sac import SAC

__all__ = [
    "DQN",
    "PPO",
    "SAC",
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
    "pendulum",
]
