import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from fastml import NetClassifier, nn
from fastml.runtime import cpu, team


def fit_and_predict(digits, seed=0):
    model = NetClassifier([nn.Dense(70, "relu")], epochs=2, random_state=seed, n_jobs=2)
    return model.fit(digits[0], digits[2]).predict_proba(digits[1])


@pytest.mark.parametrize("threads", [1, 2, 3, 17, 64])
def test_the_barrier_separates_phases(threads):
    slots = np.zeros(threads, int)

    def task(member):
        totals = []
        for phase in range(200):
            slots[member.rank] = phase
            member.wait()
            totals.append(slots.sum())
            member.wait()
        return totals

    assert team.run(task, threads) == [list(range(0, 200 * threads, threads))] * threads


@pytest.mark.parametrize("failing", [0, 2])
def test_an_error_frees_the_other_members(failing):
    def task(member):
        if member.rank == failing:
            raise KeyError("lost")
        member.wait()

    with pytest.raises(KeyError, match="lost"):
        team.run(task, 3)
    assert team.run(lambda member: member.rank, 3) == [0, 1, 2]


def test_threads_are_reused():
    team.run(lambda member: None, 3)
    before = threading.active_count()
    for _ in range(200):
        team.run(lambda member: None, 3)
    assert threading.active_count() == before


def test_a_thread_keeps_its_rank():
    def identity(member):
        return threading.get_ident()

    first = team.run(identity, 5)
    assert team.run(identity, 3) == first[:3]
    assert team.run(identity, 5) == first


def test_a_team_survives_a_refused_thread(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    team.run(lambda member: None, 3)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(RuntimeError, match="lower n_jobs"):
        team.run(lambda member: None, 5000)
    assert team.run(lambda member: member.rank, 3) == [0, 1, 2]


def test_a_waiter_sleeps():
    def task(member):
        began = time.thread_time()
        time.sleep(0.3 * member.rank)
        member.wait()
        return time.thread_time() - began

    assert team.run(task, 2)[0] < 0.1


def test_blas_is_limited_only_while_a_team_runs():
    def limits(member=None):
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before = limits()
    assert set(team.run(limits, 2)[0]) == {1}
    assert limits() == before


def test_choice_of_threads(monkeypatch):
    monkeypatch.setattr(team, "usable_cores", lambda: 8)
    assert [team.threads_for(n, 10) for n in (None, -1, -2, -99, 3, 20)] == [8, 8, 7, 1, 3, 20]
    assert team.threads_for(None, 1e-4) == team.threads_for(None, 1, phases=1e6) == 1
    with pytest.raises(ValueError, match="n_jobs=0"):
        team.threads_for(0, 1)


def test_omp_num_threads_caps_the_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert cpu.usable_cores() == 1


def test_concurrent_fits_match_lone_ones(digits, eager_threads):
    alone = [fit_and_predict(digits, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda seed: fit_and_predict(digits, seed), range(4)))
    np.testing.assert_array_equal(together, alone)


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_fits(digits, eager_threads):
    expected = fit_and_predict(digits)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        in_child = pool.apply_async(fit_and_predict, [digits]).get(timeout=60)
    np.testing.assert_array_equal(in_child, expected)


def test_ctrl_c_stops_a_fit_and_keeps_the_model(digits):
    X, _, y, _ = digits
    model = NetClassifier([nn.Dense(500, "relu")] * 2, epochs=1).fit(X, y)
    before, sent = model.predict_proba(X), []

    def interrupt():
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.5, interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.set_params(epochs=100).fit(np.tile(X, (100, 1)), np.tile(y, 100))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert time.monotonic() - sent[0] < 1
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_a_fit_restores_denormals(digits):
    fit_and_predict(digits)
    assert np.float32(1e-38) / np.float32(100) > 0
