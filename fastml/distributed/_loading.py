"""From Dask collections to checked `Blocks`: one for each partition of X that has rows."""

import copy
from functools import cached_property, reduce
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import scipy.sparse as sp
from dask.task_spec import Task, TaskRef
from distributed import Client, Future
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

from fastml._fitting.columns import adopt_labels, fitted_labels
from fastml._fitting.inputs import Matrix, check_dense_X, check_X
from fastml._fitting.targets import check_labels, check_real_targets, check_sample_weight
from fastml.distributed._blocks import Block, Blocks, Census, on_one_core, unique
from fastml.distributed._order import IndexSummary, warn_if_out_of_order
from fastml.distributed._together import shuffles, with_shared_sources
from fastml.nn._data import network_dtype
from fastml.nn._supervised import Supervised

_COLLECTIONS = (da.Array, dd.DataFrame, dd.Series)


class _Layout(NamedTuple):
    """What all blocks must have in common."""

    row_shape: tuple[int, ...]
    column_names: list[str] | None
    dtype: np.dtype
    target_shape: tuple[int, ...]
    kind_of_label: str


class _Report(NamedTuple):
    layout: _Layout
    mass: float
    census: Any


def require_collection(X: Any) -> None:
    if not isinstance(X, _COLLECTIONS):
        raise TypeError(
            f"X must be a Dask array or data frame, but is of type {type(X).__name__}. For data "
            "in memory, use the estimator's own methods, or dask.array.from_array."
        )
    if X.ndim < 2:
        cure = "X.to_frame()" if isinstance(X, dd.Series) else "X[:, None]"
        raise ValueError(f"X needs rows and columns, but is {X.ndim}-D; try {cure}.")


def in_whole_rows(data: Any) -> Any:
    """The collection, cut along its first axis only."""
    if isinstance(data, da.Array) and data.npartitions > data.numblocks[0]:
        return data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return data


def partitions(data: Any, alone: bool = True) -> list:
    """Unless an array is computed `alone`, fusing its tasks would repeat those that it shares."""
    if isinstance(data, da.Array):
        return list(in_whole_rows(data).to_delayed(optimize_graph=alone).flat)
    return data.to_delayed()


def load(client: Client, estimator: Any, X: Any, y: Any, sample_weight: Any, reset: bool) -> Blocks:
    """Check the data on the workers. With `reset`, the estimator records the columns."""
    tags = get_tags(estimator)
    if tags.target_tags.required and y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but y is None.")
    y = y if tags.target_tags.required else None
    parts, y, sample_weight = _computed_together(client, X, y, sample_weight)
    targets, weights = parts.beside(y, "y"), parts.beside(sample_weight, "sample_weight")

    checker, labelled = clone(estimator) if reset else estimator, is_classifier(estimator)
    making, reporting, graph = unique("block"), unique("report"), {}
    for at, (part, ys, ws) in enumerate(zip(parts.futures, targets, weights, strict=True)):
        if parts.sizes[at]:
            args = (checker, reset, at, int(parts.starts[at]), TaskRef(part.key), ys, ws)
            graph[making, at] = Task((making, at), on_one_core, _block, *args)
            graph[reporting, at] = Task((reporting, at), _report, TaskRef((making, at)), labelled)
    futures = client.get(graph, list(graph), sync=False)
    reports: list[_Report] = client.gather(futures[1::2])

    layout, masses = _common([r.layout for r in reports]), np.array([r.mass for r in reports])
    if not masses.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    if reset:
        estimator.n_features_in_ = layout.row_shape[0]
        adopt_labels(estimator, getattr(X, "columns", None))
    return Blocks(
        client,
        futures[::2],
        parts.sizes[parts.sizes > 0],
        masses,
        sample_weight is not None,
        layout.row_shape[0],
        layout.dtype,
        layout.target_shape,
        reduce(Census.merge, [r.census for r in reports]) if labelled else None,
    )


def _computed_together(client: Client, *inputs: Any) -> list:
    """The inputs, with `_Parts` for the collections. What these share is computed once."""
    lazy = with_shared_sources(client, [data for data in inputs if isinstance(data, _COLLECTIONS)])
    delayed = [partitions(data, alone=len(lazy) == 1) for data in lazy]
    futures = iter(client.compute([part for parts in delayed for part in parts]))
    computed = (
        _Parts(client, [next(futures) for _ in parts], not isinstance(data, da.Array), parts)
        for data, parts in zip(lazy, delayed, strict=True)
    )
    return [next(computed) if isinstance(data, _COLLECTIONS) else data for data in inputs]


class _Parts:
    """The partitions of a collection, computed and counted, whatever Dask knew of their sizes."""

    def __init__(self, client: Client, futures: list[Future], indexed: bool, delayed: list) -> None:
        self._client, self.futures, self._indexed = client, futures, indexed
        self._shuffles = shuffles(delayed)
        self.sizes = np.array(self._map(_length, self.futures))
        self.starts = np.r_[0, self.sizes.cumsum()]
        if not self.starts[-1]:
            raise ValueError("The data has no rows: all of its partitions are empty.")

    def beside(self, data: Any, name: str) -> list:
        """For each partition, the same rows of `data`, or a task that fetches them."""
        spans = [*zip(self.starts[:-1], self.starts[1:], strict=True)]
        if isinstance(data, str):
            raise TypeError(f"{name} must be values, not a column's name; pass frame[{data!r}].")
        if data is None or (name == "sample_weight" and np.isscalar(data)):
            return [data] * len(spans)
        if not isinstance(data, _Parts):
            values = _values(data)
            if values.dtype.kind == "U" and isinstance(data, list | tuple):
                check_labels(data, len(data), name)  # NumPy has turned any NaN into "nan"
            self._require_rows(len(np.atleast_1d(values)), name)
            indexed = self._indexed and isinstance(data, pd.Series | pd.DataFrame)
            indexes = (self._index, _summary(data)) if indexed else None
            warn_if_out_of_order(name, indexes, bool(self._shuffles))
            return [values[start:stop] for start, stop in spans]

        other = data
        self._require_rows(other.starts[-1], name)
        indexed = self._indexed and other._indexed
        alike = indexed and np.array_equal(self.sizes, other.sizes)
        if alike and not all(self._map(_same_index, self.futures, other.futures)):
            raise ValueError(
                f"X and {name} have different indexes, so their rows may not belong together. "
                "Take both from one frame; to match rows by position whatever the index, pass "
                f"{name}.to_dask_array()."
            )
        apart = self._shuffles != other._shuffles
        if apart or not alike:
            indexes = (self._index, other._index) if indexed else None
            warn_if_out_of_order(name, indexes, apart)
        return [other._fetch(start, stop) for start, stop in spans]

    @cached_property
    def _index(self) -> IndexSummary:
        return reduce(IndexSummary.followed_by, self._map(_summary, self.futures))

    def _fetch(self, start: int, stop: int) -> Task:
        starts = self.starts
        touched = np.flatnonzero((starts[:-1] < stop) & (starts[1:] > start) & (self.sizes > 0))
        cuts = [slice(max(start - starts[at], 0), stop - starts[at]) for at in touched]
        return Task(None, _joined, cuts, *(TaskRef(self.futures[at].key) for at in touched))

    def _require_rows(self, rows: int, name: str) -> None:
        if rows != self.starts[-1]:
            raise ValueError(
                f"Found inconsistent numbers of samples: {self.starts[-1]} rows of X but {rows} "
                f"in {name}."
            )

    def _map(self, function: Any, *futures: list[Future]) -> list:
        return self._client.gather(self._client.map(function, *futures, pure=False))


def _length(part: Any) -> int:
    return part.shape[0]


def _summary(part: Any) -> IndexSummary:
    return IndexSummary.of(part.index)


def _same_index(part: Any, other: Any) -> bool:
    return part.index.equals(other.index)


def _values(data: Any) -> np.ndarray:
    """Targets or weights as an array, in which whatever is missing is NaN."""
    if sp.issparse(data):
        raise TypeError("y and sample_weight must be dense on a cluster; use toarray().")
    if np.ma.is_masked(data):
        raise ValueError("y or sample_weight has masked entries; fill them in or drop their rows.")
    values = np.asarray(data)
    return np.where(pd.isna(values), np.nan, values) if values.dtype == object else values


def _joined(cuts: list[slice], *parts: Any) -> np.ndarray:
    return np.concatenate([_values(part)[cut] for part, cut in zip(parts, cuts, strict=True)])


def _block(
    estimator: Any, reset: bool, number: int, first_row: int, X: Any, y: Any, weights: Any
) -> Block:
    estimator = copy.copy(estimator)  # the check writes to it
    try:
        X = _checked_X(estimator, X, reset)
        rows = X.shape[0]
        if is_classifier(estimator):
            y = check_labels(y, rows)
        elif y is not None:
            several = get_tags(estimator).target_tags.multi_output
            y = check_real_targets(y, rows, np.dtype(np.float64), multi_output=several)
        if np.shape(weights) == (rows,) and not np.any(weights):  # other blocks may have weight
            weights = np.zeros(rows)
        else:
            weights = check_sample_weight(weights, rows)
    except ValueError as error:
        raise ValueError(f"In partition {number}, from row {first_row} on: {error}") from error
    return Block(X, y, weights, first_row, fitted_labels(estimator))


def _checked_X(estimator: Any, X: Any, reset: bool) -> Matrix:
    tags = get_tags(estimator).input_tags
    if isinstance(estimator, Supervised):
        reader = None if reset else estimator._network()
        return estimator._check_X(X, network_dtype(estimator.dtype), reader)
    check = check_X if tags.sparse else check_dense_X
    return check(estimator, X, reset=reset, scan=not tags.allow_nan)


def _report(block: Block, labelled: bool) -> _Report:
    X, y, weights = block.X, block.y, block.weights
    kind = "text" if labelled and isinstance(y[0], str) else "numbers"
    layout = _Layout(X.shape[1:], block.column_names, X.dtype, np.shape(y)[1:], kind)
    mass = X.shape[0] if weights is None else weights.sum()
    return _Report(layout, float(mass), Census.of(y, None, weights) if labelled else None)


def _common(layouts: list[_Layout]) -> _Layout:
    for layout in layouts:
        for name, first, other in zip(layout._fields, layouts[0], layout, strict=True):
            if first != other:
                raise ValueError(
                    f"The partitions differ in their {name.replace('_', ' ')}: one has {first}, "
                    f"and another {other}. Give them all the same columns and types."
                )
    return layouts[0]
