"""The kernels for networks."""
