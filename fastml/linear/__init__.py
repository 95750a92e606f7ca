"""Linear models."""

from fastml.linear.perceptron import Perceptron
from fastml.linear.sgd import SGDClassifier, SGDRegressor

__all__ = ["Perceptron", "SGDClassifier", "SGDRegressor"]
