"""Linear classifiers and regressors trained by stochastic gradient descent."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if

from fastml._fitting.atomic import atomic_read, atomic_reads
from fastml.kernels.linear.losses import LOSSES, RESIDUAL_LOSSES
from fastml.linear._fits import OnlineClassifier, OnlineRegressor
from fastml.linear._recipes import SGD_CONSTRAINTS, Recipe, sgd_recipe


def _has_probabilities(classifier: "SGDClassifier") -> bool:
    if classifier.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(
            f"probability estimates are not available for loss={classifier.loss!r}; "
            "use 'log_loss' or 'modified_huber'."
        )
    return True


@atomic_reads
class SGDClassifier(OnlineClassifier):
    """A linear classifier trained by stochastic gradient descent, one class against the rest.

    It minimises the mean loss plus ``alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|² / 2)``.

    Parameters
    ----------
    loss : str, default="hinge"
        "hinge", "log_loss", "perceptron", "squared_hinge", "modified_huber", or a loss of
        `SGDRegressor` on targets of -1 and +1.
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
    alpha : float, default=0.0001
        The strength of the penalty.
    l1_ratio : float, default=0.15
        The share of L1 in the elastic net.
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most epochs that `fit` runs.
    tol : float or None, default=1e-3
        The least gain that counts as progress. With None, all `max_iter` epochs run.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    verbose : int, default=0
        Whether to show a progress bar.
    epsilon : float, default=0.1
        The width of the Huber and epsilon-insensitive losses.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.
    random_state : int, RandomState or Generator, optional
    learning_rate : str, default="optimal"
        The size of step t: "constant" is `eta0`, "inverse" is ``eta0 / t``, "invscaling" is
        ``eta0 / t**power_t`` and "optimal" is ``1 / (alpha * (t0 + t))``. "adaptive" divides
        `eta0` by 5 at each stall. "pa1" and "pa2" are the passive-aggressive rules for the hinge
        loss, with `eta0` as their C.
    eta0 : float, default=0.01
    power_t : float, default=0.5
    early_stopping : bool, default=False
        Whether to measure progress by the accuracy on held-out rows instead of the objective.
    validation_fraction : float, default=0.1
        The share of rows held out, unless `fit` is given `X_val`.
    n_iter_no_change : int, default=5
        The epochs without progress after which a class's model has stalled.
    class_weight : dict or "balanced", optional
    warm_start : bool, default=False
        Whether `fit` starts from the present weights.
    average : bool or int, default=False
        Whether `coef_` is the mean of the iterates; a number starts the mean at that many rows.
    batch_size : int or None, default=1
        The rows whose mean gradient makes a step. None is full gradient descent.
    asynchronous : bool, default=False
        Lets threads that outnumber the models update them without locks. Results then vary.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,), or (1,) for two classes
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The epochs that the slowest class took.
    t_ : float
        One more than the number of steps.
    loss_curve_ : list of float
        Each epoch's objective, averaged over the classes.
    validation_scores_ : list of float or None
        Each epoch's held-out accuracy of a class against the rest, averaged likewise.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **OnlineClassifier._parameter_constraints,
        **SGD_CONSTRAINTS,
        "loss": [StrOptions(set(LOSSES))],
    }

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: dict | str | None = None,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | None = 1,
        asynchronous: bool = False,
    ) -> None:
        self._store(locals())

    @available_if(_has_probabilities)
    @atomic_read
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's probability against the rest, scaled so that a row sums to 1."""
        scores = self.decision_function(X)
        binary = scores.ndim == 1
        if binary:
            scores = np.stack([-scores, scores], axis=1)
        if self.loss == "log_loss":
            return expit(scores) if binary else softmax(log_expit(scores), axis=1)
        shares = scores.clip(-1, 1) + 1
        shares[~shares.any(axis=1)] = 1
        return shares / shares.sum(axis=1, keepdims=True)

    @available_if(_has_probabilities)
    @atomic_read
    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        if self.loss == "log_loss":  # finite even where the probability rounds to 0
            scores = self.decision_function(X)
            if scores.ndim == 1:
                return log_expit(np.stack([-scores, scores], axis=1))
            return log_softmax(log_expit(scores), axis=1)
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _recipe(self) -> Recipe:
        return sgd_recipe(self, passive_aggressive_loss="hinge")


@atomic_reads
class SGDRegressor(OnlineRegressor):
    """Linear regression by stochastic gradient descent.

    The objective, and the parameters not described here, are those of `SGDClassifier`.

    Parameters
    ----------
    loss : str, default="squared_error"
        "squared_error", "huber", "epsilon_insensitive" or "squared_epsilon_insensitive".
    learning_rate : str, default="invscaling"
        "pa1" and "pa2" need the epsilon-insensitive loss.
    power_t : float, default=0.25
    early_stopping : bool, default=False
        Whether to measure progress by R² on held-out rows instead of the objective.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
    t_ : float
        One more than the number of steps.
    loss_curve_ : list of float
        Each epoch's objective.
    validation_scores_ : list of float or None
        Each epoch's held-out R².
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **OnlineRegressor._parameter_constraints,
        **SGD_CONSTRAINTS,
        "loss": [StrOptions(set(RESIDUAL_LOSSES))],
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        batch_size: int | None = 1,
        asynchronous: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _recipe(self) -> Recipe:
        return sgd_recipe(self, passive_aggressive_loss="epsilon_insensitive")
