"""The kernels for linear models."""
