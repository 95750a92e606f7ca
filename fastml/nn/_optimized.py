"""The parameters of estimators that train with an optimiser for a number of epochs."""

from dataclasses import fields, replace
from numbers import Integral
from typing import Any, ClassVar, Self

from sklearn.utils._param_validation import Interval

from fastml.nn._estimator import NetworkEstimator
from fastml.nn.training.optimizers import Adam, Optimizer
from fastml.nn.training.trainer import TrainingSettings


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
    label_smoothing: float = 0.0

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. A name like `optimizer__learning_rate` swaps in a changed copy."""
        prefix = "optimizer__"
        keys = [key for key in params if key.startswith(prefix)]
        if nested := {key.removeprefix(prefix): params.pop(key) for key in keys}:
            optimizer = params.get("optimizer", self.optimizer) or self._default_optimizer
            known = sorted(field.name for field in fields(optimizer))
            if unknown := nested.keys() - known:
                raise ValueError(
                    f"Invalid parameter {min(unknown)!r} for {type(optimizer).__name__}. "
                    f"Valid parameters are: {known}."
                )
            params["optimizer"] = replace(optimizer, **nested)
        return super().set_params(**params)

    def _schedule(self) -> Any:
        return getattr(self.optimizer or self._default_optimizer, "schedule", None)

    def _settings(self, samples: int, validated: bool) -> TrainingSettings:
        return TrainingSettings(
            self.optimizer or self._default_optimizer,
            self.epochs,
            self.batch_size,
            self.shuffle,
            self.tol if validated else None,
            self.n_iter_no_change,
            self.n_jobs,
            self.verbose,
            self.truncate,
            self.label_smoothing,
        )
