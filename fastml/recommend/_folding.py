"""New ratings enter a fitted factorisation by exact solves for those whom they concern."""

import numpy as np

from fastml.kernels.grouping import starts_of
from fastml.kernels.recommend.factors import Factors
from fastml.recommend._objectives import Objective, solve_rows
from fastml.recommend._priors import Priors
from fastml.recommend._ratings import History, RatingRows, places, spread
from fastml.recommend._regressions import Half, joined
from fastml.recommend._tables import require_described


def fold_in(
    history: History,
    model: Factors,
    rows: RatingRows,
    objective: Objective,
    priors: Priors,
    n_jobs: int | None,
) -> tuple[History, Factors]:
    """Solve for the new items, and for users who are new or have rated a known item anew.

    A user or an item is new until it has a rating.
    """
    for prior, ids in zip(priors, (rows.users, rows.items), strict=True):
        if prior:
            require_described(ids, prior.ids)
    grown = history.extended(rows, n_jobs)
    user_ids, item_ids = (history.user_ids, grown.user_ids), (history.item_ids, grown.item_ids)
    U, user_bias = spread(model.user_factors, *user_ids), spread(model.user_bias, *user_ids)
    V, item_bias = spread(model.item_factors, *item_ids), spread(model.item_bias, *item_ids)
    is_old = np.zeros(len(V), bool)
    is_old[places(*item_ids).take(history.by_user.columns)] = True
    has_rated = spread(history.by_user.lengths() > 0, *user_ids)
    raters, rated = rows.users.among(grown.user_ids), rows.items.among(grown.item_ids)
    users = np.unique(raters[~has_rated[raters] | is_old[rated]])
    items = np.unique(rated[~is_old[rated]])
    theirs = objective.observed(grown.by_user.take(users))
    user_centre = priors[0].of(grown.user_ids[users]) if priors[0] else None
    item_centre = priors[1].of(grown.item_ids[items]) if priors[1] else None

    if len(items):
        # The users are first placed by the old items alone, so that they can place the new ones.
        kept = is_old[theirs.columns]
        on_old = theirs._replace(
            starts=starts_of(kept)[theirs.starts],
            columns=theirs.columns[kept],
            values=theirs.values[kept],
            weights=None if theirs.weights is None else theirs.weights[kept],
        )
        old = _evidence(V, item_bias, is_old)
        U[users], user_bias[users] = solve_rows(objective, on_old, old, n_jobs, user_centre)
        of_new = objective.observed(grown.by_user.transposed(len(V), n_jobs).take(items))
        active = _evidence(U, user_bias, grown.by_user.lengths() > 0)
        V[items], item_bias[items] = solve_rows(objective, of_new, active, n_jobs, item_centre)
        is_old[items] = True
    known = _evidence(V, item_bias, is_old)
    U[users], user_bias[users] = solve_rows(objective, theirs, known, n_jobs, user_centre)
    return grown, joined(model, Half(U, user_bias), Half(V, item_bias))


def _evidence(factors: np.ndarray, bias: np.ndarray, rated: np.ndarray) -> Half:
    """Those without ratings hold a guess, which must not count as empty cells do."""
    return Half(factors if rated.all() else factors * rated[:, None], bias)
