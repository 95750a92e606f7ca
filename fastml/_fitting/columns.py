"""Matching a frame's columns to those of the fit, by name.

scikit-learn's `feature_names_in_` holds names only if all are text. Others, such as years or
dates, are kept as text in `_column_labels`. So the header "2023" of a file matches the number too.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing  # in scikit-learn's documented API
from sklearn.utils.validation import validate_data

from fastml._fitting.alerts import warn


def labels_of(frame: Any) -> list[str]:
    labels = frame.column_names if hasattr(type(frame), "column_names") else frame.columns  # Arrow
    return list(map(str, labels.tolist() if hasattr(labels, "tolist") else labels))


def fitted_labels(estimator: Any) -> list[str] | None:
    names = estimator.__dict__.get("feature_names_in_")
    return estimator.__dict__.get("_column_labels") if names is None else np.asarray(names).tolist()


def column_name(labels: Sequence[str] | None, column: Any) -> str:
    """For a message: its label, or else its number."""
    unnamed = labels is None or column >= len(labels) or labels[column] == str(column)
    return str(column) if labels is None or unnamed else repr(labels[column])


def forget_columns(estimator: Any) -> None:
    estimator.__dict__.pop("feature_names_in_", None)
    estimator.__dict__.pop("_column_labels", None)


def adopt_labels(estimator: Any, labels: Iterable | None) -> None:
    """Record the names of columns that come without their frame."""
    forget_columns(estimator)
    if labels := [] if labels is None else list(labels):
        if all(isinstance(label, str) for label in labels):
            estimator.feature_names_in_ = np.array(labels, object)
        else:
            estimator._column_labels = [*map(str, labels)]


def record_columns(estimator: Any, X: Any) -> None:
    """Set `n_features_in_`, and the names if X is a frame."""
    forget_columns(estimator)
    validate_data(estimator, X, reset=True, skip_check_array=True)
    if hasattr(X, "columns") and "feature_names_in_" not in estimator.__dict__:
        estimator._column_labels = labels_of(X)


def fitted_places(estimator: Any, frame: Any) -> list[int] | slice | None:
    """Where each fitted column is in the frame; None unless it has just those columns."""
    fitted, given = fitted_labels(estimator), labels_of(frame)
    if given == fitted:
        return slice(None)
    if fitted is None or sorted(given) != sorted(fitted):
        return None
    places = {label: place for place, label in enumerate(given)}
    if len(places) < len(given):
        raise ValueError(
            "X has the fitted columns in another order, and some share a name, so they cannot be "
            "matched. Put them in the order of the fit."
        )
    if _are_positions(given):
        warn(
            f"The columns of X are numbered from 0, and were matched by name to the fitted "
            f"{fitted[:8]}. If they are in the fitted order already, pass X.to_numpy()."
        )
    return [places[label] for label in fitted]


def check_other_columns(estimator: Any, X: Any) -> None:
    """For an X that lacks the fitted names: refuse it, or warn that it is read by position."""
    validate_data(estimator, X, reset=False, skip_check_array=True)
    fitted = estimator.__dict__.get("_column_labels")
    if fitted is None or not hasattr(X, "columns"):
        return
    if not (_are_positions(fitted) or _are_positions(given := labels_of(X))):
        ours, theirs = next(pair for pair in zip(fitted, given, strict=True) if pair[0] != pair[1])
        warn(
            f"X has the column {theirs} where the fit had {ours}, so its columns are taken by "
            "position. If that is meant, pass X.to_numpy(); otherwise give it the fitted columns."
        )


def in_fitted_order(estimator: Any, X: Any) -> Any:
    """X, reordered if it is a frame with just the fitted columns."""
    places = fitted_places(estimator, X) if hasattr(X, "columns") else None
    return _safe_indexing(X, places, axis=1) if isinstance(places, list) else X


def matched_frame(estimator: Any, frame: Any, reset: bool) -> Any:
    """The frame in the fitted order, once its columns are recorded (`reset`) or checked."""
    if reset:
        record_columns(estimator, frame)
    elif (places := fitted_places(estimator, frame)) is None:
        check_other_columns(estimator, frame)
    elif isinstance(places, list):
        return _safe_indexing(frame, places, axis=1)
    return frame


def in_output_order(transformer: Any, codes: Any) -> Any:
    """A frame that has the columns of the transformer's output, with them in their order."""
    if not hasattr(codes, "columns"):
        return codes
    names = transformer.get_feature_names_out().tolist()
    return codes[names] if set(codes.columns) == set(names) else codes


def _are_positions(labels: list[str]) -> bool:
    """Whether they are those that pandas gives to columns without names."""
    return all(label == str(place) for place, label in enumerate(labels))
