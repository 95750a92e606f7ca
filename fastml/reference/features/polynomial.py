"""The polynomial basis: every product of up to `degree` columns."""

from itertools import combinations, combinations_with_replacement

import numpy as np


def expand(X: np.ndarray, degree: int, lowest: int = 0, distinct: bool = False) -> np.ndarray:
    """(rows, terms), by degree and then in dictionary order. `distinct` leaves out powers."""
    choose = combinations if distinct else combinations_with_replacement
    terms = [term for k in range(degree + 1) for term in choose(range(X.shape[1]), k)]
    place = {term: at for at, term in enumerate(terms)}
    columns, products = X.T.copy(), np.ones((len(terms), len(X)), X.dtype)
    for at, term in enumerate(terms[1:], 1):
        np.multiply(columns[term[0]], products[place[term[1:]]], out=products[at])
    return products[sum(len(term) < lowest for term in terms) :].T
