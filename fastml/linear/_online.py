"""What Perceptron, SGDClassifier and SGDRegressor share: from their parameters to a descent."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.extmath import row_norms

from fastml._fitting.inputs import Matrix, require_finite
from fastml._fitting.stopping import diverged, hold_out, warn_if_blown_up, warn_not_converged
from fastml._fitting.units import check_units
from fastml._storage import needed, optional, private, record
from fastml.kernels.jit import frozen
from fastml.kernels.linear.losses import LOG, UNBOUNDED_SLOPE, saturation
from fastml.kernels.linear.sgd import GRADIENT, REGRESSION, Data, State, StepSettings
from fastml.kernels.rows import as_rows, canonical, rows_ahead, zero_vectors
from fastml.linear._base import LinearModel
from fastml.linear._descent import Descent, DescentPlan
from fastml.linear._passes import choose_passes
from fastml.linear._recipes import Recipe
from fastml.linear._scoring import evaluate
from fastml.runtime.streams import draw, key_from

# How small the scale of the weights may get: far from overflowing the vector that it scales,
# and when averaging, large enough that the lazy sums keep most digits of each float type.
_MIN_SCALE = 1e-9
_MIN_AVERAGED_SCALE = {"f": 1e-2, "d": 1e-5}

# Shuffles are keyed by step numbers, which never come this far.
_SPLIT_STREAM = 2**63

# X is mostly zeros if, in about so many of its rows, less than this share is not.
_SAMPLED_ROWS = 32
_MOSTLY_ZEROS = 0.05

# After so many steps a stream of chunks is judged, in its calls number 1, 2, 4, 8 and so on.
_FAIR_STEPS = 1000

_ABSENT = np.empty(0)


class Sample(NamedTuple):
    """Checked rows, but for NaN and infinity. Targets are float64 values or class numbers."""

    X: Matrix
    targets: np.ndarray
    weights: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Sample":
        weights = None if self.weights is None else self.weights[rows]
        return Sample(self.X[rows], self.targets[rows], weights)


class RunningAverage(NamedTuple):
    """Where a descent stands whose `coef_` is the mean of its iterates. A row for each model."""

    iterate: np.ndarray
    sums: np.ndarray
    intercept: np.ndarray
    intercept_sums: np.ndarray
    steps: np.ndarray  # in the sums

    @classmethod
    def of(cls, state: State, columns: int) -> "RunningAverage":
        vectors = (part[:, :columns].copy() for part in (state.vectors, state.sums))
        return cls(*vectors, *(state.models[field].copy() for field in _AVERAGED_FIELDS))

    def resume(self, state: State, columns: int) -> None:
        state.vectors[:, :columns], state.sums[:, :columns] = self[:2]
        for field, values in zip(_AVERAGED_FIELDS, self[2:], strict=True):
            state.models[field] = values


_AVERAGED_FIELDS = "intercept", "intercept_sum", "averaged"
_AVERAGE = record(
    RunningAverage, *needed("iterate:kd sums:kd intercept:k intercept_sums:k steps:k")
)


class OnlineModel(LinearModel):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "penalty": [StrOptions({"l2", "l1", "elasticnet"}), None],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "fit_intercept": ["boolean"],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left"), None],
        "shuffle": ["boolean"],
        "verbose": ["verbose"],
        "eta0": [Interval(Real, 0, None, closed="neither")],
        "n_jobs": [Integral, None],
        "random_state": ["random_state", np.random.Generator],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "warm_start": ["boolean"],
        "average": [Interval(Integral, 0, 2**63, closed="left"), "boolean"],
        "asynchronous": ["boolean"],
    }
    _stores = (
        *optional("n_iter_ t_ loss_curve_ validation_scores_"),
        private("damped intercept", "_damped", needed=False),
        private("running average", "_averaging", _AVERAGE, needed=False),
        private("untrained loss", "_untrained_loss", needed=False),
    )
    _averaging: RunningAverage | None

    def _recipe(self) -> Recipe:
        raise NotImplementedError

    def _starts_warm(self, coef_init: Any) -> bool:
        """Whether `fit` goes on from an earlier one, whose columns X must then have."""
        return self.warm_start and coef_init is None and hasattr(self, "n_features_in_")

    def _learn(
        self,
        sample: Sample,
        models: np.ndarray,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
        validation: Sample | None = None,
        partial: bool = False,
    ) -> None:
        """Train the fresh MODEL records `models`, and set the fitted attributes."""
        if partial and self.early_stopping:
            raise ValueError("early_stopping should be False with partial_fit.")
        recipe, key = self._recipe(), key_from(self.random_state)
        resumed = partial and hasattr(self, "t_")
        if (partial or self.warm_start) and hasattr(self, "coef_"):
            coef_init = self.coef_ if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init

        rows = np.arange(len(sample.targets))
        if self.early_stopping and validation is None:
            rows, validation = self._split(sample, models, draw(key, _SPLIT_STREAM))
        if not resumed:
            self._damped = recipe.damping < 1 and _mostly_zeros(sample.X)
        settings = self._settings(recipe, sample, models, len(rows))
        state = self._start(sample.X, models, settings, coef_init, intercept_init, resumed)
        X, data = _kernel_data(sample, settings)
        plan = DescentPlan(
            rate=float(recipe.rate),
            schedule=recipe.schedule,
            adaptive=recipe.adaptive,
            first_step=int(self.t_) - 1 if resumed else 0,
            max_epochs=1 if partial else int(self.max_iter),
            tol=self.tol,
            patience=int(self.n_iter_no_change),
            shuffle_key=key if self.shuffle else None,
            verbose=self.verbose,
        )
        passes = choose_passes(X, data, state, settings, self.n_jobs, self.asynchronous)
        validate = None if validation is None else self._validator(validation)
        descent = Descent(passes, plan, rows, validate)
        try:
            descent.run()
        except FloatingPointError:  # NaN and infinity show in the first epoch, which saves a scan
            require_finite(self, sample.X)
            raise

        coef, self.intercept_ = _estimate(state, X.shape[1])
        if not (np.isfinite(coef).all() and np.isfinite(self.intercept_).all()):
            raise diverged(descent.epochs)
        self.coef_ = coef[0] if models["label"][0] == REGRESSION else coef
        self.n_iter_ = descent.epochs
        steps = -(-X.shape[0] // (recipe.batch_size or X.shape[0]))
        self.t_: float = plan.first_step + descent.epochs * steps + 1.0
        self.loss_curve_: list[float] = (self.loss_curve_ if resumed else []) + descent.loss_curve
        self.validation_scores_ = None if validation is None else descent.validation_scores
        self._averaging = RunningAverage.of(state, X.shape[1]) if self.average else None
        self._describe(X, data, state, rows, resumed)

        if settings.loss in UNBOUNDED_SLOPE:
            self._check_stability(sample, models, max(descent.objectives), resumed)
        if not partial or (self.t_ > _FAIR_STEPS and len(self.loss_curve_).bit_count() == 1):
            real = models["label"][0] == REGRESSION
            targets = sample.targets if real else sample.targets.astype(np.intp)
            check_units(self, sample.X, targets, sample.weights, self._answers)
        if not partial and self.tol is not None and not descent.converged:
            warn_not_converged("max_iter", self.max_iter)

    def _describe(
        self, X: Matrix, data: Data, state: State, rows: np.ndarray, resumed: bool
    ) -> None:
        """Set the fitted attributes that are a subclass's own."""

    def _settings(
        self, recipe: Recipe, sample: Sample, models: np.ndarray, rows: int
    ) -> StepSettings:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be set when penalty is 'elasticnet'.")
        alpha = 0.0 if self.penalty is None else float(self.alpha)
        l1_ratio = float({"l1": 1, "elasticnet": self.l1_ratio}.get(self.penalty, 0))
        batch_size = min(int(recipe.batch_size or rows), rows)
        gain = min(1.0, recipe.damping * batch_size) if self._damped else 1.0
        threshold, dtype = float(recipe.threshold), sample.X.dtype
        if recipe.loss == LOG:
            by_class = max(models["positive_weight"].max(), models["negative_weight"].max())
            by_row = 1.0 if sample.weights is None else sample.weights.max()
            threshold = saturation(dtype, float(by_class) * float(by_row))
        return StepSettings(
            loss=recipe.loss,
            threshold=threshold,
            rule=recipe.rule,
            l2=alpha * (1 - l1_ratio),
            l1=alpha * l1_ratio,
            intercept_gain=gain if self.fit_intercept else 0.0,
            batch_size=batch_size,
            epoch_rows=rows,
            average_from=-(-int(self.average) // batch_size),
            min_scale=_MIN_AVERAGED_SCALE[dtype.char] if self.average else _MIN_SCALE,
        )

    def _start(
        self,
        X: Matrix,
        models: np.ndarray,
        settings: StepSettings,
        coef: Any,
        intercept: Any,
        resumed: bool,
    ) -> State:
        shape = len(models), X.shape[1]
        state = State(
            models,
            vectors=zero_vectors(*shape, X.dtype),
            sums=zero_vectors(*shape, np.float64) if self.average else None,
            l1_paid=zero_vectors(*shape, np.float64) if settings.l1 else None,
        )
        models["steps"] = self.t_ - 1 if resumed else 0
        if resumed and self.average and self._averaging is not None:
            # coef_ is the average. The descent goes on from the last iterate.
            self._averaging.resume(state, shape[1])
            return state
        if coef is not None:
            state.vectors[:, : shape[1]] = _initial(coef, shape, X.dtype, "coef")
        if intercept is not None:
            models["intercept"] = _initial(intercept, shape[:1], X.dtype, "intercept")
        return state

    def _split(self, sample: Sample, models: np.ndarray, key: int) -> tuple[np.ndarray, Sample]:
        require_finite(self, sample.X)  # no epoch will meet a NaN in the held-out rows
        labels = None if models["label"][0] == REGRESSION else sample.targets
        rows, held = hold_out(len(sample.targets), self.validation_fraction, key, labels)
        if sample.weights is not None and not sample.weights[held].any():
            raise ValueError(
                "The sample weights of the validation rows are all zero; "
                "change random_state or validation_fraction, or pass X_val and y_val."
            )
        return rows, sample.take(held)

    def _validator(self, validation: Sample) -> Callable[[State], np.ndarray]:
        """Each model's accuracy on its own two-class problem, or a regression's R²."""
        X, targets, weights = validation

        def validate(state: State) -> np.ndarray:
            scores = evaluate(X, *_estimate(state, X.shape[1]), self.n_jobs)[0]
            labels = state.models["label"]
            if labels[0] != REGRESSION:
                return np.average((scores > 0) == (targets[:, None] == labels), 0, weights)
            with np.errstate(over="ignore", invalid="ignore"):
                spread = np.cov(targets, aweights=weights, ddof=0)
                return 1 - np.average((scores - targets[:, None]) ** 2, 0, weights) / (spread or 1)

        return validate

    def _check_stability(
        self, sample: Sample, models: np.ndarray, objective: float, resumed: bool
    ) -> None:
        untrained = 1.0
        if models["label"][0] == REGRESSION:
            with np.errstate(over="ignore"):
                untrained = float(np.square(sample.targets).mean())
        # One call of partial_fit may bring only targets near zero, so remember the earlier ones.
        earlier = getattr(self, "_untrained_loss", 0.0) if resumed else 0.0
        self._untrained_loss = max(untrained, earlier)
        warn_if_blown_up(objective, self._untrained_loss)


def _mostly_zeros(X: Matrix) -> bool:
    sample = X[:: X.shape[0] // _SAMPLED_ROWS + 1]
    filled = sample.count_nonzero() if sp.issparse(X) else np.count_nonzero(sample)
    return bool(filled < _MOSTLY_ZEROS * sample.shape[0] * sample.shape[1])


def _kernel_data(sample: Sample, settings: StepSettings) -> tuple[Matrix, Data]:
    X, targets, weights = sample
    if settings.l1 or settings.rule != GRADIENT:
        X = canonical(X)  # these rules are not linear in a row's entries
    norms = _ABSENT if settings.rule == GRADIENT else row_norms(X, squared=True).astype(np.float64)
    weights = _ABSENT if weights is None else weights
    return X, Data(as_rows(X), frozen(targets), frozen(weights), norms, rows_ahead(X))


def _estimate(state: State, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights and intercepts between epochs: their averages, where averaging has begun."""
    models, coef = state.models, state.vectors[:, :columns].copy()
    intercept = models["intercept"].copy()
    if state.sums is not None:
        for index in np.flatnonzero(models["averaged"]):
            coef[index] = state.sums[index, :columns] / models["averaged"][index]
            intercept[index] = models["intercept_sum"][index] / models["averaged"][index]
    with np.errstate(over="ignore"):
        return coef, intercept.astype(coef.dtype)


def _initial(value: Any, shape: tuple[int, ...], dtype: np.dtype, name: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        array = np.asarray(value.toarray() if sp.issparse(value) else value, dtype)
    if array.shape != shape and (shape[0] > 1 or array.shape != shape[1:]):
        raise ValueError(
            f"Provided {name}_init does not match the data: its shape is {array.shape}, "
            f"not {shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name}_init holds NaN, infinity or a value too large for {dtype}.")
    return array
