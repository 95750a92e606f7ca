"""The polynomial basis."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import combinations
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _check_feature_names_in

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import check_X
from fastml._storage import needed, private, record
from fastml.features._expansion import CURE, Terms, expand_dense, expand_sparse
from fastml.features._room import require_room

_BYTES_PER_NAME = 80
# Each degree is a step in Python, and at this one only numbers within 0.1% of 1 have a power left.
_MAX_DEGREE = 10**6


@atomic_reads
class PolynomialFeatures(TransformerMixin, Estimator):
    """Every product of up to `degree` columns: C(degree + d, d) of them, from d columns.

    Parameters
    ----------
    degree : int or (int, int), default=2
        The highest degree, or the lowest and the highest.
    interaction_only : bool, default=False
        Whether to leave out products that take a column more than once.
    include_bias : bool, default=True
        Whether the first column is all ones.
    order : {"C", "F"}, default="C"
        The memory order of dense output.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.

    Attributes
    ----------
    powers_ : ndarray of shape (n_output_features_, n_features_in_)
        The exponent of each input in each output.
    n_output_features_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "degree": [Interval(Integral, 0, None, closed="left"), "array-like"],
        "interaction_only": ["boolean"],
        "include_bias": ["boolean"],
        "order": [StrOptions({"C", "F"})],
        "n_jobs": [Integral, None],
    }
    _stores = (
        *needed("n_features_in_:d n_output_features_"),
        private(
            "polynomial terms", "_terms", record(Terms, *needed("lowest highest distinct bias"))
        ),
    )

    def __init__(
        self,
        degree: int | tuple[int, int] = 2,
        *,
        interaction_only: bool = False,
        include_bias: bool = True,
        order: str = "C",
        n_jobs: int | None = None,
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.include_bias = include_bias
        self.order = order
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Count the products of X's columns. `y` is ignored."""
        lowest, highest = _degrees(self.degree)
        if highest == 0 and not self.include_bias:
            raise ValueError("A degree of zero with include_bias=False leaves an empty output.")
        columns = check_X(self, X, reset=True).shape[1]
        flags = bool(self.interaction_only), bool(self.include_bias)
        self._terms = Terms(max(lowest, 1), highest, *flags)
        self.n_output_features_ = _checked_count(self._terms, columns)
        return self

    def transform(self, X: ArrayLike) -> Any:
        """The products, in X's float type. CSC input gives CSC, and other sparse input CSR."""
        self._require_fitted()
        matrix = check_X(self, X, reset=False)
        if not sp.issparse(matrix):
            return expand_dense(matrix, self._terms, self.order, self.n_jobs)
        out = expand_sparse(matrix, self._terms, self.n_jobs)
        if get_config().get("sparse_interface") != "sparray":
            out = sp.csr_matrix(out)
        if getattr(X, "format", None) != "csc":
            return out
        cure = "Pass X as CSR, whose size does not grow with its columns."
        require_room(f"CSC output with {out.shape[1]:,} columns", 8 * out.shape[1], cure)
        return out.tocsc()

    @property
    def powers_(self) -> np.ndarray:
        self._require_fitted()
        shape = self.n_output_features_, self.n_features_in_
        require_room(f"the powers of {shape[0]:,} columns", 8 * shape[0] * shape[1], CURE)
        powers = np.zeros(shape, np.int64)
        for row, exponents in zip(powers, self._exponents(), strict=True):
            row[list(exponents)] = list(exponents.values())
        return powers

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Names such as "1", "x0" and "x0^2 x1"."""
        self._require_fitted()
        count = self.n_output_features_
        require_room(f"the names of {count:,} columns", _BYTES_PER_NAME * count, CURE)
        names = _check_feature_names_in(self, input_features)

        def name(exponents: dict[int, int]) -> str:
            factors = (f"{names[j]}^{n}" if n > 1 else f"{names[j]}" for j, n in exponents.items())
            return " ".join(factors) if exponents else "1"

        return np.fromiter(map(name, self._exponents()), object, count)

    def _exponents(self) -> Iterator[dict[int, int]]:
        terms, columns = self._terms, range(self.n_features_in_)
        if terms.bias:
            yield {}
        for degree in range(terms.lowest, terms.top(len(columns)) + 1):
            if terms.distinct:
                yield from (dict.fromkeys(chosen, 1) for chosen in combinations(columns, degree))
            else:
                yield from _monomials(columns, degree)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _checked_count(terms: Terms, columns: int) -> int:
    count = None if terms.are_countless(columns) else terms.count(columns)
    if count is None or count > np.iinfo(np.intp).max:
        size = "over 1e+19" if count is None else f"{Decimal(count):.2e}"
        raise ValueError(
            f"Degree {terms.highest} on {columns:,} columns gives {size} features, "
            f"too many for any memory. {CURE}"
        )
    if terms.top(columns) > _MAX_DEGREE:
        raise ValueError(
            f"Degree {terms.highest:,} is too large: nearly every such power overflows or is 0. "
            f"Lower the degree to {_MAX_DEGREE:,} at most."
        )
    return count


def _monomials(columns: range, degree: int) -> Iterator[dict[int, int]]:
    """Each product's exponents by column, in dictionary order, at a cost free of the degree."""
    for at, column in enumerate(columns, 1):
        yield {column: degree}
        for rest in range(1, degree if at < len(columns) else 1):
            for others in _monomials(columns[at:], rest):
                yield {column: degree - rest, **others}


def _degrees(degree: Any) -> tuple[int, int]:
    ends = (0, degree) if isinstance(degree, Integral) else tuple(degree)
    whole = len(ends) == 2 and all(isinstance(end, Integral) for end in ends)
    if not (whole and 0 <= int(ends[0]) <= int(ends[1])):
        raise ValueError(
            f"degree={degree!r} must be a whole number, or a pair (min_degree, max_degree) of "
            "them with 0 <= min_degree <= max_degree."
        )
    return int(ends[0]), int(ends[1])
