"""Exact nearest neighbours, and classification by their votes."""

from fastml._drop_ins import finder_of
from fastml.neighbors.classifier import KNeighborsClassifier
from fastml.neighbors.nearest import NearestNeighbors

__all__ = ["KNeighborsClassifier", "NearestNeighbors"]

__getattr__ = finder_of(__name__)  # scikit-learn has KernelDensity here too
