"""The NumPy twins for reinforcement learning."""
