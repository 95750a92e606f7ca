"""The kernels for clusters, densities, axes and graphs of neighbours."""
