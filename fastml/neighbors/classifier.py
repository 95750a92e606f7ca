"""Classification by the votes of the nearest rows."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.targets import check_labels, warn_of_twins
from fastml._storage import needed, private
from fastml.neighbors._base import Neighbourhoods


@atomic_reads
class KNeighborsClassifier(ClassifierMixin, Neighbourhoods):
    """Gives a row the class that most of its nearest fitted rows have. A tie goes to the first.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        With "distance", a vote weighs the inverse of its distance, and rows at distance 0 have
        all the votes. A callable maps an array of distances to weights of the same shape.
    metric, p, metric_params, algorithm, leaf_size, n_jobs
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of those for several outputs
    outputs_2d_ : bool
        Whether y had several columns.
    effective_metric_ : str
    n_samples_fit_ : int
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Neighbourhoods._parameter_constraints,
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
    }
    _stores = (*needed("classes_ outputs_2d_"), private("label codes", "_codes", axes="on"))

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[np.ndarray], np.ndarray] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.weights = n_neighbors, weights
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params, self.n_jobs = metric, p, metric_params, n_jobs

    @atomic_fit
    def fit(self, X: Any, y: Any) -> Self:
        """Keep the rows, as `NearestNeighbors` does, and their labels: a column for each output."""
        self._keep(X)
        shape = np.asarray(y).shape
        self.outputs_2d_ = len(shape) == 2 and shape[1] > 1
        columns = np.asarray(y).T if self.outputs_2d_ else [y]
        labels = (check_labels(column, self.n_samples_fit_) for column in columns)
        classes, codes = zip(
            *(np.unique(each, return_inverse=True) for each in labels), strict=True
        )
        for each in classes:
            warn_of_twins(each)
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        self._codes = np.array(codes, np.int32)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row. With X=None, that of each fitted row by the others' votes."""
        found = [classes[_winners(votes)] for classes, votes in self._votes(X)]
        return np.column_stack(found) if self.outputs_2d_ else found[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share (n_samples, n_classes) of the votes; a list for several outputs."""
        found = [votes.toarray() / votes.sum(1)[:, None] for _, votes in self._votes(X)]
        return found if self.outputs_2d_ else found[0]

    def _votes(self, X: Any) -> list[tuple[np.ndarray, sp.csr_array]]:
        """For each output, its classes and each row's votes for them."""
        distances, rows = self.kneighbors(X)
        weights, voters = self._weigh(distances).ravel(), np.arange(len(rows)).repeat(rows.shape[1])
        outputs = self.classes_ if self.outputs_2d_ else [self.classes_]
        return [
            (known, sp.csr_array((weights, (voters, codes[rows].ravel())), (len(rows), len(known))))
            for known, codes in zip(outputs, self._codes, strict=True)
        ]

    def _weigh(self, distances: np.ndarray) -> np.ndarray:
        if self.weights in (None, "uniform"):
            return np.ones_like(distances)
        if not callable(self.weights):  # relative to the nearest, so that no inverse overflows
            ones = np.ones_like(distances)
            return np.divide(distances[:, :1], distances, out=ones, where=distances > 0)
        weights = np.asarray(self.weights(distances), np.float64)
        if weights.shape != distances.shape:
            raise ValueError(f"weights gave the shape {weights.shape}, for {distances.shape}.")
        usable = (np.isfinite(weights) & (weights >= 0)).all(1) & weights.any(1)
        if not usable.all():
            raise ValueError(
                f"weights gave {weights[usable.argmin()]} for row {usable.argmin()}; they must be "
                "finite, at least 0, and not all 0."
            )
        return weights

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags


def _winners(votes: sp.csr_array) -> np.ndarray:
    """The first column of each row's largest entry. SciPy's `argmax` loops over rows in Python."""
    starts = votes.indptr[:-1]
    most = np.maximum.reduceat(votes.data, starts).repeat(np.diff(votes.indptr))
    return np.minimum.reduceat(np.where(votes.data == most, votes.indices, votes.shape[1]), starts)
