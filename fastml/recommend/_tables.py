"""Reads a table of features that has a row for each item, or for each user."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from fastml._fitting.alerts import warn
from fastml._fitting.columns import labels_of
from fastml._fitting.ids import Ids, read_ids
from fastml._fitting.inputs import Matrix, as_matrix


class Described(NamedTuple):
    """Row i of the checked `features` belongs to the id in row i of `ids`."""

    ids: Ids
    features: Matrix
    names: list[str]  # of the columns, if they have any

    def sorted(self) -> tuple[np.ndarray, Matrix]:
        return np.sort(self.ids.distinct), self.features[np.argsort(self.ids.sorted().places)]

    def require_new(self, known: np.ndarray, columns: int) -> None:
        """That it can be added to a table of the `known` ids, which has so many columns."""
        kind, found = self.ids.kind, self.features.shape[1]
        if found != columns:
            raise ValueError(f"There are {found} {kind} features; the fit had {columns}.")
        if (at := self.ids.among(known).max()) >= 0:
            raise ValueError(
                f"The {kind} {known[at].item()!r} has features already. Pass new {kind}s only, "
                f"with their {kind}_ids, or fit again."
            )


def read_table(
    estimator: Any, kind: str, table: Any, ids: Any, fitted: list[str] | None = None
) -> Described:
    """`kind` is "user" or "item". The columns are put in the order of the `fitted` names."""
    name, names = f"{kind}_features", _names(table)
    if table is None:
        raise ValueError(f"Pass {name}, a table with a row of numbers for each {kind}.")
    for column in list(getattr(estimator, "feature_names_in_", []))[kind == "item" :][:1]:
        if column in names:
            raise ValueError(
                f"{name} has the ids, {column!r}, among its features. Make them its "
                f"index, with set_index({column!r}), or drop them and pass {kind}_ids."
            )
    if getattr(table, "ndim", 2) == 1:
        raise ValueError(f"{name} has one dimension; give a table, with a column for each feature.")
    table = _in_order(table, fitted or [], kind)
    features = as_matrix(table, n_jobs=estimator.n_jobs, name=name)
    rows = features.shape[0]
    if ids is None:
        ids = table.index if hasattr(table, "iloc") else np.arange(rows)
    ids = read_ids(ids, kind)
    if len(ids.places) != rows:
        raise ValueError(f"There are {len(ids.places)} {kind}_ids for {rows} rows.")
    if len(ids.distinct) < rows:
        twice = ids.distinct[np.bincount(ids.places).argmax()].item()
        raise ValueError(f"The {kind} {twice!r} has several rows of features; keep one.")
    return Described(ids, features.astype(np.float64, copy=False), names)


def require_described(rated: Ids, known: np.ndarray) -> None:
    kind, row = rated.kind, (at := rated.among(known)).argmin()
    if at[row] < 0:
        raise ValueError(
            f"The {kind} {rated.distinct[rated.places[row]].item()!r} in row {row} has no features."
            f" Add it to {kind}_features, whose ids are {kind}_ids or the frame's index."
        )


def _names(table: Any) -> list[str]:
    return labels_of(table) if hasattr(table, "columns") else []


def _in_order(table: Any, fitted: list[str], kind: str) -> Any:
    """A frame's columns by name. Those that pandas numbered for want of names go by position."""
    names = _names(table)
    if not names or not fitted or names == fitted:
        return table
    if sorted(names) == sorted(fitted):
        places = {name: place for place, name in enumerate(names)}
        if len(places) < len(names):
            raise ValueError(f"{kind}_features repeats a column's name; keep the order of the fit.")
        return _safe_indexing(table, [places[name] for name in fitted], axis=1)
    if list(map(str, range(len(names)))) not in (names, fitted):
        odd = sorted({*names} ^ {*fitted})
        fault = f"{kind}_features and those of the fit differ in the columns {odd}."
        if all(isinstance(name, str) for name in table.columns):
            raise ValueError(fault)
        warn(f"{fault} They are taken by position; if that is meant, pass an array and {kind}_ids.")
    return table
