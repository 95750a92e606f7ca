"""More than 2**31 values, more than memory holds, and very many fits."""

import ctypes
import gc
import sys
import threading

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import fastml as f
from fastml import mdp, nn
from fastml.features._room import memory_limit
from tests.files import zoo
from tests.reliability.subjects import SUBJECTS, answers, fitted

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COLUMNS, LAST = 128, 2048
ROWS = 2**31 // COLUMNS + LAST
SIDES = np.arange(LAST) % 2
# Two tight clusters, which lie wholly past value number 2**31. All rows before them are zero.
TAIL = np.random.default_rng(0).random((LAST, COLUMNS), np.float32)
TAIL[np.arange(LAST), SIDES] += 8


def padded(values):
    whole = np.zeros(ROWS, values.dtype)
    whole[-LAST:] = values
    return whole


@pytest.fixture(scope="module")
def X():
    """Pages that are never written all map to the system's one page of zeros, and take no room."""
    if memory_limit() < 10e9:
        pytest.skip("the system would refuse to promise so much memory")
    X = np.zeros((ROWS, COLUMNS), TAIL.dtype)
    X[-LAST:] = TAIL
    X.setflags(write=False)
    return X


def test_huge_moments_and_densities(X):
    labels = padded(1 + SIDES.astype(np.int8))
    model = f.GaussianNB().fit(X, labels)
    assert_allclose(model.theta_[1:], [TAIL[::2].mean(0), TAIL[1::2].mean(0)], rtol=1e-4)
    assert_array_equal(model.predict(X), labels)


def test_huge_least_squares(X):
    coef = np.linspace(-1, 1, COLUMNS)
    model = f.LinearRegression(fit_intercept=False).fit(X, padded(TAIL @ coef))
    assert_allclose(model.coef_, coef, atol=1e-4)
    assert_allclose(model.predict(X)[-LAST:], TAIL @ coef, atol=1e-3)


ONE_PASS = {"max_iter": 1, "tol": None, "shuffle": False, "fit_intercept": False}


@pytest.mark.parametrize(
    "model",
    [
        f.Perceptron(**ONE_PASS),
        f.SGDClassifier(**ONE_PASS),
        f.SGDClassifier(batch_size=256, **ONE_PASS),
        f.LogisticRegression(max_iter=1, fit_intercept=False),
        f.MultinomialNB(fit_prior=False),
    ],
    ids=lambda model: type(model).__name__,
)
def test_huge_classification(X, model):
    assert_array_equal(model.fit(X, padded(SIDES.astype(np.int8))).predict(TAIL), SIDES)


def test_huge_network(X):
    model = f.NetClassifier([], optimizer=nn.Adam(0.1), epochs=1, batch_size=128, shuffle=False)
    model.set_params(random_state=0)
    labels = padded(SIDES.astype(np.int8))
    labels[:-LAST:2] = 1  # so that the empty rows teach no bias
    assert_array_equal(model.fit(X, labels).predict(X)[-LAST:], SIDES)


def test_huge_clustering(X):
    model = f.KMeans(3, init=np.vstack([TAIL[:2], X[0]]), max_iter=1).fit(X)
    assert_array_equal(model.labels_[-LAST:], SIDES)
    assert_allclose(model.cluster_centers_[:2], [TAIL[::2].mean(0), TAIL[1::2].mean(0)], rtol=1e-4)


VAST = 10**14  # bytes past any address space, once multiplied by a row
IMPOSSIBLE = {
    "polynomial": lambda: f.PolynomialFeatures(12).fit_transform(np.ones((99, 60))),
    "dense layer": lambda: fitted("MLPClassifier", hidden_layer_sizes=(VAST,)),
    "recurrent layer": lambda: fitted("SequenceRegressor", layers=[nn.LSTM(10**7)]),
    "embedding": lambda: fitted("LanguageModel", embedding_size=VAST),
    "code": lambda: fitted("Autoencoder", n_components=VAST),
    "factors": lambda: fitted("MatrixFactorization", n_factors=VAST),
    "graph layer": lambda: fitted("GraphConvClassifier", hidden_layer_sizes=(VAST,)),
    "population": lambda: fitted("PolicySearch", hidden_layer_sizes=(VAST,)),
    "arms": lambda: fitted("UCB", n_arms=VAST),
    "plan": lambda: mdp.finite_horizon(zoo.world(), VAST),
    "sparse columns": lambda: f.Perceptron().fit(sp.eye_array(2, VAST, format="csr"), [0, 1]),
}


@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_an_impossible_allocation_is_a_memory_error(name):
    with pytest.raises(MemoryError):
        IMPOSSIBLE[name]()


class MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = [("counts", ctypes.c_size_t * 10)]


def footprint():
    """What is in use. The resident size would also count what the allocators keep in reserve."""
    gc.collect()
    report = ctypes.CDLL(None).mallinfo2
    report.restype = MallocInfo
    _, _, _, _, mapped, _, _, in_heaps, _, _ = report().counts
    return (
        mapped + in_heaps,
        sys.getallocatedblocks(),
        len(gc.get_objects()),
        threading.active_count(),
    )


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc 2.33")
@pytest.mark.usefixtures("eager_threads")
def test_a_thousand_fits_leak_nothing():
    def fit_all(times):
        for name in list(SUBJECTS) * times:
            answers(name, fitted(name))

    fit_all(3)
    footprints = [footprint()]
    for _ in range(4):
        fit_all(-(-250 // len(SUBJECTS)))
        footprints.append(footprint())
    memory, blocks, objects, threads = np.diff(footprints, axis=0).T
    assert memory.min() < 2e5  # a leak grows in every round, and a cache only now and then
    assert blocks.min() < 1000  # Python's small objects, which bypass malloc
    assert objects.sum() < 500
    assert threads.sum() <= 0
