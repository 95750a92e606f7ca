"""Validation of labels, real targets and sample weights."""

import unicodedata
from collections.abc import Set
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from fastml._fitting.alerts import warn
from fastml._fitting.inputs import refuse_dates
from fastml.kernels.layout import in_c_order


def check_labels(y: Any, rows: int, name: str = "y") -> np.ndarray:
    """One class label for each of `rows` rows, none of them missing."""
    _require_given(y, name)
    labels = y if sp.issparse(y) else np.asarray(y)
    if not _is_plain(labels):
        labels = column_or_1d(labels, warn=True, input_name=name)
    _require_length(labels, rows, name)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        _checked(np.array(y, dtype=object).ravel(), name)  # NumPy turns a NaN among text into "nan"
    return _checked(labels, name)


def find_classes(labels: Any) -> np.ndarray:
    """The sorted distinct labels, of which there must be at least two."""
    classes = np.unique(labels)
    if len(classes) < 2:
        found = f"one class: {classes.tolist()}" if len(classes) else "none"
        raise ValueError(f"A classifier needs at least two classes, but there is {found}.")
    warn_of_twins(classes)
    return classes


def warn_of_twins(classes: np.ndarray) -> None:
    """Text labels that differ only in case, spacing or a last dot are most often one, mistyped."""
    seen: dict[str, Any] = {}
    for label in classes.tolist() if classes.dtype.kind in "OSTU" else ():
        text = label.decode("latin-1") if isinstance(label, bytes) else str(label)
        key = " ".join(unicodedata.normalize("NFKC", text).split()).removesuffix(".")
        key = key.casefold() if len(key) > 1 else key  # the letters "a" and "A" are two classes
        if key and seen.setdefault(key, label) != label:
            warn(
                f"The labels {seen[key]!r} and {label!r} count as two classes. If they are one, "
                "spell them alike first, as with y.str.strip(' .').str.lower()."
            )
            return


def encode_labels(labels: np.ndarray, classes: np.ndarray, name: str = "y") -> np.ndarray:
    """Each label's int64 position in the sorted `classes`."""
    try:
        codes = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
        unknown = classes[codes] != labels
    except TypeError:  # text against numbers
        unknown = np.ones(len(labels), dtype=bool)
    if unknown.any():
        raise ValueError(
            f"{name} has the label {labels[unknown][:1].tolist()[0]!r}, "
            f"which is not among the model's classes {classes[:20].tolist()}."
        )
    return codes.astype(np.int64, copy=False)


def classes_for_partial_fit(estimator: Any, classes: Any) -> np.ndarray:
    """The classes that the first call of `partial_fit` must name and later calls may repeat."""
    known = getattr(estimator, "classes_", None)
    if classes is not None:
        classes = list(classes) if isinstance(classes, Set) else classes
        classes = _checked(np.ravel(classes), "classes")
    if known is None:
        if classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return find_classes(classes)
    if classes is not None and not np.array_equal(np.unique(classes), known):
        raise ValueError(
            f"classes={np.unique(classes).tolist()} is not the same as on the last call to "
            f"partial_fit: {known.tolist()}."
        )
    return known


def weights_by_class(class_weight: dict, classes: np.ndarray) -> np.ndarray:
    """Each class's weight, 1 if it has none. scikit-learn would look up the label "0" as 0."""
    labels = classes.tolist()
    strangers = [key for key in class_weight if key not in labels]
    if strangers and not all(label in class_weight for label in labels):
        raise ValueError(
            f"class_weight has the key {strangers[0]!r}, which is not among the classes "
            f"{labels[:20]}. Use the labels of y as its keys."
        )
    return np.array([class_weight.get(label, 1) for label in labels], dtype=np.float64)


def check_real_targets(
    y: Any, rows: int, dtype: np.dtype, *, multi_output: bool = False, name: str = "y"
) -> np.ndarray:
    """Finite C-contiguous targets: (rows,), or with `multi_output` any shape of that length."""
    _require_given(y, name)
    if _is_plain(y) and len(y) == rows and float(np.abs(y).max()) <= float(np.finfo(dtype).max):
        return in_c_order(np.asarray(y, dtype))
    if multi_output and sp.issparse(y):
        y = y.toarray()
    refuse_dates(y if hasattr(y, "dtype") or hasattr(y, "dtypes") else np.asarray(y), name)
    with np.errstate(over="ignore"):  # reported below, as a value too large for the dtype
        y = check_array(y, dtype=dtype, order="C", ensure_2d=False, allow_nd=True, input_name=name)
    if not multi_output:
        y = column_or_1d(y, warn=True, input_name=name)
    _require_length(y, rows, name)
    return in_c_order(np.asarray(y))


def check_sample_weight(sample_weight: Any, rows: int) -> np.ndarray | None:
    """Non-negative float64 weights, not all zero; None stays None."""
    if sample_weight is None:
        return None
    _require_given(sample_weight, "sample_weight")
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(
        sample_weight, dtype=np.float64, order="C", ensure_2d=False, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {rows} rows.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def _checked(labels: np.ndarray, name: str) -> np.ndarray:
    """The labels, if all are present, discrete and of one type. Boxed numbers are unboxed."""
    if labels.dtype.kind in "fmM":
        missing = ~np.isfinite(labels)
    elif labels.dtype == object:
        missing = np.array([is_missing(label) for label in labels], dtype=bool)
    else:
        return labels
    if missing.any():
        row = missing.argmax()
        raise ValueError(f"{name} has no label in row {row} (NaN, infinity or None); drop the row.")
    if labels.dtype == object:
        texts = [isinstance(label, str) for label in labels]
        if all(texts):
            return labels
        if any(texts):
            raise ValueError(f"{name} mixes text and other labels; convert them to one type.")
        if all(isinstance(label, Real | np.bool_) for label in labels):
            labels = np.array(labels.tolist())
    if labels.dtype.kind in "fO":
        check_classification_targets(labels)  # refuses continuous values and unknown objects
    return labels


def is_missing(label: Any) -> bool:
    same = label == label  # False for NaN, and not a truth value at all for pandas.NA
    return label is None or not isinstance(same, bool | np.bool_) or not same


def _is_plain(y: Any) -> bool:
    """Whether it is a vector of numbers, which can do without scikit-learn's slower checks."""
    return type(y) is np.ndarray and y.ndim == 1 and y.size > 0 and y.dtype.kind in "iuf"


def _require_given(y: Any, name: str) -> None:
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    if np.ma.is_masked(y):
        raise ValueError(f"{name} has masked entries; fill them in or drop their rows.")


def _require_length(y: np.ndarray, rows: int, name: str) -> None:
    if len(y) != rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {rows} rows of input but {len(y)} in {name}."
        )
