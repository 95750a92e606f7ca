"""What a cluster costs: two workers of one thread each, against two threads in one process."""

import numpy as np
import pytest
from sklearn.base import clone

import fastml
from fastml.bench.catalog import WORKLOADS
from fastml.bench.race import ROUNDS, Contender, Race
from fastml.bench.table import duration, ratio

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

WORKERS = 2
MAX_SLOWDOWN = 2
MAX_POINTS_LOST = 1


@pytest.fixture(scope="module")
def client():
    with (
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


def in_place(client, array, partitions=WORKERS):
    """As a Dask array whose partitions are dealt to the workers, in runs."""
    workers, parts = list(client.nthreads()), []
    for at, part in enumerate(np.array_split(array, partitions)):
        future = client.scatter(part, workers=[workers[at * WORKERS // partitions]], hash=False)
        parts.append(da.from_delayed(future, part.shape, part.dtype))
    return da.concatenate(parts)


def test_logistic(client, load, scoreboard):
    workload = WORKLOADS["logistic"]
    data = load(workload)
    X, y = in_place(client, data.X), in_place(client, data.y)

    def on_cluster():
        model = fastml.LogisticRegression(max_iter=workload.iterations)
        fastml.distributed.fit(model, X, y)
        return np.c_[model.coef_, model.intercept_]

    local = workload.ours(data, WORKERS)
    race = Race({"local": local, "cluster": Contender(on_cluster, local.score)})
    assert race.scores["cluster"] == pytest.approx(race.scores["local"], rel=1e-3)
    for _ in range(ROUNDS):
        race.round()
    ours, theirs = race.best["cluster"], race.best["local"]
    figure = f"two workers ({duration(ours)}) over two threads ({duration(theirs)})"
    scoreboard.at_most("logistic", figure, ours / theirs, MAX_SLOWDOWN, ratio)


AVERAGED = {
    "sgd": fastml.SGDClassifier("log_loss", max_iter=10, tol=None, random_state=0),
    "mlp_wide": fastml.MLPClassifier((256, 128), batch_size=128, max_iter=10, random_state=0),
}


@pytest.mark.parametrize("name", AVERAGED)
def test_averaging(name, client, load, scoreboard):
    data, model = load(WORKLOADS["logistic"]), AVERAGED[name]
    ours = fastml.distributed.fit(clone(model), in_place(client, data.X, 8), data.y)
    local = clone(model).fit(data.X, data.y)
    scores = [100 * data.accuracy(each.predict(data.X_test)) for each in (local, ours)]
    figure = "points lost by averaging ({:.1f}% to {:.1f}%)".format(*scores)
    scoreboard.at_most(name, figure, scores[0] - scores[1], MAX_POINTS_LOST, "{:.1f}".format)
