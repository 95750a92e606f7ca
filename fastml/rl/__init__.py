"""Reinforcement learning: agents that run in compiled code, and bandits."""

from fastml.rl._agent import evaluate
from fastml.rl.compiled import CompiledEnv, cart_pole

__all__ = [
    "CompiledEnv",
    "cart_pole",
    "evaluate",
]
