"""Logistic regression at a penalty chosen by cross-validation."""

from itertools import product
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import check_scoring, get_scorer_names, log_loss
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.inputs import Matrix
from fastml._fitting.progress import Progress
from fastml._fitting.targets import check_sample_weight
from fastml._fitting.units import PENALTIES, check_units
from fastml._storage import optional
from fastml.linear._logistic import Logistic, minimise
from fastml.linear._smooth.likelihood import LabelledRows
from fastml.linear._splits import Splitting, check_ratios, require_test_weight, training_weights
from fastml.linear.logistic import LogisticRegression


@atomic_reads
class LogisticRegressionCV(Splitting, Logistic):
    """`LogisticRegression` at the `C` and `l1_ratio` that score best on held-out rows.

    Parameters
    ----------
    Cs : int or array, default=10
        The values of `C`, or how many to take from 1e-4 to 1e4.
    l1_ratios : list of float, default=None
        None is the L2 penalty alone.
    cv : int, splitter or iterable of splits, default=None
        None is 5 stratified folds.
    scoring : str or callable, default=None
        None is accuracy. `score` uses it too.
    refit : bool, default=True
        If False, the weights and the penalty are the means of each fold's best.
    use_legacy_attributes : bool, default=True
        The shapes of the attributes, as in scikit-learn. True repeats `C_` and `l1_ratio_` for each
        model, and keeps `scores_` and `coefs_paths_` in dicts by class.

    The other parameters are those of `LogisticRegression`.

    Attributes
    ----------
    C_, l1_ratio_ : float
    Cs_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_cs)
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_cs, n_models, n_features + 1)
    classes_, coef_, intercept_
    """

    _parameter_constraints: ClassVar[dict] = {
        **Logistic._parameter_constraints,
        "Cs": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "l1_ratios": ["array-like", None],
        "cv": ["cv_object"],
        "scoring": [StrOptions(set(get_scorer_names())), callable, None],
        "refit": ["boolean"],
        "use_legacy_attributes": ["boolean"],
    }
    C_: Any
    l1_ratio_: Any
    _stores = optional("C_ l1_ratio_ Cs_ l1_ratios_ scores_ coefs_paths_")

    def __init__(
        self,
        *,
        Cs: int | ArrayLike = 10,
        l1_ratios: ArrayLike | None = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: dict | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = True,
    ) -> None:
        self._store(locals())

    @atomic_fit
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Choose the penalty and fit to all rows. `groups` and any `params` go to the splitter."""
        matrix, codes, weights, classes = self._check_data(X, y, sample_weight)
        given, design = check_sample_weight(sample_weight, len(codes)), self._design(matrix)
        splits, (ratios, self.Cs_) = self._splits(matrix, codes, groups, params), self._grid()
        shape = len(splits), len(ratios), len(self.Cs_)
        scores, iterations = np.empty(shape), np.empty(shape, np.int32)
        thetas: list[np.ndarray] = []
        scorer = self._scorer(classes)
        with Progress(self.verbose, scores.size, "fit") as progress:
            for fold, (train, test) in enumerate(splits):
                chosen = training_weights(weights, train, len(codes))
                data = LabelledRows(design, codes, chosen, len(classes), self.n_jobs)
                data.summary.require_two_classes()
                if given is not None:
                    require_test_weight(given[test])
                held_out = matrix[test], classes[codes[test]]
                weighing = {} if given is None else {"sample_weight": given[test]}
                for r, c in product(*map(range, shape[1:])):
                    model, start = self._at(self.Cs_[c], ratios[r]), thetas[-1] if c else None
                    theta, iterations[fold, r, c] = minimise(data, model._settings(), start)
                    model._adopt(theta, 0, classes, matrix.dtype)
                    scores[fold, r, c] = scorer(model, *held_out, **weighing)
                    thetas.append(theta)
                    progress.advance()

        paths = np.reshape(thetas, (*shape, *theta.shape))
        C, ratio, theta = self._choose(scores, paths, ratios)
        if self.refit:
            settings = self._at(C, ratio)._settings()
            theta, _ = self._solve(design, codes, weights, len(classes), settings, theta)
        self._adopt(theta, 0, classes, matrix.dtype)
        self._report(C, ratio, ratios, scores, iterations, paths, matrix)
        check_units(self, matrix, codes, weights, self._answers, PENALTIES)
        return self

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """By `scoring`."""
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        weighing = {} if sample_weight is None else {"sample_weight": sample_weight}
        return check_scoring(self, self.scoring)(self, X, y, **weighing)

    def _scorer(self, classes: np.ndarray) -> Any:
        """The log loss must be told the classes, of which a fold may lack some."""
        if self.scoring != "neg_log_loss":
            return check_scoring(LogisticRegression(), self.scoring)
        return lambda model, X, y, **weighing: (
            -log_loss(y, model.predict_proba(X), labels=classes, **weighing)
        )

    def _grid(self) -> tuple[list[float], np.ndarray]:
        Cs = self.Cs
        Cs = np.logspace(-4, 4, Cs) if isinstance(Cs, Integral) else np.asarray(Cs, float)
        if Cs.ndim != 1 or not (Cs.size and (Cs > 0).all()):
            raise ValueError(f"Cs must be a count or a list of positive numbers, not {self.Cs!r}.")
        if self.penalty is None or (self.penalty == "elasticnet" and self.l1_ratios is None):
            raise ValueError(f"penalty={self.penalty!r} leaves nothing to try; give l1_ratios.")
        ratios = {"l1": 1, "l2": 0}.get(
            self.penalty, 0 if self.l1_ratios is None else self.l1_ratios
        )
        return check_ratios(ratios), Cs

    def _at(self, C: float, l1_ratio: float) -> LogisticRegression:
        shared = ("fit_intercept", "intercept_scaling", "solver", "tol", "max_iter", "n_jobs")
        model = LogisticRegression(C=C, l1_ratio=l1_ratio, **{n: getattr(self, n) for n in shared})
        model.n_features_in_ = self.n_features_in_
        return model

    def _choose(
        self, scores: np.ndarray, paths: np.ndarray, ratios: list[float]
    ) -> tuple[float, float, np.ndarray]:
        """C, the ratio and the folds' mean weights. A tie goes to the first C."""
        if np.isnan(scores.sum(0)).all():
            raise ValueError(
                f"scoring={self.scoring!r} is NaN on some fold for every penalty, as when the "
                "fold lacks a class. Use fewer folds."
            )
        by_fold = np.nan_to_num(scores, nan=-np.inf).transpose(0, 2, 1).reshape(len(scores), -1)
        best = np.full(len(scores), by_fold.sum(0).argmax()) if self.refit else by_fold.argmax(1)
        c, r = np.divmod(best, len(ratios))
        first: Any = slice(1 if self.refit else None)
        theta = paths[np.arange(len(scores)), r, c].mean(0)
        return self.Cs_[c[first]].mean(), np.take(ratios, r[first]).mean(), theta

    def _report(
        self,
        C: float,
        ratio: float,
        ratios: list,
        scores: Any,
        iterations: Any,
        paths: Any,
        X: Matrix,
    ) -> None:
        paths = paths[..., : X.shape[1] + bool(self.fit_intercept)].astype(X.dtype)
        if self._penalises_intercept:
            paths[..., -1] *= self.intercept_scaling
        self.l1_ratios_ = np.array(ratios)
        self.C_, self.l1_ratio_, self.scores_, self.n_iter_ = C, ratio, scores, iterations
        self.coefs_paths_ = paths
        if not self.use_legacy_attributes:
            return

        def legacy(array: np.ndarray) -> np.ndarray:
            return array[:, 0] if self.l1_ratios is None else array.swapaxes(1, 2)

        labels = self.classes_[-len(self.coef_) :].tolist()
        self.C_, self.l1_ratio_ = np.full(len(labels), C), np.full(len(labels), ratio)
        self.scores_, self.n_iter_ = dict.fromkeys(labels, legacy(scores)), legacy(iterations)[None]
        self.coefs_paths_ = {label: legacy(paths)[..., k, :] for k, label in enumerate(labels)}
