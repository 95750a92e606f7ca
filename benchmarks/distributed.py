"""What a cluster costs: two workers of one thread each, against two threads in one process."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fastml
from benchmarks.scoreboard import Job, Scoreboard, Skipped
from fastml.bench.catalog import WORKLOADS
from fastml.bench.race import ROUNDS, Contender, Race
from fastml.bench.table import duration, ratio

WORKERS = 2
MAX_SLOWDOWN = 2
MAX_POINTS_LOST = 1


@contextmanager
def local_client() -> Iterator[Any]:
    try:
        import distributed
    except ModuleNotFoundError as error:
        raise Skipped("This needs Dask, from fastml's 'dask' extra.") from error
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        distributed.LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def in_place(client: Any, array: np.ndarray, partitions: int = WORKERS) -> Any:
    """As a Dask array whose partitions are dealt to the workers, in runs."""
    import dask.array as da

    workers, parts = list(client.nthreads()), []
    for at, part in enumerate(np.array_split(array, partitions)):
        future = client.scatter(part, workers=[workers[at * WORKERS // partitions]], hash=False)
        parts.append(da.from_delayed(future, part.shape, part.dtype))
    return da.concatenate(parts)


def logistic(board: Scoreboard) -> None:
    workload = WORKLOADS["logistic"]
    data = board.load(workload)
    local = workload.ours(data, WORKERS)
    with local_client() as client:
        X, y = in_place(client, data.X), in_place(client, data.y)

        def on_cluster() -> np.ndarray:
            model = fastml.LogisticRegression(max_iter=workload.iterations)
            fastml.distributed.fit(model, X, y)
            return np.c_[model.coef_, model.intercept_]

        race = Race({"local": local, "cluster": Contender(on_cluster, local.score)})
        np.testing.assert_allclose(race.scores["cluster"], race.scores["local"], rtol=1e-3)
        for _ in range(ROUNDS):
            race.round()
    ours, theirs = race.best["cluster"], race.best["local"]
    figure = f"two workers ({duration(ours)}) over two threads ({duration(theirs)})"
    board.at_most("logistic", figure, ours / theirs, MAX_SLOWDOWN, ratio)


AVERAGED = {
    "sgd": fastml.SGDClassifier("log_loss", max_iter=10, tol=None, random_state=0),
    "mlp_wide": fastml.MLPClassifier((256, 128), batch_size=128, max_iter=10, random_state=0),
}


def averaging(name: str, board: Scoreboard) -> None:
    data, model = board.load(WORKLOADS["logistic"]), AVERAGED[name]
    with local_client() as client:
        ours = fastml.distributed.fit(clone(model), in_place(client, data.X, 8), data.y)
        local = clone(model).fit(data.X, data.y)
    scores = [100 * data.accuracy(each.predict(data.X_test)) for each in (local, ours)]
    figure = "points lost by averaging ({:.1f}% to {:.1f}%)".format(*scores)
    board.at_most(name, figure, scores[0] - scores[1], MAX_POINTS_LOST, "{:.1f}".format)


JOBS: dict[str, Job] = {
    "distributed_logistic": logistic,
    **{f"distributed_averaging_{name}": partial(averaging, name) for name in AVERAGED},
}
