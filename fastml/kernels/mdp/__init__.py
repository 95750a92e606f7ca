"""The kernels for Markov decision processes."""
