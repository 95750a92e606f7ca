"""Lost workers, traffic, threads and joblib's backend."""

import os
import signal
from itertools import count

import dask.array as da
import joblib
import numpy as np
import pytest
from distributed import wait
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import fastml as fm
from fastml.distributed import fit
from fastml.distributed._blocks import Blocks, on_one_core
from fastml.runtime import team

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2000, 6))
Y = (X[:, :3] + RNG.normal(size=(2000, 3))).argmax(1)


def before_each_round(monkeypatch, action):
    run, rounds = Blocks._run, count()

    def interrupted(blocks, *tasks):
        action(blocks, next(rounds))
        return run(blocks, *tasks)

    monkeypatch.setattr(Blocks, "_run", interrupted)


def test_a_worker_killed_in_mid_fit_changes_nothing(client, cut, monkeypatch):
    rows, killed = cut(X, (500,) * 4), []
    wanted = fit(fm.LogisticRegression(), rows, Y)

    def kill(blocks, number):
        if number == 4:
            holder = client.who_has(blocks.futures)[blocks.futures[0].key][0]
            killed.append(client.run(os.getpid)[holder])
            os.kill(killed[0], signal.SIGKILL)

    before_each_round(monkeypatch, kill)
    assert_array_equal(fit(fm.LogisticRegression(), rows, Y).coef_, wanted.coef_)
    client.wait_for_workers(2, timeout=60)
    assert killed[0] not in client.run(os.getpid).values()


def forget(block):
    block.memo.clear()


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_kmeans_blocks_may_lose_their_state_in_any_round(client, cut, monkeypatch, init):
    model = fm.KMeans(3, init=init, n_init=1, tol=1e-2, random_state=0)
    before_each_round(
        monkeypatch, lambda b, _: client.submit(forget, b.futures[1], pure=False).result()
    )
    ours = fit(clone(model), cut(X, (900, 1100)))
    assert_allclose(ours.cluster_centers_, model.fit(X).cluster_centers_)
    assert ours.n_iter_ == model.n_iter_


def received(dask_worker):
    return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)


def test_rows_stay_on_their_workers(client):

    rows = da.random.default_rng(0).normal(size=(200_000, 20), chunks=(50_000, 20)).persist()
    wait(rows)
    before = sum(client.run(received).values())
    fit(fm.LogisticRegression(), rows, rows[:, 0] + rows[:, 1] ** 2 > 1)
    assert sum(client.run(received).values()) - before < rows.nbytes / 100


def threads_in_use():
    return team.threads_for(None, seconds=1e3)


def test_a_task_takes_one_core(client):
    assert on_one_core(team.threads_for, 8, 1e3) == 1
    assert client.submit(threads_in_use).result() == 1  # as any task of joblib's finds it


def process_id(estimator, X, y):
    return os.getpid()


def test_cross_validation_through_joblib(client):
    scoring, model = {"accuracy": "accuracy", "process": process_id}, fm.LogisticRegression()
    local = fm.cross_validate(model, X, Y, scoring=scoring)
    with joblib.parallel_config(backend="dask"):
        remote = fm.cross_validate(model, X, Y, scoring=scoring, return_estimator=True)
    assert_array_equal(remote["test_accuracy"], local["test_accuracy"])
    assert set(remote["test_process"]) <= set(client.run(os.getpid).values())
    assert all(fitted.coef_.shape == (3, 6) for fitted in remote["estimator"])


def test_search_through_joblib(client):
    scoring = {"accuracy": "accuracy", "process": process_id}
    search = GridSearchCV(fm.LogisticRegression(), {"C": [1e-4, 1]}, scoring=scoring, refit=False)
    local = search.fit(X, Y).cv_results_
    with joblib.parallel_config(backend="dask"):
        remote = search.fit(X, Y).cv_results_
    assert_array_equal(remote["mean_test_accuracy"], local["mean_test_accuracy"])
    assert set(remote["split0_test_process"]) <= set(client.run(os.getpid).values())
