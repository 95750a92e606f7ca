"""Matrices in the layout that the tile kernel reads."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastml.kernels import compiled
from fastml.runtime.memory import aligned_zeros


class Panels:
    """Named arrays, all zero at first, in one buffer `flat`.

    An array of shape (..., columns) is stored as (panels, rows, panel width), padded with zeros.
    The width depends on the CPU, so indexing and pickling go through the plain shapes.

    If it `rounds`, the arrays that ask for `pairs` have a copy in bfloat16 too. Its methods and the
    engine's optimiser keep those current. Whoever else writes to an array must call `changed`.
    """

    rounds = False

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], dtype: np.dtype) -> None:
        self.shapes, self.dtype = shapes, dtype
        primitives = compiled.load("primitives", dtype)
        self._pack, width = primitives.pack, primitives.panel
        layouts = {
            name: (-(-shape[-1] // width), math.prod(shape[:-1]), width)
            for name, shape in shapes.items()
        }
        self.flat = aligned_zeros(sum(map(math.prod, layouts.values())), dtype)
        self._pairs: dict[str, np.ndarray] = {}
        self._packed, start = {}, 0
        for name, layout in layouts.items():
            self._packed[name] = self.flat[start : start + math.prod(layout)].reshape(layout)
            start += math.prod(layout)

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray], dtype: np.dtype) -> "Panels":
        """The reverse of `unpacked`."""
        if dtype not in (np.float32, np.float64) or any(a.dtype != dtype for a in arrays.values()):
            raise ValueError(
                f"The network's weights are not all {dtype}, or that is no float type."
            )
        panels = cls({name: array.shape for name, array in arrays.items()}, dtype)
        for name, array in arrays.items():
            panels[name] = np.require(array, requirements="A")
        return panels

    def packed(self, name: str) -> np.ndarray:
        return self._packed[name]

    def pairs(self, name: str) -> np.ndarray:
        """In panels whose every item holds two consecutive rows, rounded."""
        if name not in self._pairs:  # two threads may both get here, and then one copy is kept
            panels, rows, width = self._packed[name].shape
            pairs = aligned_zeros(panels * -(-rows // 2) * width, self.dtype)
            self._pairs.setdefault(name, self._round(name, pairs))
        return self._pairs[name]

    def changed(self, *names: str) -> None:
        """These arrays, or by default all."""
        for name, pairs in list(self._pairs.items()):
            if name in names or not names:
                self._round(name, pairs)

    def _round(self, name: str, pairs: np.ndarray) -> np.ndarray:
        compiled.load("engine", self.dtype).round_weights(self._packed[name], pairs)
        return pairs

    def assign(self, flat: np.ndarray) -> None:
        self.flat[:] = flat
        self.changed()

    def __getitem__(self, name: str) -> np.ndarray:
        """A copy, in the plain shape."""
        packed, shape = self._packed[name], self.shapes[name]
        rows = packed.transpose(1, 0, 2).reshape(packed.shape[1], -1)
        return rows[:, : shape[-1]].copy().reshape(shape)

    def __setitem__(self, name: str, values: Any) -> None:
        packed, shape = self._packed[name], self.shapes[name]
        values = np.ascontiguousarray(values, self.dtype)
        if values.shape != shape:
            raise ValueError(f"The weight {name!r} has shape {shape}, not {values.shape}.")
        self._pack(values, packed, packed.shape[1], shape[-1])
        self.changed(name)

    def set_block(self, name: str, rows: slice, column: int, values: np.ndarray) -> None:
        """Write `values` to these rows of the array as a matrix, from a panel's first column on."""
        packed = self._packed[name]
        width = packed.shape[2]
        whole, rest = divmod(values.shape[1], width)
        panels = packed[column // width :, rows]
        by_panel = values[:, : whole * width].reshape(len(values), whole, width)
        panels[:whole] = by_panel.transpose(1, 0, 2)
        if rest:
            panels[whole, :, :rest] = values[:, -rest:]
        self.changed(name)

    def unpacked(self) -> dict[str, np.ndarray]:
        return {name: self[name] for name in self.shapes}

    def zeros_like(self) -> "Panels":
        twin = Panels(self.shapes, self.dtype)
        twin.rounds = self.rounds
        return twin

    def copy(self) -> "Panels":
        twin = self.zeros_like()
        twin.flat[:] = self.flat
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return Panels.of, (self.unpacked(), self.dtype)
