"""celer."""

import celer

from fastml.bench.lasso import LassoPath, by_column


def contenders(workload, data):
    X = by_column(data.X)

    def path(alphas):
        return celer.celer_path(X, data.y, "lasso", alphas=alphas, tol=1e-4, prune=True)[1]

    if isinstance(workload, LassoPath):
        return {"celer": workload.following(path, data)}
    return {"celer": workload.fitting(celer.Lasso(workload.alpha), X, data)}
