"""The parameters of estimators that train with an optimiser for a number of epochs."""

from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

from sklearn.utils._param_validation import Interval

from fastml.nn._estimator import NetworkEstimator
from fastml.nn._solver import Settings
from fastml.nn.optimizers import Adam, Optimizer


class Optimized(NetworkEstimator):
    _parameter_constraints: ClassVar[dict] = {
        **NetworkEstimator._parameter_constraints,
        "optimizer": [Optimizer, None],
        "epochs": [Interval(Integral, 1, None, closed="left")],
        "batch_size": [Interval(Integral, 1, None, closed="left")],
        "truncate": [Interval(Integral, 1, None, closed="left"), None],
    }
    _default_optimizer: ClassVar[Optimizer] = Adam()

    optimizer: Optimizer | None
    truncate: int | None = None

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. A name like `optimizer__learning_rate` swaps in a changed copy."""
        prefix = "optimizer__"
        nested = {key.removeprefix(prefix): params.pop(key) for key in [*params] if prefix in key}
        super().set_params(**params)
        if nested:
            self.optimizer = replace(self.optimizer or self._default_optimizer, **nested)
        return self

    def _settings(self, samples: int, validated: bool) -> Settings:
        return Settings(
            self.optimizer or self._default_optimizer,
            self.epochs,
            self.batch_size,
            self.shuffle,
            self.tol if validated else None,
            self.n_iter_no_change,
            self.n_jobs,
            self.verbose,
            self.truncate,
        )
