"""Predicting labels a block of rows at a time, so that memory never holds every row's scores."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import _safe_indexing  # in scikit-learn's documented API

from fastml._fitting.sparse import check_structure
from fastml.runtime import pieces

_SCORES_PER_BLOCK = 1 << 22
# So few scores a row take about as much room as the row itself.
FEW_SCORES = 32
_ROW_NUMBER = re.compile(r"\b([Rr]ow|[Ss]equence) (\d+)")


def in_blocks(predict: Callable[[Any], Any], X: Any, scores: int) -> Any:
    """`predict(X)`, where it makes so many `scores` for each row. X is still unchecked."""
    if scores <= FEW_SCORES:
        return predict(X)
    rows = len(X) if isinstance(X, list | tuple) else (*getattr(X, "shape", ()), 0)[0]
    if rows * scores <= _SCORES_PER_BLOCK:
        return predict(X)
    if sp.issparse(X):
        check_structure(X, "X")
        X = X.tocsr()
    found = []
    for block in pieces.of_size(rows, -(-_SCORES_PER_BLOCK // scores)):
        try:
            found.append(predict(_safe_indexing(X, block)))
        except (ValueError, FloatingPointError) as error:
            error.args = (_renumbered(str(error), block.start),)
            raise
    return np.concatenate(found)


def _renumbered(message: str, first: int) -> str:
    """With the rows that it names counted from the start of X, and not of the block."""
    return _ROW_NUMBER.sub(lambda match: f"{match[1]} {int(match[2]) + first}", message)
