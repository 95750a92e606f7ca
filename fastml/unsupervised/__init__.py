"""Clustering, dimensionality reduction and density estimation."""

from fastml.unsupervised.kernel_density import KernelDensity
from fastml.unsupervised.kmeans import KMeans
from fastml.unsupervised.mixture import GaussianMixture
from fastml.unsupervised.pca import PCA

__all__ = ["PCA", "GaussianMixture", "KMeans", "KernelDensity"]
