"""Least squares with any penalty: a round for each of its solver's passes over the rows."""

from typing import Any

import numpy as np

from fastml.distributed._blocks import Block, Blocks
from fastml.linear import ElasticNet
from fastml.linear._regression import LeastSquares, check_factorisable
from fastml.linear._squares.summary import Summary
from fastml.linear._squares.table import Layout, Table


def fit_least_squares(model: LeastSquares, blocks: Blocks) -> None:
    model._fit(_tables(model, blocks), 1 + len(blocks.target_shape))


def fit_elastic_net(model: ElasticNet, blocks: Blocks) -> None:
    model._fit(_tables(model, blocks), float(blocks.masses.sum()))


def _tables(model: LeastSquares | ElasticNet, blocks: Blocks) -> "_Tables":
    if len(blocks.target_shape) > 1:
        raise ValueError(f"y must be (rows,) or (rows, targets), not {blocks.target_shape} a row.")
    check_factorisable(blocks.columns, f"{type(model).__name__} on a cluster", "SGDRegressor")
    return _Tables(blocks, model.fit_intercept, model.n_jobs)


class _Tables:
    """The `Passes` of all blocks."""

    def __init__(self, blocks: Blocks, intercept: bool, n_jobs: int | None) -> None:
        self._blocks, self._intercept, self.n_jobs = blocks, intercept, n_jobs
        self.layout = Layout(*blocks.shape, int(np.prod(blocks.target_shape)), blocks.dtype)
        counted = blocks.with_weight
        origins, spreads = zip(*blocks.each(_survey, intercept, among=counted), strict=True)
        mean = np.average(origins, 0, blocks.masses[counted] / blocks.masses.max())
        self._origin = mean.clip(np.min(origins, 0), np.max(origins, 0))  # exact for a constant
        self._spread = np.max(spreads, 0)

    def spread(self) -> np.ndarray:
        return self._spread

    def gram(self, dtype: np.dtype) -> Summary:
        return self._ask(_gram, dtype)

    def root(self) -> Summary:
        return self._ask(_root)

    def residual_sums(self, models: np.ndarray, origin: np.ndarray) -> np.ndarray:
        return self._ask(_residual_sums, models, origin, merge=np.add)

    def _ask(self, question: Any, *args: Any, merge: Any = None) -> Any:
        blocks, frame = self._blocks, (self._intercept, self._origin)
        return blocks.merged(question, frame, *args, among=blocks.with_weight, merge=merge)


def _survey(block: Block, intercept: bool) -> tuple[np.ndarray, np.ndarray]:
    table = Table.of(*_arrays(block), intercept, None)
    return table.origin, table.spread()


def _gram(block: Block, frame: tuple, dtype: np.dtype) -> Summary:
    with np.errstate(all="ignore"):  # overflow only sends the solver to its next route
        return _table(block, *frame).gram(dtype)


def _root(block: Block, frame: tuple) -> Summary:
    return _table(block, *frame).root()


def _residual_sums(block: Block, frame: tuple, *args: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return _table(block, *frame).residual_sums(*args)


def _table(block: Block, intercept: bool, origin: np.ndarray) -> Table:
    return Table(*_arrays(block), intercept, origin, None)


def _arrays(block: Block) -> tuple[Any, np.ndarray, np.ndarray | None]:
    return block.X, block.y.reshape(len(block.y), -1), block.weights
