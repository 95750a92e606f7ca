"""Linear models."""

from fastml.linear.kernel_perceptron import KernelPerceptron
from fastml.linear.logistic import LogisticRegression
from fastml.linear.perceptron import Perceptron
from fastml.linear.sgd import SGDClassifier, SGDRegressor

__all__ = ["KernelPerceptron", "LogisticRegression", "Perceptron", "SGDClassifier", "SGDRegressor"]
