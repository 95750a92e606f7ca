"""Exact nearest neighbours, and classification by their votes."""

from fastml.neighbors.classifier import KNeighborsClassifier
from fastml.neighbors.nearest import NearestNeighbors

__all__ = ["KNeighborsClassifier", "NearestNeighbors"]
