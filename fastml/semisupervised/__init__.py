"""Classifiers that learn from a few labelled rows and the graph of all rows."""

from fastml.semisupervised.graph_conv import GraphConvClassifier
from fastml.semisupervised.spreading import LabelSpreading

__all__ = ["GraphConvClassifier", "LabelSpreading"]
