"""Sums over the pairs of a query's rows that the scores do not yet keep apart."""

import numpy as np


def close_pairs(
    groups: np.ndarray, grades: np.ndarray, scores: np.ndarray, margin: float, values: np.ndarray
) -> np.ndarray:
    """A pair of one group is close if the higher grade leads by less than `margin`.

    For each row: the close pairs in which it should lead, those in which it should trail, and
    the sum over both of its value less the other row's.
    """
    close = (groups[:, None] == groups) & (grades[:, None] > grades)
    close &= scores[:, None] - scores < margin
    gaps = np.sum((close | close.T) * (values[:, None] - values), 1)
    return np.array([close.sum(1), close.sum(0), gaps])
