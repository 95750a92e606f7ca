import numpy as np
import pytest
import scipy.sparse as sp

from fastml import Perceptron
from fastml.reference.linear import perceptron as reference


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("columns", "classes"), [(3, 2), (16, 5), (17, 6), (50, 11)])
@pytest.mark.parametrize(
    "options", [{}, {"margin": 20.0}, {"fit_intercept": False}, {"average": True}], ids=str
)
def test_weights_and_margins_match_the_twin(layout, columns, classes, options, eager_threads):
    rng = np.random.default_rng(0)  # whole numbers: no rounding can change a decision
    X, y = layout(rng.integers(-3, 4, (131, columns)).astype(float)), np.arange(131) % classes
    model = Perceptron(max_iter=3, tol=None, random_state=5, n_jobs=3, **options).fit(X, y)
    weights, intercepts = reference.fit(X, y, 3, seed=5, **options)
    np.testing.assert_allclose(model.coef_, weights, atol=1e-12)
    np.testing.assert_allclose(model.intercept_, intercepts, atol=1e-12)
    np.testing.assert_allclose(model.margin_, reference.margins(X, y, weights, intercepts))
