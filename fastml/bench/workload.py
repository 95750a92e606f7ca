"""What a workload must say about itself."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml.bench.inputs import Source
from fastml.bench.limits import Limit
from fastml.bench.race import Contender


@dataclass(frozen=True)
class Workload(ABC):
    """One job, as fastml and its NumPy reference do it.

    Parameters
    ----------
    name : str
    load : callable
        Gives the `data` that the methods take.
    targets : mapping
        How many times faster than each peer fastml should be. Only these peers are run.
    scaling : float or None
        The share of its limit's speed-up that all cores should give.
    min_speedup : float
        Without `scaling`, the speed-up that all cores should give over one thread. The default
        asks for no loss, beyond the difference between two timings of the same code.
    spread : float
        How far the contenders' scores may lie apart: about as far as seeds move them.
    with_reference : bool
        False where NumPy would take minutes, or stops by another rule. Peers check the answer.
    """

    measure: ClassVar[str] = "accuracy"

    name: str
    load: Callable[[Source], Any]
    _: KW_ONLY
    targets: Mapping[str, float] = field(default_factory=dict)
    scaling: float | None = None
    min_speedup: float = 0.95
    spread: float = 0.03
    with_reference: bool = True

    @property
    def note(self) -> str:
        """What a reader of the figure must know, above all how the call departs from defaults."""
        return ""

    def obstacle(self) -> str | None:
        """Why it cannot run here, if it needs a download that fails."""
        return None

    def surroundings(self) -> AbstractContextManager:
        """What else the machine does while the job is timed."""
        return nullcontext()

    @abstractmethod
    def ours(self, data: Any, n_jobs: int | None) -> Contender: ...

    @abstractmethod
    def reference(self, data: Any) -> Contender: ...

    @abstractmethod
    def limit(self, data: Any) -> Limit:
        """The resource that binds the job, and how much of it the job needs."""


def fit_quietly(model: Any, *data: Any) -> Any:
    """`model.fit`, for a workload that stops it short of convergence on purpose."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(*data)


def engines(ratio: float = 1) -> dict[str, float]:
    """A target against the faster of ONNX Runtime and OpenVINO."""
    return {"onnxruntime": ratio, "openvino": ratio}


def predicting(predict: Callable, X: Any, batch_size: int, expected: np.ndarray) -> Contender:
    """Calls `predict` on each batch of X, and scores the share of labels that are as expected."""
    batches = [X[start : start + batch_size] for start in range(0, len(X), batch_size)]
    return Contender(
        lambda: [predict(batch) for batch in batches],
        lambda labels: float(np.mean(np.concatenate(labels) == expected)),
    )
