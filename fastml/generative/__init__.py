"""Classifiers that model each class's rows, and predict by Bayes' rule."""

from fastml.generative.linear_discriminant import LinearDiscriminantAnalysis
from fastml.generative.naive_bayes import GaussianNB, MultinomialNB
from fastml.generative.quadratic_discriminant import QuadraticDiscriminantAnalysis

__all__ = [
    "GaussianNB",
    "LinearDiscriminantAnalysis",
    "MultinomialNB",
    "QuadraticDiscriminantAnalysis",
]
