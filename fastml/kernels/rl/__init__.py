"""The kernels for reinforcement learning."""
