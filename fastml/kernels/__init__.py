"""Compiled kernels: one pass over arrays that the caller owns, without the GIL. Internal."""
