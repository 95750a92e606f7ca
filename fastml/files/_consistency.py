"""Whether a stored model is whole, and whether its parts fit each other.

A checksum shows that a file is as it was written, not that fastml wrote it. So before a model is
returned, its arrays must agree on the axes that its class declares.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastml._fitting.sparse import check_structure
from fastml._storage import Field, Stored, needed
from fastml.kernels.scan import all_finite

# Frozen data classes, all of whose fields are arguments of their constructors.
_RESULTS = {
    "FiniteSolution": needed("values:hs q:hsa policy:hs"),
    "Solution": needed("values:s q:sa policy:s"),
}


def require_whole(kind: type[Stored], state: dict[str, Any]) -> None:
    private = (f.name for f in kind._stored_fields() if f.needed and f.name != f.attribute)
    if state.keys() & {*kind._signs_of_fit, *private}:
        for name in kind._needed_names(state):
            if name not in state:
                raise ValueError(f"the {kind.__name__} is fitted, but lacks its {name!r}.")


def check_axes(name: str, kind: type, state: dict[str, Any]) -> None:
    """`state` has the constructor's arguments too."""
    fields = kind._stored_fields() if issubclass(kind, Stored) else _RESULTS.get(name, ())
    lengths: dict[str, tuple[int, str]] = {}
    for path, axes, part in [*_implied(state), *_with_axes(fields, state)]:
        shape = (len(part),) if isinstance(part, list) else getattr(part, "shape", ()) or (part,)
        if axes[0] == "*":
            axes, shape = axes[1:], shape[1 - len(axes) :]
        if len(shape) != len(axes):
            raise ValueError(f"its {name} has a {path} of {len(shape)} axes, not {len(axes)}.")
        for axis, length in zip(axes, shape, strict=True):
            expected, source = lengths.setdefault(axis, (length, path))
            if length != expected:
                raise ValueError(
                    f"its {name} has a length of {expected} in {source}, but {length} in {path}."
                )


def _with_axes(fields: Iterable[Field], state: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    for field in fields:
        part = state.get(field.name)
        if field.form and isinstance(part, dict):
            inner = _with_axes(field.form.fields, part)
            yield from ((f"{field.name}.{path}", axes, value) for path, axes, value in inner)
        elif field.axes and part is not None:
            yield field.name, field.axes, part


def _implied(state: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    if "n_arms" in state:
        yield "n_arms", "a", state["n_arms"]
    if isinstance(spaces := state.get("spaces_"), dict) and spaces["sizes"]:
        yield "spaces_.sizes", "s", math.prod(spaces["sizes"])


def check_values(name: str, model: Any) -> None:
    """What lengths alone do not show."""
    held: Any = getattr(model, "__dict__", {})
    if name == "Pipeline" and model.memory is not None:
        raise ValueError("its Pipeline names a cache, from which a fit would read pickles.")
    if name == "Network" and not all_finite(model._weights.flat):
        raise ValueError("the weights of its Network are not all finite.")
    if hasattr(history := held.get("_history"), "by_user"):
        seen, shape = history.by_user, (len(history.user_ids), len(history.item_ids))
        if (seen.starts.dtype, seen.columns.dtype) != (np.int64, np.int32):
            raise ValueError("its ratings have indices of the wrong type.")
        ratings = sp.csr_array((seen.values, seen.columns, seen.starts), shape)
        check_structure(ratings, "its table of ratings")
    if network := held.get("network_"):
        _check_network(name, model, network)


def _check_network(name: str, model: Any, network: Any) -> None:
    outputs = network.output_shape[-1]
    if hasattr(model, "classes_") and len(model.classes_) != max(2, outputs):
        raise ValueError(f"its {name} has {len(model.classes_)} classes, but {outputs} outputs.")
    layout = [*network._graph.shapes.items()], network._real
    for moment in model._history.moments if hasattr(model, "_history") else ():
        if moment and ([*moment.shapes.items()], moment.dtype) != layout:
            raise ValueError(f"the optimiser's state in its {name} does not fit the weights.")
