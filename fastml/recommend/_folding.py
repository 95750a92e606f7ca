"""New ratings enter a fitted factorisation by exact solves for those whom they concern."""

import numpy as np

from fastml.kernels.factors import Factors
from fastml.kernels.grouping import starts_of
from fastml.recommend._objectives import Objective
from fastml.recommend._ratings import History, Rows, spread


def fold_in(
    history: History, model: Factors, rows: Rows, objective: Objective, n_jobs: int | None
) -> tuple[History, Factors]:
    """Solve for the new items, and for users who are new or have rated a known item anew."""
    grown = history.extended(rows, n_jobs)
    user_ids, item_ids = (history.user_ids, grown.user_ids), (history.item_ids, grown.item_ids)
    U, user_bias = spread(model.user_factors, *user_ids), spread(model.user_bias, *user_ids)
    V, item_bias = spread(model.item_factors, *item_ids), spread(model.item_bias, *item_ids)
    is_old = spread(np.ones(len(history.item_ids), bool), *item_ids)
    changes = (rows.users.among(history.user_ids) < 0) | (rows.items.among(history.item_ids) >= 0)
    users = np.unique(rows.users.among(grown.user_ids)[changes])
    theirs = objective.observed(grown.by_user.take(users))

    if not is_old.all():
        # The users are first placed by the old items alone, so that they can place the new ones.
        kept = is_old[theirs.columns]
        on_old = theirs._replace(
            starts=starts_of(kept)[theirs.starts],
            columns=theirs.columns[kept],
            values=theirs.values[kept],
            weights=None if theirs.weights is None else theirs.weights[kept],
        )
        U[users], user_bias[users] = objective.solve(on_old, V, item_bias, n_jobs)
        items = np.flatnonzero(~is_old)
        of_new = objective.observed(grown.by_user.transposed(len(V), n_jobs).take(items))
        V[items], item_bias[items] = objective.solve(of_new, U, user_bias, n_jobs)
    U[users], user_bias[users] = objective.solve(theirs, V, item_bias, n_jobs)
    return grown, Factors(model.mean, user_bias, item_bias, U, V, model.stranger)
