"""Cross-validation with the folds on threads, which share one copy of the data."""

import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextvars import copy_context
from itertools import chain, islice
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils._param_validation import HasMethods, StrOptions, validate_params
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from fastml._fitting.folds import Fold, Split, Trial
from fastml._fitting.progress import Progress
from fastml.runtime import blas, sharing, team

# A fold's cost is not known beforehand, so any is taken to be worth a thread.
_ANY_SECONDS = 1e3
_SECONDS_PER_NAP = 1e-3


@validate_params(
    {
        "estimator": [HasMethods("fit")],
        "X": ["array-like", "sparse matrix"],
        "cv": ["cv_object"],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
        "params": [dict, None],
        "error_score": [StrOptions({"raise"}), Real],
    },
    prefer_skip_nested_validation=False,
)
def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | str = np.nan,
) -> dict[str, Any]:
    """Fit a clone of `estimator` on each training set of `cv`, and score it on the rows left out.

    Under `joblib.parallel_config(backend="dask")` the folds run on the cluster, one core each.

    Parameters
    ----------
    estimator : estimator
    X, y : array-like
        Anything that can be indexed by row: arrays, frames, sparse matrices, lists of sequences.
    groups : array-like of shape (n_samples,), optional
        For a splitter that keeps groups together.
    scoring : str, callable, list, tuple or dict, optional
        As in scikit-learn. By default, the estimator's `score`.
    cv : int, splitter or iterable of (train, test), default=5
        A number gives stratified folds for a classifier with one label a row.
    n_jobs : int, optional
        The most threads, for the folds and the fits inside them together; by default, all cores.
    verbose : int, default=0
        Whether to show a progress bar.
    params : dict, optional
        Passed to `fit`, or routed if metadata routing is enabled. Values by row are split too.
    pre_dispatch : int or str
        Ignored: a split is made only when a thread is free for it.
    return_train_score, return_estimator, return_indices : bool, default=False
    error_score : float or "raise", default=nan
        The score of a fold whose fit fails.

    Returns
    -------
    dict
        "fit_time", "score_time" and "test_score", or "test_<name>" for each scorer, with a value
        for each fold; on request, "train_..." likewise, "estimator" and "indices".
    """
    X, y = indexable(X, y)
    cv = check_cv(cv, y, classifier=is_classifier(estimator) and not _holds_sequences(y))
    scorer = check_scoring(estimator, scoring=scoring, raise_exc=error_score == "raise")
    to_split, to_fit, to_score = _route(params or {}, groups, cv, estimator, scorer)
    splits = cv.split(X, y, **to_split)
    if return_indices:
        splits = list(splits)

    sides = ("test", "train") if return_train_score else ("test",)
    trial = Trial(estimator, X, y, scorer, to_fit, to_score, sides, error_score)
    with Progress(verbose, cv.get_n_splits(X, y, **to_split) if verbose else 0, "fold") as progress:

        def evaluate(split: Split) -> Fold:
            fold = trial.run(split)
            progress.advance()
            return fold if return_estimator else fold._replace(estimator=None)

        if type(get_active_backend()[0]).__name__ == "DaskDistributedBackend":
            folds = _on_cluster(trial, splits, return_estimator, progress)
        else:
            folds = _side_by_side(evaluate, iter(splits), team.threads_for(n_jobs, _ANY_SECONDS))
    if not folds:
        raise ValueError("cv gave no splits. If it is a generator, it may have been used up.")

    result: dict[str, Any] = {
        "fit_time": np.array([fold.fit_time for fold in folds]),
        "score_time": np.array([fold.score_time for fold in folds]),
    }
    if return_estimator:
        result["estimator"] = [fold.estimator for fold in folds]
    if return_indices:
        result["indices"] = dict(zip(("train", "test"), zip(*splits, strict=True), strict=True))
    return result | trial.table(folds)


def _holds_sequences(y: Any) -> bool:
    """Whether each row's target has its own length, which leaves no class to stratify by."""
    boxed = isinstance(y, list | tuple) or (np.ndim(y) == 1 and np.asarray(y).dtype == object)
    return boxed and len({np.size(target) for target in y}) > 1


def _route(params: dict, groups: Any, cv: Any, estimator: Any, scorer: Any) -> tuple[dict, ...]:
    """The keyword arguments of `split`, of `fit` and of the scorer."""
    if not get_config()["enable_metadata_routing"]:
        return {"groups": groups}, params, {}
    if groups is not None:
        raise ValueError("With metadata routing enabled, pass groups as params={'groups': ...}.")
    router = MetadataRouter(owner="cross_validate")
    callees = {"split": cv, "fit": estimator, "score": scorer}
    for method, callee in callees.items():
        mapping = MethodMapping().add(caller="fit", callee=method)
        router.add(method_mapping=mapping, **{method: callee})
    routed = process_routing(router, "fit", **params)
    return tuple(routed[method][method] for method in callees)


def _on_cluster(trial: Trial, splits: Iterable[Split], keep: bool, progress: Progress) -> list:
    """X and y are arguments of their own, which joblib sends to a worker once for all folds."""
    bare, folds = trial._replace(X=None, y=None), []
    tasks = (delayed(_remote_fold)(bare, trial.X, trial.y, split, keep) for split in splits)
    for fold in Parallel(n_jobs=-1, return_as="generator")(tasks):
        folds.append(fold)
        progress.advance()
    return folds


def _remote_fold(trial: Trial, X: Any, y: Any, split: Split, keep: bool) -> Fold:
    with sharing.one_core(), blas.single_threaded():
        fold = trial._replace(X=X, y=y).run(split)
    return fold if keep else fold._replace(estimator=None)


def _side_by_side(evaluate: Callable[[Split], Fold], splits: Iterator[Split], cores: int) -> list:
    """`[evaluate(split) for split in splits]`, on threads that have the caller's settings."""
    first = list(islice(splits, cores))
    if not first:
        return []
    waiting, taking = enumerate(chain(first, splits)), threading.Lock()
    crew, folds = sharing.Crew(cores, len(first)), {}
    config, context = get_config(), copy_context()
    openmp = ThreadpoolController().select(user_api="openmp")

    def serve(member: team.Member) -> None:
        sharing.current.set(crew)
        try:
            with config_context(**config), openmp.limit(limits=cores // member.threads):
                while True:
                    crew.raise_if_cancelled()
                    with taking:
                        number, split = next(waiting, (0, None))
                    if split is None:
                        break
                    folds[number] = evaluate(split)
            crew.leave(member.rank)
            while member.rank == 0 and crew.working:  # here, Ctrl-C cancels the others
                time.sleep(_SECONDS_PER_NAP)
        except sharing.Cancelled:
            pass  # the thread that failed reports why
        except BaseException:
            crew.cancel()
            raise
        finally:
            crew.leave(member.rank)

    # Folds that change the warning filters at once would leave them wrongly restored.
    with warnings.catch_warnings():
        team.run(lambda member: context.copy().run(serve, member), len(first))
    if outer := sharing.current.get():
        outer.raise_if_cancelled()
    return [folds[number] for number in range(len(folds))]
