"""The NumPy twins for Markov decision processes."""
