"""The perceptron: classic, averaged and with a margin."""

from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from fastml._fitting.atomic import atomic_reads
from fastml._fitting.inputs import Matrix
from fastml._fitting.progress import Pacer
from fastml._storage import optional
from fastml.kernels.linear.losses import HINGE
from fastml.kernels.linear.perceptron import lower_margins
from fastml.kernels.linear.sgd import Data, State, new_models
from fastml.kernels.rows import seconds_per_row, zero_vectors
from fastml.linear._fits import OnlineClassifier
from fastml.linear._recipes import Recipe
from fastml.runtime import team
from fastml.runtime.memory import aligned_copy


@atomic_reads
class Perceptron(OnlineClassifier):
    """The mistake-driven linear classifier, one class against the rest.

    A row x with label y of -1 or +1 is a mistake if ``y * (w @ x + b) <= margin``. It then adds
    ``eta0 * y * x`` to w and ``eta0 * y`` to b.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, default=None
    alpha : float, default=0.0001
        The strength of the penalty.
    l1_ratio : float, default=0.15
        The share of L1 in the elastic net.
    fit_intercept : bool, default=True
        With False, the separator passes through the origin.
    max_iter : int, default=1000
        The most epochs that `fit` runs.
    tol : float or None, default=1e-3
        The least gain that counts as progress. With None, all `max_iter` epochs run.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    verbose : int, default=0
        Whether to show a progress bar.
    eta0 : float, default=1.0
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.
    random_state : int, RandomState or Generator, default=0
    early_stopping : bool, default=False
        Whether to measure progress by the accuracy on held-out rows instead of the loss.
    validation_fraction : float, default=0.1
        The share of rows held out, unless `fit` is given `X_val`.
    n_iter_no_change : int, default=5
        The epochs without progress after which a class's model stops.
    class_weight : dict or "balanced", optional
    warm_start : bool, default=False
        Whether `fit` starts from the present weights.
    average : bool or int, default=False
        Whether `coef_` is the mean of the weights after every row, which does far better on
        data that is not separable. A number starts the mean at that many rows.
    margin : float, default=0.0
        The score, on the right side, that a row must exceed to be no mistake.
    asynchronous : bool, default=False
        Lets threads that outnumber the models update them without locks. Results then vary.

    Attributes
    ----------
    coef_ : ndarray of shape (n_models, n_features)
        There is one model for two classes, and otherwise one for each class.
    intercept_ : ndarray of shape (n_models,)
    classes_ : ndarray of shape (n_classes,)
    mistakes_ : ndarray of shape (n_models,)
        The updates that each model made, over all epochs and calls of `partial_fit`.
    margin_ : ndarray of shape (n_models,)
        The geometric margin ``min(y * (w @ x + b)) / |w|`` on the rows last trained on. It is
        negative if a row is on the wrong side, and 0 if w is zero.
    n_iter_ : int
        The epochs that the slowest class took.
    t_ : float
        One more than the number of rows seen.
    loss_curve_ : list of float
        Each epoch's objective, averaged over the models.
    validation_scores_ : list of float or None
        Each epoch's held-out accuracy, averaged likewise.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **OnlineClassifier._parameter_constraints,
        "margin": [Interval(Real, 0, None, closed="left")],
    }
    _stores = optional("mistakes_:k margin_:k")

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: dict | str | None = None,
        warm_start: bool = False,
        average: bool | int = False,
        margin: float = 0.0,
        asynchronous: bool = False,
    ) -> None:
        self._store(locals())

    def _recipe(self) -> Recipe:
        return Recipe(HINGE, self.margin, self.eta0)

    def _describe(
        self, X: Matrix, data: Data, state: State, rows: np.ndarray, resumed: bool
    ) -> None:
        mistakes = state.models["mistakes"].astype(np.int64)
        self.mistakes_: np.ndarray = self.mistakes_ + mistakes if resumed else mistakes

        # The separator is coef_, which under averaging is not where the descent stands.
        models = new_models(state.models["label"])
        models["intercept"] = self.intercept_
        if len(data.sample_weight):
            rows = rows[data.sample_weight[rows] > 0]
        separator = State(models, aligned_copy(self.coef_), None, None)
        smallest = _smallest_margins(data, separator, rows, seconds_per_row(X), self.n_jobs)
        norms = np.sqrt(np.einsum("ij,ij->i", self.coef_, self.coef_, dtype=np.float64))
        self.margin_ = np.divide(smallest, norms, out=np.zeros_like(norms), where=norms > 0)


def _smallest_margins(
    data: Data, state: State, rows: np.ndarray, seconds_per_product: float, n_jobs: int | None
) -> np.ndarray:
    count = len(state.models)
    chosen, seconds = np.arange(count), count * seconds_per_product

    def scan(part: np.ndarray, member: team.Member) -> np.ndarray:
        products, smallest = zero_vectors(2, count, np.float64)[:, :count]
        smallest[:] = np.inf
        lower_margins(data, state, chosen, part[member.share(len(part))], products, smallest)
        return smallest

    found = [np.full(count, np.inf)]
    for part in Pacer(seconds).slices(len(rows)):
        threads = team.threads_for(n_jobs, len(rows[part]) * seconds)
        found += team.run(partial(scan, rows[part]), threads)
    return np.min(found, axis=0)
