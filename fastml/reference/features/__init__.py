"""The NumPy twins for scaling and expanding columns."""
