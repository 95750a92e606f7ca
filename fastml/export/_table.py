"""The columns that pass from one step of a pipeline to the next, of numbers or of text."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from fastml.export._graph import TEXT, Graph, Shape


class Matrix(NamedTuple):
    name: str
    dtype: np.dtype
    width: int


class Source:
    """The model's input: the matrix X or, `by_column`, an input for each column that is read.

    A fitted pipeline does not say which columns hold text, so the step that reads one decides.
    """

    def __init__(self, g: Graph, shape: Shape, labels: Sequence | None, by_column: bool) -> None:
        self._g, self._labels, self.has_text = g, labels, False
        self.width = shape[-1] if isinstance(shape[-1], int) else 1
        self._whole = None if by_column else Matrix(g.input("X", shape), g.dtype, self.width)
        self._columns: dict[int, Matrix] = {}

    def find(self, at: int, text: bool) -> tuple[Matrix, int]:
        self.has_text |= text
        if self._whole:  # then text is only noted, and the graph will be built again by column
            return self._whole._replace(dtype=TEXT) if text else self._whole, at
        if at not in self._columns:
            name, dtype = (
                self._labels[at] if self._labels else f"x{at}",
                TEXT if text else self._g.dtype,
            )
            self._columns[at] = Matrix(self._g.input(str(name), (1,), dtype), dtype, 1)
        return self._columns[at], 0


class ColumnMap:
    """Each column is a position in a `Matrix`, or in the `Source`."""

    def __init__(self, columns: Iterable[tuple[Matrix | Source, int]]) -> None:
        self.columns = list(columns)

    @classmethod
    def of(cls, matrix: Matrix | Source) -> "ColumnMap":
        return cls((matrix, at) for at in range(matrix.width))

    def __getitem__(self, places: Iterable[int]) -> "ColumnMap":
        return ColumnMap(self.columns[at] for at in places)

    def holds_text(self) -> list[bool]:
        """As far as is known."""
        return [isinstance(owner, Matrix) and owner.dtype == TEXT for owner, _ in self.columns]

    def numbers(self, g: Graph, reader: Any) -> str:
        """As one matrix, in the widest of their types, in which the graph then computes."""
        parts = self._parts(g, reader, text=False)
        g.real = np.result_type(*(dtype for _, dtype in parts))
        return _joined(
            g, [name if dtype == g.real else g.cast(name, g.real) for name, dtype in parts]
        )

    def texts(self, g: Graph, reader: Any) -> str:
        return _joined(g, [name for name, _ in self._parts(g, reader, text=True)])

    def _parts(self, g: Graph, reader: Any, text: bool) -> list[tuple[str, np.dtype]]:
        found = (
            owner.find(at, text) if isinstance(owner, Source) else (owner, at)
            for owner, at in self.columns
        )
        parts = []
        for matrix, run in groupby(found, key=lambda column: column[0]):
            if (matrix.dtype == TEXT) != text:
                kinds = ("numbers", "text")[text], ("text", "numbers")[text]
                raise ValueError(
                    "{} reads a column as {}, which in ONNX holds {} there. Give each column one "
                    "type throughout the pipeline.".format(type(reader).__name__, *kinds)
                )
            places = [at for _, at in run]
            whole = places == list(range(matrix.width))
            parts.append(
                (matrix.name if whole else g("Gather", matrix.name, places, axis=1), matrix.dtype)
            )
        return parts


def _joined(g: Graph, names: list[str]) -> str:
    return names[0] if len(names) == 1 else g("Concat", *names, axis=1)


def is_text(values: Any) -> bool:
    """Whether a fitted step's levels or statistics are those of a column of text."""
    return any(isinstance(value, str) for value in np.ravel(values).tolist())
