"""Drop-in replacements for scikit-learn's MLPClassifier and MLPRegressor."""

from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml.nn._classification import Classification
from fastml.nn._mlp_base import BaseMLP
from fastml.nn._regression import Regression


@atomic_reads
class MLPClassifier(Classification, BaseMLP):
    """scikit-learn's multi-layer perceptron classifier, on the compiled engine.

    Its parameters, objective and attributes are those of `sklearn.neural_network.MLPClassifier`.
    These are added:

    Parameters
    ----------
    dropout : float, default=0
        The share of each hidden layer's outputs that a training step zeroes.
    batch_norm : bool, default=False
        Normalise each hidden layer before its activation.
    input_noise : float, default=0
        The standard deviation of the normal noise added to X in training.
    class_weight : dict, "balanced" or None, default=None
    dtype : {"float32", "float64", "bfloat16"}, default="float32"
    n_jobs : int or None, default=None
        The most threads to use; None for all cores. It never changes a result.

    Attributes
    ----------
    network_ : Network
    validation_loss_curve_ : list of float or None
    """

    _parameter_constraints: ClassVar[dict] = {
        **BaseMLP._parameter_constraints,
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    loss = "log_loss"

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        batch_norm: bool = False,
        input_noise: float = 0.0,
        class_weight: dict | str | None = None,
        dtype: DTypeLike = "float32",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @available_if(BaseMLP._is_stochastic)
    @atomic_fit
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """One more epoch on these rows. The first call must name all `classes`."""
        return self._partial_fit(X, y, sample_weight, classes)


@atomic_reads
class MLPRegressor(Regression, BaseMLP):
    """scikit-learn's multi-layer perceptron regressor, on the compiled engine.

    Its parameters, objective and attributes are those of `sklearn.neural_network.MLPRegressor`,
    with the additions of `MLPClassifier` other than `class_weight`.
    """

    _parameter_constraints: ClassVar[dict] = {
        **BaseMLP._parameter_constraints,
        "loss": [StrOptions({"squared_error", "poisson"})],
    }

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        batch_norm: bool = False,
        input_noise: float = 0.0,
        dtype: DTypeLike = "float32",
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @available_if(BaseMLP._is_stochastic)
    @atomic_fit
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """One more epoch on these rows."""
        return self._fit(X, y, sample_weight, incremental=True)

    def _loss(self) -> str:
        return "poisson" if self.loss == "poisson" else "half_squared_error"

    def _learn_targets(self, y: Any, samples: int, classes: Any) -> None:
        super()._learn_targets(y, samples, classes)
        if self.n_outputs_ == 1:
            self._target_shape = ()
