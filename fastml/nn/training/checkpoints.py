"""The last whole epoch of a fit, which outlives an error or Ctrl-C in the next."""

from typing import NamedTuple

import numpy as np

from fastml.kernels.nn.panels import Panels
from fastml.nn.network import Network
from fastml.nn.training.history import History


class Checkpoint(NamedTuple):
    network: Network
    history: History
    epochs: int  # of this call
    loss: float
    validated: bool


class _Mark(NamedTuple):
    arrays: tuple[Panels | None, ...]  # the weights, and then the moments
    history: History  # its curves go on growing
    lengths: tuple[int, ...]
    epochs: int
    loss: float
    best: np.ndarray | None


class Checkpoints:
    """Each change is one assignment of a whole mark, so that Ctrl-C can come at any time."""

    def __init__(self, network: Network, validated: bool) -> None:
        self._network, self._validated = network, validated
        self._mark: _Mark | None = None
        self._spare: tuple[Panels | None, ...] = ()

    def __bool__(self) -> bool:
        return self._mark is not None

    def mark(self, history: History, epochs: int, loss: float, best: bool = False) -> None:
        """An epoch has ended. The mark shares the arrays that are being trained."""
        weights = self._network._weights
        kept = weights.flat.copy() if best and self._validated else self._mark and self._mark.best
        arrays = weights, *history.moments
        self._mark = _Mark(arrays, History(**vars(history)), history.lengths(), epochs, loss, kept)

    def set_aside(self) -> None:
        """Another epoch begins, so the mark needs arrays of its own."""
        if self._mark is None:
            return
        arrays = self._mark.arrays
        self._spare = self._spare or tuple(part and part.zeros_like() for part in arrays)
        for part, spare in zip(arrays, self._spare, strict=True):
            if part and spare:
                spare.assign(part.flat)
        self._mark = _Mark(self._spare, *self._mark[1:])

    def copy(self) -> Checkpoint:
        """The last epoch, apart from the fit that goes on."""
        assert self._mark is not None
        return self._checkpoint(self._mark, [part and part.copy() for part in self._mark.arrays])

    def result(self) -> Checkpoint:
        """Once training is over: the last epoch, with the weights of the best if validated."""
        assert self._mark is not None
        checkpoint = self._checkpoint(self._mark, list(self._mark.arrays))
        if self._mark.best is not None:
            checkpoint.network._weights.assign(self._mark.best)
        return checkpoint

    def _checkpoint(self, mark: _Mark, arrays: list) -> Checkpoint:
        weights, *moments = arrays
        history, network = mark.history.cut_to(mark.lengths), self._network
        history.moments = tuple(moments)
        network = network if weights is network._weights else network._holding(weights)
        return Checkpoint(network, history, mark.epochs, mark.loss, self._validated)
