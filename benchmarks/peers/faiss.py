"""faiss, for k-means and exact neighbours."""

import faiss

from fastml.bench.race import Contender
from fastml.bench.unsupervised import Searching


def contenders(workload, data):
    return (_searches if isinstance(workload, Searching) else _fits)(workload, data)


def _searches(workload, data):
    """`knn` is the flat index's search, without its copy of the rows."""
    return {"faiss": workload.searching(data, lambda rows: faiss.knn(rows, data.X, workload.k)[1])}


def _fits(workload, data):
    """It is kept from sampling the rows. Unlike the others, it is not asked for their labels."""
    X, k = data.X, workload.clusters

    def fit():
        limits = {"min_points_per_centroid": 1, "max_points_per_centroid": len(X)}
        model = faiss.Kmeans(X.shape[1], k, niter=workload.iterations, **limits)
        model.train(X, init_centroids=X[:k])
        return model.centroids

    return {"faiss": Contender(fit, lambda centres: workload.explained(data, centres))}
