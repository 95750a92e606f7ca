"""adelie. It asks for NumPy 1 but runs on 2, so install it with `pip install --no-deps`."""

import adelie

from fastml.bench.lasso import by_column
from fastml.runtime.cpu import usable_cores


def contenders(workload, data):
    X, family = by_column(data.X), adelie.glm.gaussian(data.y)

    def following(threads):
        options = {"intercept": False, "early_exit": False, "progress_bar": False}

        def path(alphas):
            matrix = adelie.matrix.dense(X, n_threads=threads)
            state = adelie.grpnet(matrix, family, lmda_path=alphas, n_threads=threads, **options)
            return state.betas.T

        return workload.following(lambda alphas: path(alphas).toarray(), data)

    return {f"adelie, threads={threads}": following(threads) for threads in {1, usable_cores()}}
