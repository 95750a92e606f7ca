"""The NumPy twins for networks."""
