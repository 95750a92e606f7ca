"""Each user's own taste in the items' features, which counts only for items without ratings.

A user who picks the good horror films will like a new one more than its features promise. So what
the features alone would have missed of a user's ratings is regressed on those features, as
`ContentRecommender` does. The result is scored as further factors, which are 0 for rated items.
"""

import numpy as np

from fastml.kernels.recommend.factors import Factors, predict
from fastml.recommend._objectives import Explicit, solve_rows
from fastml.recommend._priors import Prior
from fastml.recommend._ratings import History
from fastml.recommend._regressions import Half, halves, joined
from fastml.recommend._start import mean_rating

_ALPHA = 10.0  # for traits of mean square length 1


def with_tastes(
    history: History, model: Factors, prior: Prior, bias_alpha: float, n_jobs: int | None
) -> Factors:
    """The model's items are those of the prior."""
    ratings, traits = history.by_user, prior.means[:, : prior.traits].copy()
    users = Half(*map(np.ascontiguousarray, halves(model)[0]))
    unaided = joined(model, users, prior.of(prior.ids))._replace(stranger=users.factors[0])
    missed = ratings.values - predict(unaided, ratings.rows(n_jobs), ratings.columns, n_jobs)
    rest = ratings._replace(values=missed)
    mean = mean_rating(rest, n_jobs)  # which is no one's taste
    objective = Explicit(mean, _ALPHA, bias_alpha)
    tastes = solve_rows(objective, rest, Half(traits, np.zeros_like(model.item_bias)), n_jobs)
    unrated = np.bincount(ratings.columns, ratings.weights, len(traits)) == 0
    return model._replace(
        user_factors=np.column_stack([model.user_factors, *tastes]),
        item_factors=np.column_stack([model.item_factors, traits * unrated[:, None], unrated]),
        stranger=np.pad(model.stranger, (0, prior.traits + 1)),
    )


def without_tastes(model: Factors, prior: Prior) -> Factors:
    """The reverse, as views."""
    own = np.s_[..., : -prior.traits - 1]
    U, V, stranger = model.user_factors[own], model.item_factors[own], model.stranger[own]
    return model._replace(user_factors=U, item_factors=V, stranger=stranger)
