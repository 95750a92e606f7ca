"""The kernels for scaling and expanding columns."""
