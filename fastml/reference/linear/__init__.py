"""The NumPy twins for linear models."""
