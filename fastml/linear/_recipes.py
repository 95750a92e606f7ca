"""The loss and the step sizes that an online estimator's parameters stand for."""

from numbers import Integral, Real
from typing import Any, NamedTuple

from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.schedules import InverseScaling, Schedule
from fastml.kernels.linear.losses import LOSSES
from fastml.kernels.linear.sgd import GRADIENT, PA1, PA2

SGD_CONSTRAINTS = {
    "epsilon": [Interval(Real, 0, None, closed="left")],
    "learning_rate": [
        StrOptions({"constant", "optimal", "inverse", "invscaling", "adaptive", "pa1", "pa2"})
    ],
    "power_t": [Interval(Real, 0, None, closed="left")],
    "batch_size": [Interval(Integral, 1, None, closed="left"), None],
}


class Recipe(NamedTuple):
    """What sets one online estimator apart from another."""

    loss: int
    threshold: float
    rate: float
    schedule: Schedule | None = None
    adaptive: bool = False
    rule: int = GRADIENT
    batch_size: int | None = 1
    damping: float = 1.0  # of the intercept's step, where X is mostly zeros


def sgd_recipe(sgd: Any, passive_aggressive_loss: str) -> Recipe:
    """From the parameters of an `SGDClassifier` or `SGDRegressor`."""
    threshold = {"hinge": 1.0, "perceptron": 0.0}.get(sgd.loss, sgd.epsilon)
    recipe = Recipe(LOSSES[sgd.loss], threshold, sgd.eta0, batch_size=sgd.batch_size)
    match sgd.learning_rate:
        case "optimal":
            if sgd.alpha == 0:
                raise ValueError(
                    "alpha must be > 0 since learning_rate is 'optimal', whose steps are "
                    "1 / (alpha * t). Raise alpha, or choose another learning_rate."
                )
            first = float(sgd.alpha) ** -0.25  # Bottou's guess at the size of a typical weight
            schedule = InverseScaling(delay=1 / (first * float(sgd.alpha)))
            damping = max(0.01, 100 * float(sgd.alpha))  # leaves steps of at least 100 / t
            return recipe._replace(rate=first, schedule=schedule, damping=damping)
        case "inverse":
            return recipe._replace(schedule=InverseScaling())
        case "invscaling":
            return recipe._replace(schedule=InverseScaling(sgd.power_t))
        case "pa1" | "pa2":
            if sgd.loss != passive_aggressive_loss:
                raise ValueError(
                    f"Learning rate {sgd.learning_rate!r} only works with loss "
                    f"{passive_aggressive_loss!r}, not {sgd.loss!r}."
                )
            return recipe._replace(rule=PA1 if sgd.learning_rate == "pa1" else PA2)
    return recipe._replace(adaptive=sgd.learning_rate == "adaptive")
