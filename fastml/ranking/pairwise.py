"""A linear ranking model: the ranking SVM with a squared hinge."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval

from fastml._fitting import units
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.ids import read_ids
from fastml._fitting.inputs import Matrix, check_X
from fastml._fitting.progress import Progress
from fastml._fitting.stopping import warn_not_converged
from fastml._fitting.targets import check_real_targets
from fastml._storage import optional
from fastml.features.thermometer import ordered_levels
from fastml.kernels.linear.pairs import Queries
from fastml.kernels.rows import seconds_per_row
from fastml.kernels.summaries.moments import column_moments
from fastml.linear._base import LinearModel
from fastml.runtime import blas, pieces, team

_BLOCK_VALUES = 1 << 17


@atomic_reads
class PairwiseRanker(LinearModel):
    """Scores rows so that, within a query, those of higher grade come first.

    It minimises |coef|^2 / 2 + C * sum(max(0, 1 - (score[i] - score[j]))^2) over all pairs of one
    query in which i has the higher grade. A pass takes O(n log n) for n rows, however many pairs.

    Parameters
    ----------
    C : float, default=1.0
    tol : float, default=1e-6
        Newton's method stops once the gradient, on scaled columns, has shrunk by this factor.
    max_iter : int, default=100
    verbose : int, default=0
    n_jobs : int, default=None
        The most threads to use; None for all cores.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
        0, since it would change no order.
    n_pairs_, n_iter_ : int
    """

    _parameter_constraints: ClassVar[dict] = {
        "C": [Interval(Real, 0, None, closed="neither")],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "verbose": ["verbose"],
        "n_jobs": [Integral, None],
    }
    __metadata_request__fit: ClassVar[dict] = {"groups": True}
    __metadata_request__score: ClassVar[dict] = {"groups": True}
    _stores = optional("n_pairs_ n_iter_")

    def __init__(
        self,
        C: float = 1.0,
        *,
        tol: float = 1e-6,
        max_iter: int = 100,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`y` holds grades, of which only the order counts, and `groups` each row's query id.

        Grades are numbers, an ordered pandas categorical or a polars Enum.
        A query's rows need not be adjacent. Without `groups`, all rows are one query.
        """
        X = check_X(self, X, reset=True)
        queries = self._queries(X.shape[0], y, groups)
        with blas.single_threaded(), Progress(self.verbose, self.max_iter, "step") as progress:
            objective = _Objective(X, queries, self.C, self.n_jobs)
            start = np.zeros(X.shape[1])
            goal = max(self.tol * np.linalg.norm(objective(start)[1]), np.finfo(float).tiny)
            result = minimize(
                objective,
                start,
                method="trust-ncg",
                jac=True,
                hessp=objective.bend,
                callback=lambda _: progress.advance(),
                options={"gtol": goal, "maxiter": self.max_iter, "max_trust_radius": np.inf},
            )
        if result.status == 1:  # any other ending is at the optimum, to within rounding
            warn_not_converged("max_iter", self.max_iter)
        self.coef_ = (result.x * objective.units).astype(X.dtype)
        self.intercept_, self.n_pairs_, self.n_iter_ = X.dtype.type(0), queries.pairs, result.nit
        if cause := units.odd_units(self, X, None, units.PENALTIES):
            units.warn_if_defeated(self, cause, self._probe(X, *_judgements(X.shape[0], y, groups)))
        return self

    def _probe(self, X: Matrix, codes: np.ndarray, grades: np.ndarray) -> units.Probe:
        """Ordering a pair is classifying its difference."""
        order = np.lexsort((np.random.default_rng(0).random(len(codes)), codes))
        a, b = order[:-1], order[1:]
        pairs = np.flatnonzero((codes[a] == codes[b]) & (grades[a] != grades[b]))
        pairs = pairs[units.probed_rows(len(pairs), X.size // X.shape[0])]
        a, b = a[pairs], b[pairs]
        differences = X[a] - X[b]
        return units.Probe(differences, grades[a] > grades[b], differences @ self.coef_ > 0)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Each row's score: the higher, the earlier it belongs."""
        return self._evaluate(X)[0][:, 0]

    def score(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> float:
        """The share of the pairs that are in the right order. A tie counts as half."""
        scores = self.predict(X).astype(np.float64)
        queries, wrong = self._queries(len(scores), y, groups), []
        for signed in (scores, -scores):
            queries.rank(signed)
            wrong.append(queries.close_pairs(0.0, signed)[0].sum())
        return float(1 + (wrong[1] - wrong[0]) / queries.pairs) / 2

    def _queries(self, rows: int, y: Any, groups: Any) -> Queries:
        queries = Queries(*_judgements(rows, y, groups), self.n_jobs)
        if not queries.pairs:
            raise ValueError(
                "There is no pair to order: every query has 1 sample, or one grade for all."
            )
        return queries

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _judgements(rows: int, y: Any, groups: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's query number and grade."""
    grades = _grades(y, rows)
    codes = np.zeros(rows, int) if groups is None else read_ids(groups, "query").places
    if len(codes) != rows:
        raise ValueError(
            f"groups has {len(codes)} entries, but X has {rows} rows. "
            "Give each row's query id, not each query's size."
        )
    return codes, grades


def _grades(y: Any, rows: int) -> np.ndarray:
    if (levels := ordered_levels(getattr(y, "dtype", None))) is not None:
        ranks = {level: rank for rank, level in enumerate(levels)}
        y = [ranks.get(grade, np.nan) for grade in y]
    try:
        return check_real_targets(y, rows, np.dtype(np.float64))
    except ValueError as error:
        if text := [g for g in np.asarray(y, object).flat if isinstance(g, str)]:
            raise ValueError(
                f"y holds text, such as {text[0]!r}, whose order is not known. Give the grades as "
                "numbers, or as in pandas.Categorical(y, ['bad', 'fair', 'good'], ordered=True)."
            ) from error
        raise


class _Objective:
    """The objective over C * pairs, in coordinates `coef / units` that even out its curvature."""

    def __init__(self, X: Matrix, queries: Queries, C: float, n_jobs: int | None) -> None:
        rows = X.shape[0]
        self._queries, self._penalty = queries, 1 / (C * queries.pairs)
        variances = column_moments(X, n_jobs=n_jobs).variances
        if not np.isfinite(variances).all():
            raise FloatingPointError("The squares of X overflow float64. Scale it down.")
        self.units = (variances > 0) / np.sqrt(4 * variances + self._penalty)
        parts = pieces.of_size(rows, max(64, _BLOCK_VALUES * rows // max(1, X.size)))
        self._blocks = [(part, X[part]) for part in parts]
        self._threads = team.threads_for(n_jobs, 4 * rows * seconds_per_row(X))
        self._ranked: np.ndarray | None = None

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        coef, scores = point * self.units, self._rank(point)
        leading, trailing, gaps = self._queries.close_pairs(1.0, scores)
        net = leading - trailing
        loss = (leading.sum() + scores @ (gaps - 2 * net)) / self._queries.pairs
        return loss + self._penalty * (coef @ coef) / 2, self._pulled(gaps - net, coef)

    def bend(self, point: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The Hessian at `point`, times `direction`."""
        if self._ranked is None or not np.array_equal(point, self._ranked):
            self._rank(point)
        change = direction * self.units
        return self._pulled(self._queries.close_pairs(1.0, self._scores(change))[2], change)

    def _rank(self, point: np.ndarray) -> np.ndarray:
        scores, self._ranked = self._scores(point * self.units), point.copy()
        self._queries.rank(scores)
        return scores

    def _scores(self, coef: np.ndarray) -> np.ndarray:
        scores = np.concatenate(pieces.each(lambda b: b[1] @ coef, self._blocks, self._threads))
        return scores - scores.mean()

    def _pulled(self, slopes: np.ndarray, coef: np.ndarray) -> np.ndarray:
        total = pieces.total(lambda b: slopes[b[0]] @ b[1], self._blocks, self._threads)
        return (2 * total / self._queries.pairs + self._penalty * coef) * self.units
