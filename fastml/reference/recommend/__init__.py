"""The NumPy twins for recommenders."""
