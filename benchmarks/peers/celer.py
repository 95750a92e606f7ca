"""celer."""

import celer

from fastml.bench.lasso import LassoPath, by_column
from fastml.runtime.cpu import usable_cores


def contenders(workload, data):
    X = by_column(data.X)

    def path(alphas):
        return celer.celer_path(X, data.y, "lasso", alphas=alphas, tol=1e-4, prune=True)[1]

    if isinstance(workload, LassoPath):
        return {"celer": workload.following(path, data)}
    model = celer.Lasso(workload.alpha)
    if workload.folds:
        model = celer.LassoCV(cv=workload.folds, n_jobs=usable_cores())
    return {"celer": workload.fitting(model, X, data)}
