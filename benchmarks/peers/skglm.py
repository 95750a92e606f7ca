"""skglm."""

from functools import singledispatch

import skglm

from fastml.bench.lasso import L1Logistic, Lasso, LassoPath, by_column


@singledispatch
def contenders(workload, data):
    raise NotImplementedError(f"skglm has no version of {workload.name}.")


@contenders.register
def lasso(workload: Lasso, data):
    return {"skglm": workload.fitting(skglm.Lasso(workload.alpha), by_column(data.X), data)}


@contenders.register
def lasso_path(workload: LassoPath, data):
    X, model = by_column(data.X), skglm.Lasso(fit_intercept=False)
    return {"skglm": workload.following(lambda alphas: model.path(X, data.y, alphas)[1], data)}


@contenders.register
def l1_logistic(workload: L1Logistic, data):
    """Its default `tol` suits a mean loss with a far larger penalty, and would leave all zeros."""
    alpha = 1 / len(data.y)
    model = skglm.SparseLogisticRegression(alpha, tol=alpha / 10)
    return {"skglm": workload.fitting(model, by_column(data.X).astype(float), data)}
