"""BLAS is held to one thread from any thread, and left as it was found."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

import fastml as f
from fastml.runtime import blas
from tests.reliability.subjects import ask_all

rng = np.random.default_rng(0)
X = rng.random((3000, 300))
y = np.arange(len(X)) % 40


def limits():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def three_threads():
    limit = threadpool_limits(3, "blas")  # a block would keep control until its end
    OpenBLASController.clear_controlling_thread()
    if limits() != {3}:
        pytest.skip("threadpoolctl cannot control this BLAS")
    yield
    limit.restore_original_limits()
    OpenBLASController.clear_controlling_thread()


def test_blocks_of_two_threads_may_end_in_either_order():
    entered, first_left = threading.Event(), threading.Event()

    def outlast():
        with blas.single_threaded():
            entered.set()
            first_left.wait()
            return limits()

    with ThreadPoolExecutor(1) as pool:
        with blas.single_threaded():
            later = pool.submit(outlast)
            entered.wait()
        first_left.set()
        assert later.result() == {1}
        assert limits() == {3}
        with threadpool_limits(2, "blas"):  # while the other thread lives
            assert limits() == {2}


@pytest.mark.parametrize("limit", [1, 2])
def test_a_block_of_the_host_may_begin_during_ours_and_outlast_it(limit):
    block = blas.single_threaded()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(block.__enter__).result()
        with threadpool_limits(limit, "blas"):
            pool.submit(block.__exit__).result()
            assert limits() == {limit}
    for thread in threading.enumerate():
        if thread.name == "fastml-blas":
            thread.join(10)
    assert limits() == {3}


def test_a_block_of_the_host_may_end_during_ours():
    block = blas.single_threaded()
    with ThreadPoolExecutor(1) as pool:
        with threadpool_limits(1, "blas"):
            pool.submit(block.__enter__).result()
        with blas.single_threaded():
            assert limits() == {1}
        pool.submit(block.__exit__).result()
    assert limits() == {3}


def test_fits_in_a_pool_give_the_same_bits():
    expected = f.Ridge().fit(X, y).coef_
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: f.Ridge().fit(X, y).coef_, range(12)))
        assert limits() == {3}
    np.testing.assert_array_equal(found, [expected] * 12)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "model",
    [
        f.LogisticRegression(max_iter=3),
        f.SGDClassifier(max_iter=2, early_stopping=True, random_state=0),
        f.KernelPerceptron(max_iter=1),
        f.MinimumRiskClassifier(f.MultinomialNB(), rng.random((40, 40))),
        f.LinearDiscriminantAnalysis(),
        f.MLPClassifier((300,), solver="lbfgs", max_iter=3, random_state=0),
        f.LabelSpreading("rbf", gamma=0.1, max_iter=2),
        f.GraphConvClassifier(epochs=2, random_state=0),
        f.LinearRegression(),
        f.RidgeCV(),
        f.BayesianRidge(),
        f.PairwiseRanker(max_iter=2),
        f.PCA(50, whiten=True),
        f.KMeans(40, max_iter=2, random_state=0),
        f.GaussianMixture(2, max_iter=1, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_no_bits_follow_the_threads_of_blas(model):
    def answers():
        fitted = clone(model).fit(X, y)
        return [ask_all(fitted, rows) for rows in (X, X[:1], X[:999].astype(np.float32))]

    with threadpool_limits(1, "blas"):
        expected = answers()
    np.testing.assert_equal(answers(), expected)
