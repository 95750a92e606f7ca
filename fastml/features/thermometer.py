"""The thermometer code, for values that have an order but no distances."""

from collections.abc import Sized
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import (
    _check_feature_names_in,
    check_array,
    validate_data,
)

from fastml._fitting.arguments import as_dtype
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.columns import forget_columns, in_output_order, matched_frame
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import refuse_dates
from fastml._fitting.targets import is_missing
from fastml._storage import needed
from fastml.features._room import require_room

_BYTES_PER_LEVEL = 100  # a Python object, with its places in an array and a set


@atomic_reads
class ThermometerEncoder(TransformerMixin, Estimator):
    """Codes the j-th of k ordered levels as j ones followed by k - j zeros.

    Each output says whether the value has reached a level, so a linear model learns one step for
    each. Where the levels are rising numbers, any other number is placed among them.

    Parameters
    ----------
    categories : "auto" or list, default="auto"
        For each column, its levels from lowest to highest, or "auto". That takes the sorted
        numbers seen, or the order of an ordered pandas categorical or a polars Enum. Other text
        has no known order, and is refused.
    drop : {"first", None}, default=None
        Whether to leave out each column's lowest level, which every known value has reached.
    dtype : dtype, default=numpy.float64

    Attributes
    ----------
    categories_ : list of ndarray
        Each column's levels in order, with any dropped one.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "categories": [StrOptions({"auto"}), list, tuple],
        "drop": [StrOptions({"first"}), None],
        "dtype": "no_validation",
    }
    _stores = needed("categories_:d")

    def __init__(
        self, categories: Any = "auto", *, drop: str | None = None, dtype: DTypeLike = np.float64
    ) -> None:
        self.categories = categories
        self.drop = drop
        self.dtype = dtype

    @atomic_fit
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Find each column's levels. `y` is ignored."""
        columns = self._columns(X, reset=True)
        wanted = ["auto"] * len(columns) if self.categories == "auto" else self.categories
        if len(wanted) != len(columns):
            raise ValueError(
                f"categories has {len(wanted)} entries, but X has {len(columns)} columns; "
                "give one list of levels for each column."
            )
        dtypes = list(getattr(X, "dtypes", [None] * len(columns)))
        names = _check_feature_names_in(self)
        self.categories_ = list(map(_levels, columns, wanted, dtypes, names))
        for values, levels, name in zip(columns, self.categories_, names, strict=True):
            _levels_reached(values, levels, name)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """An array (n_samples, levels of all columns) of ones and zeros."""
        self._require_fitted()
        columns, first = self._columns(X, reset=False), int(self.drop == "first")
        rows, width = len(columns[0]), sum(len(levels) - first for levels in self.categories_)
        size = rows * width * as_dtype(self.dtype).itemsize
        cure = "Each distinct value is a level; pass fewer as categories."
        require_room(f"{rows:,} rows of {width:,} columns", size, cure)
        out, start = np.empty((rows, width), self.dtype), 0
        names = _check_feature_names_in(self)
        for values, levels, name in zip(columns, self.categories_, names, strict=True):
            steps = np.arange(first, len(levels))
            reached = _levels_reached(values, levels, name)
            np.greater(reached[:, None], steps, out=out[:, start : start + len(steps)])
            start += len(steps)
        return out

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The highest level that each code has reached, or the lowest if it has reached none."""
        self._require_fitted()
        codes, first = check_array(in_output_order(self, X)), int(self.drop == "first")
        ends = np.cumsum([len(levels) - first for levels in self.categories_])
        if codes.shape[1] != ends[-1]:
            raise ValueError(f"X has {codes.shape[1]} columns, but the code has {ends[-1]}.")
        numeric = all(levels.dtype != object for levels in self.categories_)
        dtype = np.result_type(*self.categories_) if numeric else np.dtype(object)
        out = np.empty((len(codes), len(ends)), dtype)
        for j, code in enumerate(np.split(codes > 0.5, ends[:-1], axis=1)):
            out[:, j] = self.categories_[j][np.maximum(code.sum(axis=1) + first - 1, 0)]
        return out

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Names such as "size>=M"."""
        self._require_fitted()
        columns = zip(_check_feature_names_in(self, input_features), self.categories_, strict=True)
        first = int(self.drop == "first")
        names = [f"{name}>={level}" for name, levels in columns for level in levels[first:]]
        return np.array(names, dtype=object)

    def _columns(self, X: Any, reset: bool) -> list[np.ndarray]:
        """Each column in its own type: numbers, or objects if any is text."""
        refuse_dates(X, "X")
        if hasattr(X, "columns") and all(X.shape):
            X = matched_frame(self, X, reset)
            columns = [np.asarray(X[label]) for label in X.columns]
        else:
            if np.ma.is_masked(X):
                raise ValueError("X has masked entries; fill them in or drop their rows.")
            if reset:
                forget_columns(self)
            X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
            table = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
            columns = list(table.T)
        return list(map(_checked, columns, _check_feature_names_in(self)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags


def ordered_levels(dtype: Any) -> list | None:
    """Those of an ordered pandas categorical or a polars Enum, lowest first."""
    ordered = getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"
    return list(dtype.categories) if ordered else None


def _checked(values: np.ndarray, name: str) -> np.ndarray:
    """The values as finite numbers, or as objects that are all text, such as a bin's "(0, 5]"."""
    if values.dtype.kind not in "biuf":
        values = values.astype(object)
        if type(values[0]).__name__ == "Interval":  # from pandas.cut
            values = np.array([v if is_missing(v) else str(v) for v in values], object)
        text = np.array([isinstance(value, str) for value in values])
        if text.all():
            return values
        for row, value in enumerate(values):
            if is_missing(value):
                raise ValueError(f"{name} is missing (NaN or None) at position {row}; impute it.")
            if not isinstance(value, str | Real | np.bool_):
                raise TypeError(
                    f"Each argument must be a string or a number: {name} has {value!r}."
                )
        if text.any():
            raise ValueError(f"{name} mixes text and numbers; convert it to one type.")
        values = np.array(values.tolist())
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        raise ValueError(f"{name} has NaN or infinity at position {finite.argmin()}; impute it.")
    return values


def _levels(values: np.ndarray, wanted: Any, dtype: Any, name: str) -> np.ndarray:
    """`wanted` is the column's entry in `categories`, and `dtype` its type in a frame."""
    if isinstance(wanted, str) and wanted == "auto":
        if (own := ordered_levels(dtype)) is not None:
            wanted = own
        elif values.dtype != object:
            return np.unique(values)
        else:
            raise ValueError(
                f"{name} holds text, such as {values[0]!r}, whose order is not known. Pass its "
                "levels from lowest to highest, as in categories=[['low', 'medium', 'high']]."
            )
    # A range takes no room until it is read.
    if isinstance(wanted, Sized) and getattr(wanted, "ndim", None) != 0:
        size, cure = _BYTES_PER_LEVEL * len(wanted), "Pass fewer levels as categories."
        require_room(f"the {len(wanted):,} levels of {name}", size, cure)
    levels = np.array(wanted, dtype=object)
    if levels.ndim != 1 or not 0 < len(levels) == len(set(levels)):
        raise ValueError(f"The categories of {name} must be a list of distinct levels: {wanted!r}.")
    return _checked(levels, f"The categories of {name}")


def _levels_reached(values: np.ndarray, levels: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind == levels.dtype.kind == "f":  # float32's 0.7 must reach the level 0.7
        narrower = min(values.dtype, levels.dtype)
        with np.errstate(over="ignore"):
            values, levels = values.astype(narrower), levels.astype(narrower)
    if object not in (values.dtype, levels.dtype) and (levels[1:] >= levels[:-1]).all():
        return np.searchsorted(levels, values, "right")
    ranks = {level: rank for rank, level in enumerate(levels.tolist(), 1)}
    try:
        return np.fromiter(map(ranks.__getitem__, values.tolist()), np.intp, len(values))
    except KeyError as error:
        raise ValueError(
            f"{name} has the unknown value {error}; add it to categories, which has the levels "
            f"{levels[:20].tolist()}."
        ) from None
