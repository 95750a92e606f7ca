"""glum."""

from glum import GeneralizedLinearRegressor, GeneralizedLinearRegressorCV

from fastml.bench.glm import Poisson
from fastml.bench.lasso import by_column


def contenders(workload, data):
    if isinstance(workload, Poisson):
        model = GeneralizedLinearRegressor(family="poisson", alpha=workload.alpha, l1_ratio=0)
        return {"glum": workload.fitting(model, data)}
    model = GeneralizedLinearRegressor(alpha=workload.alpha, l1_ratio=1)
    if workload.folds:
        model = GeneralizedLinearRegressorCV(l1_ratio=1, cv=workload.folds, min_alpha_ratio=1e-3)
    return {"glum": workload.fitting(model, by_column(data.X), data)}
