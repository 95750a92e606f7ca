"""Linear models."""

from fastml.linear.bayesian import BayesianRidge
from fastml.linear.elastic_net import ElasticNet, Lasso, enet_path, lasso_path
from fastml.linear.elastic_net_cv import ElasticNetCV, LassoCV
from fastml.linear.glm import GammaRegressor, PoissonRegressor, TweedieRegressor
from fastml.linear.kernel_perceptron import KernelPerceptron
from fastml.linear.least_squares import LinearRegression
from fastml.linear.logistic import LogisticRegression
from fastml.linear.logistic_cv import LogisticRegressionCV
from fastml.linear.perceptron import Perceptron
from fastml.linear.ridge import Ridge
from fastml.linear.ridge_cv import RidgeCV
from fastml.linear.sgd import SGDClassifier, SGDRegressor
from fastml.linear.statistics import Inference, inference

__all__ = [
    "BayesianRidge",
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "Inference",
    "KernelPerceptron",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Perceptron",
    "PoissonRegressor",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
    "TweedieRegressor",
    "enet_path",
    "inference",
    "lasso_path",
]
