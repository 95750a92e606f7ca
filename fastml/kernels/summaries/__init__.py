"""The kernels for a table's counts, moments and products, which several families share."""
