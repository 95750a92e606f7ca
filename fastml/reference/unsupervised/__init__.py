"""The NumPy twins for clusters, densities, axes and graphs of neighbours."""
