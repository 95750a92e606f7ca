"""From a model to JSON values and tensors. What JSON lacks is an object with a "type"."""

import dataclasses
import datetime
import inspect
import math
from os import PathLike
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from fastml._storage import Stored, listed
from fastml.files._classes import name_of
from fastml.files._consistency import require_whole
from fastml.files._container import MAX_DEPTH, Tensors

# A longer list of one plain type goes into a tensor, to keep the description small.
_SHORT = 16
_SIZED = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
TYPES: dict[str, type] = {"bool": bool, "float": float, "int": int, "bool_": np.bool_}
TYPES |= {name: getattr(np, name) for name in _SIZED.split()}
_TYPE_NAMES = {kind: name for name, kind in TYPES.items()}


def encode(model: Any) -> tuple[Any, Tensors]:
    if isinstance(model, str | PathLike):
        raise TypeError("The model comes first, and then the path: save(model, path).")
    if hasattr(model, "best_estimator_"):
        raise TypeError("A search cannot be stored; save its best_estimator_.")
    if name_of(type(model)) is None:
        raise _refusal(model, "The model")
    encoder = _Encoder()
    try:
        return encoder.value(model, ()), encoder.tensors
    except ValueError as error:
        raise ValueError(f"Cannot save the model: {error}") from None


class _Encoder:
    def __init__(self) -> None:
        self.tensors: Tensors = {}
        self._pretrained: dict[int, int] = {}  # their numbers, by identity

    def value(self, value: Any, path: tuple) -> Any:
        """`path` leads from the model to `value`, and names its tensors."""
        kind = type(value)
        if len(path) > MAX_DEPTH:
            raise ValueError(f"{_dotted(path[:4])} is nested deeper than {MAX_DEPTH} levels.")
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list and len(value) <= _SHORT:
            return self._items(value, path)
        if kind in (list, tuple, set, frozenset):
            # A set's own order differs from one process to the next.
            items = list(value) if kind in (list, tuple) else sorted(value, key=repr)
            return {"type": kind.__name__, "items": self._items(items, path)}
        if name := name_of(kind):
            # An estimator and its network both hold such a layer, which may be most of the file.
            if id(value) in self._pretrained:
                return {"type": "pretrained", "number": self._pretrained[id(value)]}
            node = {"type": "object", "class": name, **self._object(value, path)}
            if name == "Pretrained":
                self._pretrained[id(value)] = len(self._pretrained)
            return node
        if isinstance(value, dict):
            values = self._items(list(value.values()), path, list(value))
            return {"type": "dict", "keys": self._items(list(value), path), "values": values}
        return self._leaf(value, path)

    def _leaf(self, value: Any, path: tuple) -> dict[str, Any]:
        if isinstance(value, np.generic):
            return {"type": "scalar", "array": self._array(np.array(value), path)}
        if type(value) in (np.ndarray, np.memmap):
            return self._array(np.asarray(value), path)
        if type(value) is float:
            return {"type": "float", "text": repr(value)}
        if type(value) is bytes:
            return {"type": "bytes", "hex": value.hex()}
        if type(value) is range:
            return {"type": "range", "bounds": [value.start, value.stop, value.step]}
        if isinstance(value, np.dtype) and value.type in _TYPE_NAMES and value.isnative:
            return {"type": "dtype", "name": value.str}
        if isinstance(value, type) and value in _TYPE_NAMES:
            return {"type": "type", "name": _TYPE_NAMES[value]}
        if isinstance(value, np.random.RandomState):
            return {"type": "RandomState", "state": self.value(value.get_state(False), path)}
        if isinstance(value, np.random.Generator):
            return {"type": "Generator", "state": self.value(value.bit_generator.state, path)}
        if sp.issparse(value):
            rows = value.tocsr()
            parts = {name: getattr(rows, name) for name in ("data", "indices", "indptr")}
            kind = "csr_array" if isinstance(value, sp.sparray) else "csr_matrix"
            return {"type": kind, "shape": [*map(int, value.shape)], **self._fields(parts, path)}
        return self._borrowed(value, path)

    def _borrowed(self, value: Any, path: tuple) -> dict[str, Any]:
        """Other libraries' data, which reaches a model as a parameter or a name."""
        library, kind = type(value).__module__.partition(".")[0], type(value).__name__
        if type(value) is datetime.date:
            return {"type": "date", "text": value.isoformat()}
        if isinstance(value, MetadataRequest):
            return {"type": "requests", "methods": self.value(value._serialize(), path)}
        if library == "pandas" and kind in ("Series", "DataFrame"):
            axes = zip(("index", "columns"), map(np.asarray, value.axes), strict=False)
            return {"type": kind, "parts": self._fields(dict(axes, data=value.to_numpy()), path)}
        if library == "pandas" and getattr(value, "ndim", None) == 1:  # an Index, or an array
            return self._array(np.asarray(value), path)
        raise _refusal(value, _dotted(path))

    def _object(self, value: Any, path: tuple) -> dict[str, Any]:
        """The arguments of its constructor, and whatever else it holds."""
        state: dict[str, Any] = {}
        if isinstance(value, Stored):
            state = value._stored_state()
            require_whole(type(value), state)
            given = value.get_params(deep=False) if isinstance(value, BaseEstimator) else {}
            # A model from an older release has only the class's default for a newer parameter.
            arguments = {name: state.pop(name, default) for name, default in given.items()}
            state = listed(state)
        elif dataclasses.is_dataclass(value):
            arguments = {
                f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init
            }
        elif isinstance(value, Pipeline):  # a cache is a folder of pickles, so it is left behind
            arguments = value.get_params(deep=False) | {"memory": None}
        elif isinstance(value, BaseEstimator):
            arguments = value.get_params(deep=False)
            state = {k: v for k, v in value.__getstate__().items() if k not in arguments}
        else:  # a splitter
            held = vars(value) | getattr(value, "cvargs", {})  # a repeated splitter's n_splits
            arguments = {k: held[k] for k in inspect.signature(type(value)).parameters}
        return {"arguments": self._fields(arguments, path), "state": self._fields(state, path)}

    def _fields(self, fields: dict[str, Any], path: tuple) -> dict[str, Any]:
        return {name: self.value(value, (*path, name)) for name, value in fields.items()}

    def _items(self, items: list, path: tuple, names: list | None = None) -> Any:
        kinds = set(map(type, items)) if len(items) > _SHORT else set()
        if kinds == {str}:
            text = "".join(items).encode(errors="surrogatepass")
            ends = np.cumsum([*map(len, items)], dtype=np.int64)
            parts = {"utf8": np.frombuffer(text, np.uint8), "ends": ends}
            return {"type": "texts", **self._fields(parts, path)}
        if kinds == {float} or (kinds == {int} and -(2**63) <= min(items) <= max(items) < 2**63):
            return {"type": "numbers", "array": self._array(np.array(items), path)}
        if kinds == {tuple} and len(set(map(len, items))) == 1 and items[0]:
            columns = zip(*items, strict=True)
            return {"type": "rows", "columns": [self._items([*c], (*path, "")) for c in columns]}
        places = zip(names or range(len(items)), items, strict=True)
        return [self.value(item, (*path, place)) for place, item in places]

    def _array(self, array: np.ndarray, path: tuple) -> dict[str, Any]:
        dtype, shape = array.dtype, list(array.shape)
        if dtype.names:
            columns = self._fields({name: array[name] for name in dtype.names}, path)
            return {"type": "records", "columns": columns}
        if dtype.kind in "OTUS":
            items = self._items(array.ravel().tolist(), path)
            kind = dtype.str[1:] if dtype.kind in "US" else dtype.kind
            return {"type": "items", "dtype": kind, "shape": shape, "items": items}
        if dtype.kind in "mM":
            return {
                "type": "times",
                "dtype": dtype.str,
                "array": self._array(array.view("i8"), path),
            }
        if dtype.kind not in "biuf" or dtype.itemsize > 8:
            raise _refusal(dtype.type(), _dotted(path))
        # The order of an array decides the order of BLAS's sums, and so their last bits.
        transposed = array.ndim == 2 and min(shape) > 1 and array.strides[0] < array.strides[1]
        name = _dotted(path)[:200].encode("ascii", "replace").decode()
        name += f"#{len(self.tensors)}" if name in self.tensors else ""
        self.tensors[name] = np.asarray(
            array.T if transposed else array, dtype.newbyteorder("<"), "C"
        )
        return {"type": "transposed" if transposed else "array", "tensor": name}


def _dotted(path: tuple) -> str:
    return ".".join(map(str, path))


def _refusal(value: Any, place: str) -> TypeError:
    kind = value if isinstance(value, type) else type(value)
    return TypeError(
        f"{place} is a {kind.__module__}.{kind.__qualname__}, which fastml.save cannot store: a "
        "model file holds only data and fastml's own classes. Use pickle or, since that can run "
        "code, skops: skops.io.dump(model, path), and then skops.io.load(path, trusted=types) once "
        "you have read through types = skops.io.get_untrusted_types(file=path)."
    )
