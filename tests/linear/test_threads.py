import os
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from fastml import Perceptron, SGDClassifier
from fastml.linear import _passes
from fastml.runtime import cost

pytestmark = pytest.mark.usefixtures("eager_threads")

SHORT = {"max_iter": 3, "tol": None, "random_state": 0}
LAZY = {"penalty": "elasticnet", "average": True}
CASES = [
    (Perceptron(**SHORT), np.float32, 11),
    (SGDClassifier("log_loss", random_state=0, alpha=0.01), np.float32, 11),
    (SGDClassifier(**SHORT, **LAZY), sp.csr_array, 4),
    (SGDClassifier(**SHORT, batch_size=7), np.asarray, 4),
    (SGDClassifier("log_loss", **SHORT, batch_size=1500), np.asarray, 2),
    (SGDClassifier("log_loss", **SHORT, **LAZY, batch_size=None), sp.csr_array, 4),
]


@pytest.mark.parametrize(("model", "layout", "classes"), CASES)
def test_bits_depend_on_neither_threads_nor_pacing(
    model, layout, classes, problem, assert_same_model, monkeypatch
):
    X, y = problem(2000, 37, classes)
    X = layout(X)
    alone = clone(model).set_params(n_jobs=1).fit(X, y)
    for n_jobs in (2, 3):
        shared = clone(model).set_params(n_jobs=n_jobs).fit(X, y)
        assert_same_model(shared, alone, 0)
        assert shared.loss_curve_ == alone.loss_curve_
        np.testing.assert_array_equal(shared.decision_function(X), alone.decision_function(X))
        monkeypatch.setattr("fastml.runtime.cost.LONGEST_CALL", 1e-4)
        monkeypatch.setattr(cost, "PIECE", 0)


@pytest.mark.parametrize("batch_size", [1, 1000])
def test_concurrent_fits(batch_size, problem, assert_same_model):
    X, y = problem(2000)
    model = SGDClassifier(**SHORT, n_jobs=2, batch_size=batch_size).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        for other in pool.map(lambda _: clone(model).fit(X, y), range(8)):
            assert_same_model(other, model, 0)


@pytest.mark.parametrize("batch_size", [1, 1000])
def test_a_fit_in_a_forked_child(batch_size, problem):
    X, y = problem(2000)
    model = SGDClassifier(**SHORT, n_jobs=2, batch_size=batch_size).fit(X, y)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        same = False
        try:
            signal.alarm(60)
            same = np.array_equal(clone(model).fit(X, y).coef_, model.coef_)
        finally:
            os._exit(not same)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("options", [{}, {"batch_size": 1000}, {"asynchronous": True}], ids=str)
def test_ctrl_c_ends_a_fit_and_keeps_the_last_model(options, problem):
    X, y = problem(2000, classes=2 if "asynchronous" in options else 3)
    model = SGDClassifier(**SHORT, n_jobs=2, **options).fit(X, y)
    before = model.coef_.copy()
    timer = threading.Timer(0.1, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            model.set_params(max_iter=10**9).fit(X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    np.testing.assert_array_equal(model.coef_, before)
    assert model.n_iter_ == 3


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_jobs", [2, 3])
def test_lock_free_updates_reach_the_same_objective(layout, n_jobs, problem, monkeypatch):
    X, y = problem(6000, 60, classes=2)
    races, race = [], _passes.LockFreePasses._race
    monkeypatch.setattr(_passes.LockFreePasses, "_race", lambda *args: races.append(race(*args)))
    ordered = SGDClassifier("log_loss", alpha=1e-3, max_iter=8, tol=None, random_state=0)
    racing = clone(ordered).set_params(asynchronous=True, n_jobs=n_jobs).fit(layout(X), y)
    assert races
    assert racing.loss_curve_[-1] == pytest.approx(ordered.fit(X, y).loss_curve_[-1], rel=0.05)
    assert (racing.predict(X) == ordered.predict(X)).mean() > 0.95
