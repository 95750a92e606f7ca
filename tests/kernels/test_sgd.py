"""`descend` and `descend_in_chunks` against the twin, which has no lazy sums and no chunks."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from fastml import SGDClassifier, SGDRegressor
from fastml.kernels.jit import kernel
from fastml.kernels.linear.losses import LOSSES, MARGIN_LOSSES, loss_and_slope
from fastml.linear import _passes
from fastml.reference.linear import sgd as reference

LAYOUTS = [np.asarray, sp.csr_array]
L2, LAZY = {"l1_ratio": 0.0}, {"l1_ratio": 0.4, "average": True}


def check(layout, rows, columns, classes, dtype=np.float64, loss="log_loss", **options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.6) / columns**0.5
    X = layout(X.astype(dtype))
    y = np.arange(rows) % classes if loss in MARGIN_LOSSES else rng.normal(size=rows)
    options = {"alpha": 0.01, "learning_rate": "invscaling", "eta0": 0.3} | L2 | options
    estimator = SGDClassifier if loss in MARGIN_LOSSES else SGDRegressor
    model = estimator(loss, penalty="elasticnet", max_iter=3, tol=None, power_t=0.5, **options)
    model.set_params(random_state=1, n_jobs=3).fit(X, y)

    weights, intercepts = reference.fit(X, y, 3, seed=1, loss=loss, **options)
    atol = (2e-4 if dtype == np.float32 else 1e-9) * max(abs(weights).max(), 1e-3)
    assert model.coef_.dtype == dtype
    np.testing.assert_allclose(np.atleast_2d(model.coef_), weights, rtol=0, atol=atol)
    np.testing.assert_allclose(model.intercept_, intercepts, rtol=0, atol=atol)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_slope_is_the_derivative_of_its_loss(loss):
    threshold = {"perceptron": 0.0, "log_loss": 37.0}.get(loss, 1.0)
    for score in [*np.linspace(-3.01, 3.02, 12), -800.0, 800.0]:
        for target in (-1.0, 1.0):
            (below, _), (_, slope), (above, _) = (
                evaluate_loss(LOSSES[loss], threshold, score + h, target) for h in (-1e-5, 0, 1e-5)
            )
            assert slope == pytest.approx((above - below) / 2e-5, rel=1e-6, abs=1e-8)


@kernel
def evaluate_loss(loss, threshold, score, target):
    return loss_and_slope(loss, threshold, score, target)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", LOSSES)
def test_losses(layout, loss):
    check(layout, 80, 9, 3, loss=loss)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 7, 8, 9, 16, 17, 67])
@pytest.mark.parametrize("classes", [2, 3, 4, 5, 6, 11])
def test_sizes_across_vectors_and_groups(columns, classes, dtype):
    check(np.asarray, 40, columns, classes, dtype)


@given(
    layout=st.sampled_from(LAYOUTS),
    rows=st.integers(12, 70),
    columns=st.integers(1, 40),
    classes=st.integers(2, 12),
    batch_size=st.sampled_from([1, 2, 7, 100]),
    learning_rate=st.sampled_from(["constant", "inverse", "invscaling", "optimal"]),
    fit_intercept=st.booleans(),
    penalty=st.sampled_from([L2, LAZY]),
)
def test_any_combination(penalty, eager_threads, **case):
    check(**case, **penalty)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("penalty", [L2, LAZY], ids=str)
@pytest.mark.parametrize("alpha", [0.9, 4.0])
def test_a_scale_that_shrinks_to_nothing_is_folded_in(layout, penalty, alpha):
    check(layout, 300, 5, 3, alpha=alpha, learning_rate="constant", **penalty | {"eta0": 0.5})


@pytest.mark.parametrize(("layout", "penalty"), [(np.asarray, L2), (sp.csr_array, LAZY)])
@pytest.mark.parametrize(("chunks", "batch_size"), [(2, 5), (4, 50), (16, 101)])
@pytest.mark.parametrize("classes", [2, 7])
def test_chunked_batches(layout, penalty, chunks, batch_size, classes, eager_threads, monkeypatch):
    monkeypatch.setattr(_passes, "count_chunks", lambda *_: chunks)
    check(layout, 101, 21, classes, batch_size=batch_size, **penalty)
