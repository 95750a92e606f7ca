"""An unpenalised model's exact optimum and its information, by Fisher's scoring in float64."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from fastml._fitting.alerts import warn
from fastml._fitting.columns import column_name, fitted_labels
from fastml._fitting.inputs import Matrix, check_X
from fastml._fitting.targets import (
    check_labels,
    check_real_targets,
    check_sample_weight,
    encode_labels,
)
from fastml.kernels.rows import dense_rows
from fastml.kernels.summaries.gram import rough_centre
from fastml.linear._regression import check_factorisable
from fastml.linear._smooth.deviance import require_range
from fastml.linear._smooth.optimum import warn_of_runaways
from fastml.linear._squares.factor import Factor, orthogonal
from fastml.linear._squares.table import FLOAT64, Table
from fastml.linear.elastic_net import ElasticNet
from fastml.linear.glm import GeneralisedLinearModel, PoissonRegressor
from fastml.linear.least_squares import LinearRegression
from fastml.linear.logistic import LogisticRegression
from fastml.linear.ridge import Ridge
from fastml.runtime import pieces

_MOST_STEPS = 100
_SETTLED = 1e-9  # a step of so many standard errors
_RUNAWAY = 0.5  # a move of a row's score that, in so small a step, can only go on for ever
_OTHER_ROWS = 0.5  # standard errors from the optimum, beyond which a model was fitted to others
_BLOCK_VALUES = 1 << 18


class Response(NamedTuple):
    """How y depends on the score."""

    link: str  # "identity", "log" or "logit"
    power: float  # of the mean, in the variance; but for "logit"
    known_dispersion: bool
    is_least_squares: bool = False

    def terms(self, scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """By row: the score's step that would fit it, and its expected and observed curvature."""
        if self.link == "logit":
            signs = 2 * y - 1
            curvatures = expit(scores) * expit(-scores)
            return signs / expit(signs * scores), curvatures, curvatures
        means, p = np.exp(scores) if self.link == "log" else scores, self.power
        if self.link == "log":
            steps, expected = y / means - 1, means ** (2 - p)
            return steps, expected, expected * (1 + (p - 1) * steps)
        expected = means**-p
        return y - means, expected, expected * (1 + (p * (y - means) / means if p else 0))


class Estimate(NamedTuple):
    """`theta` is for the columns less `centre`, with any intercept first."""

    family: Response
    X: Matrix
    y: np.ndarray
    weights: np.ndarray
    numbers: np.ndarray  # of the rows, as they were given
    intercept: bool
    centre: np.ndarray
    theta: np.ndarray
    root: np.ndarray = np.empty(0)  # root @ root.T is the inverse of the information
    dispersion: float = 1.0

    @property
    def rows(self) -> int:
        return len(self.y)

    @property
    def freedom(self) -> int:
        return self.rows - len(self.theta)

    def centred(self, X: Matrix) -> Iterator[tuple[slice, np.ndarray]]:
        """Its rows in blocks, as `theta` multiplies them."""
        for block in pieces.of_size(X.shape[0], 1 + _BLOCK_VALUES // len(self.theta)):
            rows = dense_rows(X, block) - self.centre
            yield block, np.c_[np.ones(len(rows)), rows] if self.intercept else rows

    def scores(self, X: Matrix) -> np.ndarray:
        return np.concatenate([rows @ self.theta for _, rows in self.centred(X)])

    def uncentred(self, theta: np.ndarray) -> np.ndarray:
        """For the columns as they are. `theta` may have a second axis."""
        shifted = theta.copy()
        if self.intercept:
            shifted[0] -= self.centre @ theta[1:]
        return shifted

    def robust_root(self) -> np.ndarray:
        """Of the sandwich, which is summed in the coordinates where the information is I."""
        steps, expected, observed = self.family.terms(self.scores(self.X), self.y)
        bread, meat = np.zeros((2, *self.root.shape))
        for block, rows in self.centred(self.X):
            white, weights = rows @ self.root, self.weights[block]
            slopes = weights * expected[block] * steps[block]
            if self.family.is_least_squares:
                free = 1 - weights * np.square(white).sum(1)
                if free.min() < 1e-10:
                    raise ValueError(
                        f"Row {self.numbers[block][free.argmin()]} alone decides a coefficient, so "
                        "there is no HC3 error. Merge its rare category, or use classical errors."
                    )
                slopes /= free
            bread += white.T @ (white * (weights * observed[block])[:, None])
            meat += white.T @ (white * np.square(slopes)[:, None])
        variances, axes = np.linalg.eigh(meat)
        return self.root @ np.linalg.solve(bread, axes * np.sqrt(variances.clip(0)))


def estimate(model: Any, X: Any, y: Any, weights: Any) -> Estimate:
    found = _start(model, X, y, weights)
    first, names = found.theta, fitted_labels(model)
    if found.freedom <= 0:
        raise ValueError(f"{len(first)} coefficients need more rows than {found.rows}.")
    scores = found.scores(found.X)
    for number in range(_MOST_STEPS):
        step, root, dispersion = _scoring_step(found, scores, names, model.n_jobs)
        step *= _length(found, scores, step)
        found = found._replace(theta=found.theta + step, root=root, dispersion=dispersion)
        before, scores = scores, found.scores(found.X)
        errors = np.linalg.norm(root, axis=1) * np.sqrt(dispersion)
        small = np.abs(step) <= _SETTLED * errors + 1e-13 * np.abs(found.theta)
        # Least squares needs one step, and another for the residuals that it leaves.
        if small.all() or (number and found.family.is_least_squares):
            break
        creeping = number > 2 and (np.abs(step) <= 1e-2 * errors).all()
        if creeping and found.family.link != "identity" and np.ptp(scores - before) > _RUNAWAY:
            spreads = np.sqrt(sum(np.square(rows).sum(0) for _, rows in found.centred(found.X)))
            moves = np.abs(step * spreads)[found.intercept :]
            warn_of_runaways(np.flatnonzero(moves > moves.max() / 100), names)
            return found
    else:
        warn("The coefficients did not settle, so this table is rough.", ConvergenceWarning)
    rounding = 64 * np.finfo(found.X.dtype).eps * np.abs(first).max()
    if (np.abs(found.theta - first) > _OTHER_ROWS * errors + rounding).any():
        warn(
            "The model's coefficients are not the optimum for these rows and weights, so the table "
            "has others. Pass the X, y and sample_weight that it was fitted on, or fit it with a "
            "lower tol."
        )
    return found


def _length(found: Estimate, scores: np.ndarray, step: np.ndarray) -> float:
    """Halved while the step passes far beyond the least loss on its line, or leaves the range."""
    if found.family.is_least_squares:
        return 1
    moves = found._replace(theta=step).scores(found.X)

    def pull(length: float) -> float:
        steps, expected, _ = found.family.terms(scores + length * moves, found.y)
        if not expected.min() >= 0:
            return np.nan
        return (found.weights * expected * np.where(expected > 0, steps, 0)) @ moves

    least = -abs(pull(0)) / 3
    return next((length for length in 0.5 ** np.arange(20) if pull(length) >= least), 0.5**20)


def _scoring_step(
    found: Estimate, scores: np.ndarray, names: Any, n_jobs: Any
) -> tuple[np.ndarray, np.ndarray, float]:
    """The step, the root of the inverse information, and the dispersion before the step."""
    steps, curvatures, _ = found.family.terms(scores, found.y)
    weights, columns = found.weights * curvatures, found.X.shape[1]
    steps[weights == 0] = 0
    if not (
        np.isfinite(steps).all()
        and np.isfinite(weights).all()
        and weights.min() >= 0
        and weights.any()
    ):
        raise ValueError(
            "The model is far from these rows. Pass the X and y that it was fitted on."
        )
    summary = Table.of(found.X, steps[:, None], weights, found.intercept, n_jobs).root()
    factor, basic = orthogonal(summary, summary.centred(n_jobs), 0, np.array([columns]))
    _require_independent(factor, names, found.intercept)
    order, means = np.argsort(factor.kept), summary.means()
    step, root = basic[order, 0], solve_triangular(factor.upper, np.eye(columns))[order]
    if found.intercept:
        offsets = means[:columns] - found.centre
        step = np.r_[means[-1] - offsets @ step, step]
        root = np.block([[summary.total**-0.5, -offsets @ root], [np.zeros((columns, 1)), root]])
    return step, root, 1.0 if found.family.known_dispersion else weights @ steps**2 / found.freedom


def _require_independent(factor: Factor, names: Any, intercept: bool) -> None:
    if not len(factor.dropped):
        return
    column, mixture = factor.dropped[0], np.abs(factor.mixture[:, 0]) * factor.lengths[factor.kept]
    others = np.sort(factor.kept[mixture > 1e-6 * factor.lengths[column] + factor.noise[column]])
    if not len(others):
        what = "is constant, like the intercept" if intercept else "is all zero"
        raise ValueError(f"Column {column_name(names, column)} {what}; drop it.")
    listed = ", ".join(column_name(names, j) for j in np.sort([column, *others])[:20])
    raise ValueError(
        f"The columns {listed} depend on each other, so their coefficients have no errors. Drop "
        "one; with one-hot codes, use drop='first'."
    )


def _start(model: Any, X: Any, y: Any, weights: Any) -> Estimate:
    family = _response_of(model)
    X = check_X(model, X, reset=False)
    check_factorisable(X.shape[1], "inference", "fewer columns")
    if family.link == "logit":
        y = encode_labels(check_labels(y, X.shape[0]), model.classes_).astype(float)
    else:
        y = check_real_targets(y, X.shape[0], FLOAT64)
        require_range(y, family.power, type(model).__name__)
    weights = check_sample_weight(np.ones(len(y)) if weights is None else weights, len(y))
    assert weights is not None
    if len(numbers := np.flatnonzero(weights)) < len(y):
        X, y, weights = X[numbers], y[numbers], weights[numbers]
    coef, intercept = sp.csr_array(model.coef_).toarray().astype(float), bool(model.fit_intercept)
    if coef.size != X.shape[1]:
        raise ValueError("inference takes a model of one target, or of two classes.")
    centre, theta = intercept * rough_centre(X, weights).astype(float), coef.ravel()
    if intercept:
        theta = np.r_[np.ravel(model.intercept_) + centre @ theta, theta]
    return Estimate(family, X, y, weights, numbers, intercept, centre, theta)


def _response_of(model: Any) -> Response:
    kinds = LinearRegression | Ridge | ElasticNet | LogisticRegression | GeneralisedLinearModel
    if not isinstance(model, kinds):
        raise TypeError(
            "inference takes fastml's least squares, LogisticRegression or a generalised linear "
            f"model, with no penalty, but not {type(model).__module__}.{type(model).__name__}. "
            "From a pipeline, pass its last step, with X as the earlier steps transform it."
        )
    check_is_fitted(model)
    logistic = isinstance(model, LogisticRegression)
    if model.penalty and np.inf > model.C if logistic else np.any(getattr(model, "alpha", 0)):
        raise ValueError(
            "A penalty biases the coefficients, so their p-values would be wrong. Fit the model "
            f"with {'C=np.inf' if logistic else 'alpha=0'}."
        )
    if getattr(model, "positive", False) or getattr(model, "class_weight", None):
        raise ValueError("inference takes no model with positive=True or a class_weight.")
    if isinstance(model, GeneralisedLinearModel):
        link = "log" if model._log_link else "identity"
        return Response(link, model._power, isinstance(model, PoissonRegressor))
    return Response("logit", 0, True) if logistic else Response("identity", 0, False, True)
