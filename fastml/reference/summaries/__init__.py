"""The NumPy twins for a table's counts, moments and products, which several families share."""
