"""Linear models."""

from fastml.linear.logistic import LogisticRegression
from fastml.linear.perceptron import Perceptron
from fastml.linear.sgd import SGDClassifier, SGDRegressor

__all__ = ["LogisticRegression", "Perceptron", "SGDClassifier", "SGDRegressor"]
