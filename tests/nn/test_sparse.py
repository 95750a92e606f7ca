"""A first layer on sparse rows takes the steps that it would take on the same rows made dense."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from fastml import MLPClassifier, NetRegressor, nn
from tests.nn.checks import assert_close, assert_same_weights

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = sp.random_array((900, 700), density=0.002, format="csr", rng=rng)
Y = X @ rng.normal(size=700)
ONE = [nn.Dense(37, "tanh")]
TWO = [nn.Parallel([[nn.Dense(3)], [nn.Dense(70, "gelu")], [nn.Frozen([nn.Dense(2)])]])]
HOW = {"epochs": 2, "batch_size": 3, "dtype": "float64", "random_state": 0}


def assert_near(first, second, tolerance=1e-10):
    for name, weight in second.network_.get_weights().items():
        assert_close(first.network_.get_weights()[name], weight, tolerance, name)


@pytest.mark.parametrize(
    "optimizer",
    [
        nn.SGD(0.01),
        nn.SGD(0.01, 0.5, True, weight_decay=0.1),
        nn.Adagrad(),
        nn.RMSprop(clip_norm=0.1),
        nn.Adadelta(rho=0.99),
        nn.Adam(beta_1=0.5, weight_decay=0.1),
        nn.Adam(beta_1=0.5, schedule=lambda steps: 1.0 * (steps % 40 > 25)),
    ],
)
@pytest.mark.parametrize("layers", [ONE, TWO], ids=["one", "two"])
def test_every_optimiser_gives_the_dense_fit(layers, optimizer, isa, eager_threads):
    model = NetRegressor(layers, optimizer=optimizer, n_jobs=1, **HOW).fit(X, Y)
    assert_near(
        model, NetRegressor(layers, optimizer=optimizer, n_jobs=1, **HOW).fit(X.toarray(), Y)
    )
    assert_array_equal(model.predict(X), model.predict(X.toarray()))


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
def test_the_penalty_of_an_mlp_reaches_the_columns_that_a_batch_lacks(solver):
    def fitted(X):
        options = {"alpha": 0.01, "batch_size": 7, "max_iter": 3, "dtype": "float64"}
        return MLPClassifier(9, solver=solver, random_state=0, **options).fit(X, Y > 0)

    assert_near(fitted(X), fitted(X.toarray()), 1e-6)


def test_the_same_bits_on_any_threads_through_an_epoch_longer_than_the_lag(eager_threads):
    many, y, how = sp.vstack([X] * 5), np.tile(Y, 5), HOW | {"epochs": 1, "batch_size": 1}
    first, second = (NetRegressor(ONE, n_jobs=n, **how).fit(many, y) for n in (1, 3))
    assert_same_weights(first, second)
    assert_near(first, NetRegressor(ONE, n_jobs=1, **how).fit(many.toarray(), y), 1e-9)


def test_repeated_entries_wide_indices_and_dense_validation_rows():
    halves = (
        np.repeat(X.data / 2, 2),
        np.repeat(X.indices, 2).astype(np.int64),
        2 * X.indptr.astype(np.int64),
    )
    held_out = {"X_val": X[:50].toarray(), "y_val": Y[:50]}
    model = NetRegressor(ONE, **HOW).fit(sp.csr_array(halves, X.shape), Y, **held_out)
    assert_near(model, NetRegressor(ONE, **HOW).fit(X, Y, X_val=X[:50], y_val=Y[:50]))


def test_no_batch_is_made_dense():
    wide = sp.csr_array((X.data, X.indices, X.indptr), (900, 100_000))
    tracemalloc.start()
    try:
        NetRegressor([nn.Dense(8)], optimizer=nn.SGD(), epochs=1, batch_size=900).fit(
            wide, Y
        ).predict(wide)
        assert tracemalloc.get_traced_memory()[1] < 900 * 100_000 * 4 / 10
    finally:
        tracemalloc.stop()
