import numpy as np
import pytest

from fastml.recommend import MatrixFactorization


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("implicit", [False, True])
def test_als_has_the_same_bits_on_any_threads(eager_threads, implicit, weighted):
    rng, count = np.random.default_rng(0), 150_001
    pairs = np.column_stack([rng.integers(9000, size=count), rng.zipf(1.1, count) % 700])
    ratings, weights = rng.random((2, count), "f4")
    found = set()
    for threads in (1, 3, 17, 64):
        model = MatrixFactorization(
            9, implicit=implicit, max_iter=2, random_state=0, n_jobs=threads
        )
        model.set_params(tol=None).fit(pairs, ratings, weights if weighted else None)
        found.add((*model.loss_curve_, model.predict(pairs).tobytes()))
    assert len(found) == 1
