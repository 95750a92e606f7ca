"""The empty rows and columns of a sparse matrix: users and items without ratings."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml.kernels.recommend.factors import Factors
from fastml.recommend._ratings import History, places, spread

# An axis with more empty places than this, and than there are ratings, is indexed by raw ids such
# as product codes. The gaps between those are nobody, and their factors could fill the memory.
_MOST_UNRATED = 1_000_000


def with_unrated(
    history: History, model: Factors, X: Any, users: bool = True, items: bool = True
) -> tuple[History, Factors]:
    """Add the rows of a sparse X as `users`, and its columns as `items`. They are as strangers."""
    if not sp.issparse(X):
        return history, model
    most = max(_MOST_UNRATED, len(history.by_user.values))
    user_ids = _filled(history.user_ids, X.shape[0] if users else 0, most)
    item_ids = _filled(history.item_ids, X.shape[1] if items else 0, most)
    raters, known = (history.user_ids, user_ids), (history.item_ids, item_ids)
    if all(len(old) == len(new) for old, new in (raters, known)):
        return history, model
    U = np.tile(model.stranger, (len(user_ids), 1))
    U[places(*raters)] = model.user_factors
    return history.renumbered(user_ids, item_ids), model._replace(
        user_factors=U,
        user_bias=spread(model.user_bias, *raters),
        item_factors=spread(model.item_factors, *known),
        item_bias=spread(model.item_bias, *known),
    )


def _filled(ids: np.ndarray, size: int, most: int) -> np.ndarray:
    if size - len(ids) > most:
        return ids
    return np.union1d(ids, np.arange(size, dtype=ids.dtype))
