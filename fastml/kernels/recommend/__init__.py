"""The kernels for recommenders."""
