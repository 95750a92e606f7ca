"""Linear models."""

from fastml.linear.bayesian import BayesianRidge
from fastml.linear.kernel_perceptron import KernelPerceptron
from fastml.linear.least_squares import LinearRegression
from fastml.linear.logistic import LogisticRegression
from fastml.linear.perceptron import Perceptron
from fastml.linear.ridge import Ridge
from fastml.linear.ridge_cv import RidgeCV
from fastml.linear.sgd import SGDClassifier, SGDRegressor

__all__ = [
    "BayesianRidge",
    "KernelPerceptron",
    "LinearRegression",
    "LogisticRegression",
    "Perceptron",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
]
