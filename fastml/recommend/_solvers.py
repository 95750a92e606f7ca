"""Alternating least squares and stochastic gradient descent, an iteration at a time."""

import math

import numpy as np

from fastml.kernels.grouping import Entries, group
from fastml.kernels.recommend.factor_sgd import Side, descend
from fastml.kernels.recommend.factors import Factors
from fastml.recommend._objectives import Explicit, Objective
from fastml.recommend._priors import Expectation
from fastml.recommend._regressions import Regressions, halves, joined
from fastml.runtime import cost, pieces, team
from fastml.runtime.memory import aligned_copy
from fastml.runtime.streams import draw, shuffled

# A block of SGD repays a call from Python, and a stratum has a block for each of many threads.
_RATINGS_PER_BLOCK = 20_000
_MOST_STRATA = 64
# From about this many ratings on, a user's or an item's steps shorten: there are enough of them.
_MANY_RATINGS = 50


class Alternation:
    """Each sweep ends with the users, who if solved exactly are just as if they had been folded in.

    `steps` is that of `Regressions`. The users, and the items, may each have an `Expectation`.
    """

    def __init__(
        self,
        model: Factors,
        by_user: Entries,
        objective: Objective,
        steps: int,
        expectations: list[Expectation | None],
        n_jobs: int | None,
    ) -> None:
        self._model, self._expectations = model, expectations
        (items, width), biased = model.item_factors.shape, isinstance(objective, Explicit)
        self._solvers = [
            Regressions(matrix, width, biased, n_jobs, steps, expected is not None)
            for matrix, expected in zip(
                (by_user, by_user.transposed(items, n_jobs)), expectations, strict=True
            )
        ]

    def iterate(self, objective: Objective) -> Factors:
        """The next sweep may overwrite the model's arrays."""
        sides = list(halves(self._model))
        for side in (1, 0):
            expected = self._expectations[side]
            centre = expected.centre if expected else None
            sides[side] = objective.minimise(
                self._solvers[side], sides[not side], sides[side], centre
            )
            if expected:
                expected.learn(sides[side])
        self._model = joined(self._model, *sides)
        return self._model

    def penalised(self, model: Factors) -> Factors:
        """What the penalties apply to."""
        sides = zip(halves(model), self._expectations, strict=True)
        return joined(
            model, *(own if prior is None else prior.penalised(own) for own, prior in sides)
        )


class Descent:
    """An epoch at each of the `rates`, on ratings that are divided by their `spread`.

    Users and items are cut into bands, by sizes alone. The blocks on one wrapped diagonal, a
    stratum, share no user and no item, so threads can take them in any order.
    """

    def __init__(
        self,
        model: Factors,
        by_user: Entries,
        rates: np.ndarray,
        spread: float,
        key: int,
        n_jobs: int | None,
    ) -> None:
        count, weights = len(by_user.values), by_user.weights
        self._model, self._rates, self._spread, self._key = model, enumerate(rates, 1), spread, key
        self._strata = min(math.isqrt(count // _RATINGS_PER_BLOCK) + 1, _MOST_STRATA)
        self._unit = 1 if weights is None else float(weights.mean(dtype=float))  # steps suit 1
        self._counts = by_user.lengths(), np.bincount(by_user.columns)
        self._starts, self._columns = self._blocks(by_user, n_jobs)
        self._sides = [
            Side(aligned_copy(factors / spread**0.5), np.repeat(bias[:, None] / spread, 4, axis=1))
            for factors, bias in halves(model)
        ]
        per_step = cost.seconds(steps=1, streamed=2 * model.stranger.nbytes)
        self._threads = team.threads_for(n_jobs, count / self._strata * per_step)

    def iterate(self, objective: Objective) -> Factors:
        assert isinstance(objective, Explicit)
        (epoch, rate), strata, spread = next(self._rates), self._strata, self._spread
        for side, n in zip(self._sides, self._counts, strict=True):
            side.scalars[:, 1] = step = rate / np.sqrt(1 + n / _MANY_RATINGS)
            for column, penalty in enumerate((objective.alpha / spread, objective.bias_alpha), 2):
                side.scalars[:, column] = 1 / (1 + step * penalty / (self._unit * n))
        for stratum in shuffled(np.arange(strata), draw(self._key, epoch)):
            pieces.each(self._run, range(stratum * strata, (stratum + 1) * strata), self._threads)
        U, V = (side.factors * spread**0.5 for side in self._sides)
        user_bias, item_bias = (side.scalars[:, 0] * spread for side in self._sides)
        return Factors(self._model.mean, user_bias, item_bias, U, V, self._model.stranger)

    def penalised(self, model: Factors) -> Factors:
        return model

    def _run(self, block: int) -> None:
        rows = slice(self._starts[block], self._starts[block + 1])
        descend(*self._sides, *(column[rows] for column in self._columns))

    def _blocks(self, by_user: Entries, n_jobs: int | None) -> tuple[np.ndarray, list]:
        """The shuffled ratings by stratum and block, as the kernel's columns."""
        count, strata = len(by_user.values), self._strata
        order = shuffled(np.arange(count), draw(self._key, 0))
        users, items = by_user.rows()[order], by_user.columns[order]
        ratings = (by_user.values[order] - self._model.mean) / self._spread
        weights = None if by_user.weights is None else by_user.weights[order] / self._unit
        bands = [((n.cumsum() - n) * strata // count).astype(np.int32) for n in self._counts]
        blocks = (bands[1][items] - bands[0][users]) % strata * strata + bands[0][users]
        columns = [users.view(np.uint32), items.view(np.uint32), ratings, weights]
        starts, columns = group(blocks, strata**2, columns, n_jobs)
        return starts, [ratings[:0] if column is None else column for column in columns]
