"""Polynomial curve fitting, on the ten noisy points of sin(2 pi x) from Bishop's PRML.

Needs matplotlib, and prml-curvefitting/curvefitting.txt in the folder that FASTML_DATA names.
Writes curve_fitting.png to the working directory.
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from fastml import BayesianRidge, PolynomialFeatures, Ridge, cross_validate

x, t = np.loadtxt(Path(os.environ["FASTML_DATA"], "prml-curvefitting", "curvefitting.txt"))
book = x[:, None], t
grid = np.linspace(0, 1, 200)[:, None]
rng = np.random.default_rng(0)


def draw(count):
    """More points from the same source."""
    x = rng.random((count, 1))
    return x, np.sin(2 * np.pi * x[:, 0]) + rng.normal(0, 0.3, count)


def polynomial(degree, alpha=0):
    return make_pipeline(PolynomialFeatures(degree), Ridge(alpha))


def error(model, points):
    return root_mean_squared_error(points[1], model.predict(points[0]))


def show(axes, title, model, points=book):
    axes.plot(grid, np.sin(2 * np.pi * grid), color="0.6")
    axes.plot(*points, "o", markerfacecolor="none", markersize=4)
    axes.plot(grid, model.fit(*points).predict(grid), color="C3")
    axes.set(title=title, ylim=(-1.7, 1.7))


figure, axes = plt.subplots(2, 4, figsize=(13, 6), layout="constrained")
show(axes[0, 0], "degree 1: underfits", polynomial(1))
show(axes[0, 1], "degree 3", polynomial(3))
show(axes[0, 2], "degree 9: overfits", polynomial(9))
show(axes[0, 3], "degree 9, 100 points", polynomial(9), draw(100))
show(axes[1, 0], "degree 9, alpha 0.0001", polynomial(9, 1e-4))

posterior = BayesianRidge(noise_precision=11.1, weight_precision=0.005, fit_intercept=False)
bayes = make_pipeline(PolynomialFeatures(9), posterior)
show(axes[1, 1], "degree 9, Bayesian: one deviation", bayes)
mean, std = bayes.predict(grid, return_std=True)
axes[1, 1].fill_between(grid[:, 0], mean - std, mean + std, color="C3", alpha=0.2)

# Choose the degree on a validation set, and report the error on points that had no say in it.
degrees, validation, test = range(10), draw(100), draw(100)
models = [polynomial(degree).fit(*book) for degree in degrees]
errors = [error(model, validation) for model in models]
axes[1, 2].plot([error(model, book) for model in models], "o-", label="training")
axes[1, 2].plot(errors, "o-", label="validation")
axes[1, 2].set(title="choice by a split", xlabel="degree", ylabel="RMS error")
axes[1, 2].legend()
best = np.argmin(errors)
print(f"the split chooses degree {best}, with a test error of {error(models[best], test):.3f}")

# With few points, let each serve for both.
few, folds = draw(30), KFold(5, shuffle=True, random_state=0)
options = {"cv": folds, "scoring": "neg_root_mean_squared_error"}
errors = [-cross_validate(polynomial(d), *few, **options)["test_score"].mean() for d in degrees]
axes[1, 3].semilogy(errors, "o-", color="C1")
axes[1, 3].set(title="choice by 5 folds of 30 points", xlabel="degree", ylabel="RMS error")
print(f"5-fold cross-validation chooses degree {np.argmin(errors)}")

figure.savefig("curve_fitting.png")
