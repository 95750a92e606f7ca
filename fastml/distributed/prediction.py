"""`predict`: a fitted estimator, applied to each partition."""

import copy
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from fastml.distributed._blocks import on_one_core
from fastml.distributed._loading import in_whole_rows, partitions, require_collection


def predict(estimator: Any, X: Any, *, method: str = "predict") -> Any:
    """Apply a method of a fitted estimator to every partition of X, lazily.

    The first row is tried at once, to learn the shape and type of the output.

    Parameters
    ----------
    estimator : estimator
        Any that treats rows one by one, pipelines included. Later changes to it have no effect.
    X : Dask array or data frame
    method : str, default="predict"
        Or "predict_proba", "decision_function", "transform" and so on.

    Returns
    -------
    Dask array, series or data frame
        Partitioned like X. A frame gives a series or a frame with its index.
    """
    require_collection(X)
    check_is_fitted(estimator)
    if method.startswith(("fit", "partial_fit")):
        raise ValueError(
            f"method={method!r} would fit a model to each partition. Use fastml.distributed.fit, "
            "and then method='predict' or 'transform'."
        )
    if not callable(getattr(estimator, method, None)):
        raise ValueError(
            f"{type(estimator).__name__} has no method {method!r}; name another, as in "
            "method='transform'."
        )
    X, model = in_whole_rows(X), dask.delayed(copy.deepcopy(estimator), traverse=False)
    empty = _empty_output(model, method, X)
    if not isinstance(X, da.Array):
        return X.map_partitions(_apply, model, method, _Boxed(empty), meta=empty)
    inputs, outputs = range(X.ndim), [0, *range(X.ndim, X.ndim + empty.ndim - 1)]
    return da.blockwise(
        _apply,
        outputs,
        *(X, list(inputs), model, None, method, None, _Boxed(empty), None),
        new_axes=dict(zip(outputs[1:], empty.shape[1:], strict=True)),
        concatenate=True,
        meta=empty,
    )


class _Boxed:
    """Keeps Dask from taking an empty output for data to be partitioned."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _empty_output(model: Any, method: str, X: Any) -> Any:
    for part in partitions(X):
        if (empty := dask.delayed(_probe)(part, model, method).compute()) is not None:
            return empty
    raise ValueError("The data has no rows: all of its partitions are empty.")


def _probe(part: Any, model: Any, method: str) -> Any:
    if not part.shape[0]:
        return None
    return _head(_output(_head(part, 1), model, method), 0)


def _apply(part: Any, model: Any, method: str, empty: _Boxed) -> Any:
    return _output(part, model, method) if part.shape[0] else empty.value


def _output(part: Any, model: Any, method: str) -> Any:
    output = on_one_core(getattr(model, method), part)
    if not isinstance(part, pd.DataFrame):
        return output if sp.issparse(output) else np.asarray(output)
    if isinstance(output, pd.DataFrame):
        return output.set_axis(part.index)
    output = output.toarray() if sp.issparse(output) else np.asarray(output)
    if output.ndim == 1:
        return pd.Series(output, part.index)
    return pd.DataFrame(output.reshape(len(output), -1), part.index)


def _head(data: Any, rows: int) -> Any:
    if sp.issparse(data):
        return data.tocsr()[:rows]
    return getattr(data, "iloc", data)[:rows]
