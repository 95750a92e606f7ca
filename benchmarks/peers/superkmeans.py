"""SuperKMeans, in float32."""

from superkmeans import SuperKMeans

from fastml.bench.race import Contender
from fastml.runtime.cpu import usable_cores


def contenders(workload, data):
    """It is kept from sampling the rows. It starts from random ones, and gives no labels."""
    X = data.X

    def fit():
        return SuperKMeans(
            workload.clusters,
            X.shape[1],
            hierarchical=False,
            iters=workload.iterations,
            sampling_fraction=1.0,
            max_points_per_cluster=len(X),
            n_threads=usable_cores(),
        ).train(X)

    return {"SuperKMeans": Contender(fit, lambda centres: workload.explained(data, centres))}
