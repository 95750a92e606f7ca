"""From a description and its tensors back to a model. Nothing here trusts the description."""

import datetime
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest

from fastml._fitting.sparse import check_structure
from fastml._storage import Stored, version_1
from fastml.files import _classes
from fastml.files._consistency import check_axes, check_values, require_whole
from fastml.files._container import MAX_DEPTH, Tensors
from fastml.files._encoding import TYPES

Node = dict[str, Any]

_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_MAX_TEXT_BYTES = 1 << 32  # of an array of fixed-width text, which pads each item to the longest


def decode(description: Any, tensors: Tensors, version: int) -> Any:
    try:
        if description["type"] != "object":
            raise ValueError("it holds no model.")
        model = _Decoder(tensors, version).value(description)
    except (ArithmeticError, AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"its description is malformed ({error!r:.200}).") from error
    if tensors:
        raise ValueError(f"its description has no use for the array {min(tensors)!r:.80}.")
    return model


class _Decoder:
    """Takes each tensor out of `tensors` as it is used, so that none can be used twice."""

    def __init__(self, tensors: Tensors, version: int) -> None:
        self._tensors, self._version, self._depth = tensors, version, 0
        self._pretrained: list[Any] = []

    def value(self, node: Any) -> Any:
        if not isinstance(node, list | dict):
            return node
        self._depth += 1
        if self._depth > 3 * MAX_DEPTH:  # a value takes up to three levels of nodes
            raise ValueError(f"its description is nested deeper than {MAX_DEPTH} levels.")
        value = [*map(self.value, node)] if isinstance(node, list) else self._tagged(node)
        self._depth -= 1
        return value

    def _tagged(self, node: Node) -> Any:
        match tag := node["type"]:
            case "object":
                return self._object(node)
            case "pretrained":
                return self._pretrained[node["number"]]
            case "list" | "tuple" | "set" | "frozenset":
                return _COLLECTIONS[tag](self._list(node["items"]))
            case "dict":
                return dict(zip(self._list(node["keys"]), self._list(node["values"]), strict=True))
            case "numbers":
                return self._array(node["array"]).tolist()
            case "texts":
                text = self._array(node["utf8"]).tobytes().decode(errors="surrogatepass")
                ends = self._array(node["ends"])
                if ends[0] < 0 or ends[-1] != len(text) or (np.diff(ends) < 0).any():
                    raise ValueError("the ends of its texts disagree with their characters.")
                return [text[start:end] for start, end in pairwise([0, *ends.tolist()])]
            case "rows":
                return list(zip(*map(self._list, node["columns"]), strict=True))
            case "scalar":
                return self._array(node["array"]).reshape(())[()]
            case "float":
                return float(node["text"])
            case "bytes":
                return bytes.fromhex(node["hex"])
            case "range":
                return range(*node["bounds"])
            case "dtype":
                return _dtype(node["name"], r"[fiu][248]|\|[biu]1")
            case "type":
                return TYPES[node["name"]]
            case "RandomState" | "Generator":
                return _generator(tag, self.value(node["state"]))
            case "date":
                return datetime.date.fromisoformat(node["text"])
            case "requests":
                return _requests(self.value(node["methods"]))
            case "Series" | "DataFrame":
                return self._labelled(tag, node["parts"])
            case "weights" if self._version == 1:
                return self._fields(node["arrays"])
            case "csr_array" | "csr_matrix":
                return self._sparse(node, getattr(sp, tag))
        return self._any_array(node)

    def _any_array(self, node: Node) -> np.ndarray:
        match tag := node["type"]:
            case "array":
                return np.require(self._tensors.pop(node["tensor"]), requirements=["A", "W"])
            case "transposed":
                return np.require(self._tensors.pop(node["tensor"]), requirements=["A", "W"]).T
            case "times":
                return self._array(node["array"]).view(_dtype(node["dtype"], r"[mM]8(\[\w+\])?"))
            case "records":
                columns = {name: self._array(part) for name, part in node["columns"].items()}
                first = next(iter(columns.values()))
                records = np.empty(first.shape, [(k, v.dtype) for k, v in columns.items()])
                for name, column in columns.items():
                    records[name] = column.reshape(first.shape)
                return records
            case "items":
                items, dtype = self._list(node["items"]), _dtype(node["dtype"], r"[OT]|[US]\d{1,8}")
                if len(items) * dtype.itemsize > _MAX_TEXT_BYTES:
                    raise ValueError(f"an array of its texts is over {_MAX_TEXT_BYTES:,} bytes.")
                return np.fromiter(items, dtype, len(items)).reshape(node["shape"])
        raise ValueError(f"its description has a value of the unknown type {tag!r:.40}.")

    def _object(self, node: Node) -> Any:
        name = node["class"]
        if self._version == 1 and name in version_1.RECORDS:
            return self._fields(node["arguments"])
        if name not in _classes.PATHS:
            raise ValueError(f"it names the class {name!r:.80}, which this fastml does not know.")
        kind = _classes.named(name)
        arguments, state = self._fields(node["arguments"]), self._fields(node["state"])
        if shadowed := [key for key in state if key.startswith("__") or key in arguments]:
            raise ValueError(f"its {name} has the attribute {shadowed[0]!r:.80} out of place.")
        if issubclass(kind, Stored):
            state = kind._upgraded_state(state, self._version)
            require_whole(kind, state)
        check_axes(name, kind, arguments | state)
        # A network or an MDP is built from its state alone.
        built = issubclass(kind, BaseEstimator) or not issubclass(kind, Stored)
        value = kind(**arguments) if built else object.__new__(kind)
        if isinstance(value, Stored):
            value._restore_state(state)
        elif state:
            value.__dict__.update(state)
        check_values(name, value)
        if name == "Pretrained":
            self._pretrained.append(value)
        return value

    def _fields(self, fields: Node) -> dict[str, Any]:
        return {name: self.value(node) for name, node in fields.items()}

    def _list(self, node: Any) -> list:
        return _require(self.value(node), list)

    def _array(self, node: Any) -> np.ndarray:
        return _require(self.value(node), np.ndarray)

    def _labelled(self, kind: str, parts: Node) -> Any:
        import pandas as pd  # only a model that was given its objects needs it

        return getattr(pd, kind)(**{name: self._array(part) for name, part in parts.items()})

    def _sparse(self, node: Node, kind: Callable) -> Any:
        parts = tuple(self._array(node[name]) for name in ("data", "indices", "indptr"))
        matrix = kind(parts, shape=tuple(node["shape"]))
        check_structure(matrix, "it has an array that")
        return matrix


def _require(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"{type(value).__name__} in place of {kind.__name__}")
    return value


def _dtype(name: str, pattern: str) -> np.dtype:
    if not re.fullmatch(f"<?({pattern})", name):
        raise ValueError(f"its description has the unexpected dtype {name!r:.40}.")
    return np.dtype(name)


def _requests(methods: dict[str, dict[str, Any]]) -> MetadataRequest:
    """What `set_fit_request` and its like recorded."""
    requests = MetadataRequest(owner="the loaded model")
    for method, aliases in methods.items():
        for name, alias in aliases.items():
            vars(requests)[method].add_request(param=name, alias=alias)
    return requests


def _generator(kind: str, state: dict[str, Any]) -> np.random.Generator | np.random.RandomState:
    if state["bit_generator"] not in _GENERATORS:
        raise ValueError(f"it has the unknown generator {state['bit_generator']!r:.40}.")
    # NumPy reads its buffers at these positions without a check.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("the position of its random generator is out of range.")
    bits = getattr(np.random, state["bit_generator"])(0)
    if kind == "Generator":
        bits.state = state
        return np.random.Generator(bits)
    legacy = np.random.RandomState(bits)
    legacy.set_state(state)
    return legacy
