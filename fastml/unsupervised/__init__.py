"""Clustering, dimensionality reduction and density estimation."""

from fastml.unsupervised.kernel_density import KernelDensity
from fastml.unsupervised.kmeans import KMeans
from fastml.unsupervised.mixture import GaussianMixture
from fastml.unsupervised.pca import PCA
from fastml.unsupervised.truncated_svd import TruncatedSVD

__all__ = ["PCA", "GaussianMixture", "KMeans", "KernelDensity", "TruncatedSVD"]
