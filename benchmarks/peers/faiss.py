"""faiss, for k-means."""

import faiss

from fastml.bench.race import Contender


def contenders(workload, data):
    """It is kept from sampling the rows. Unlike the others, it is not asked for their labels."""
    X, k = data.X, workload.clusters

    def fit():
        limits = {"min_points_per_centroid": 1, "max_points_per_centroid": len(X)}
        model = faiss.Kmeans(X.shape[1], k, niter=workload.iterations, **limits)
        model.train(X, init_centroids=X[:k])
        return model.centroids

    return {"faiss": Contender(fit, lambda centres: workload.explained(data, centres))}
