"""Gaussian classes with a covariance each, and so with curved boundaries."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval, StrOptions

from fastml._fitting.arrays import checked_array
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._storage import needed, optional
from fastml.generative._base import GaussianClassifier, log
from fastml.generative._covariance import CONSTRAINTS, Group, estimate, read_classes, spreads
from fastml.kernels.unsupervised.gaussians import Gaussians, gaussians
from fastml.runtime import blas, cost, pieces, team

# An eigenvalue below this share of the largest has lost half its digits.
_RESOLVED = 1e-8


@atomic_reads
class QuadraticDiscriminantAnalysis(GaussianClassifier):
    """A classifier from each class's mean and covariance.

    Parameters
    ----------
    solver : {"svd", "eigen"}, default="svd"
        "svd" regularises by `reg_param`; "eigen" by `shrinkage` or `covariance_estimator`.
    shrinkage : "auto" or float in [0, 1], optional
        How far each covariance moves towards a sphere; "auto" is Ledoit and Wolf's amount.
    priors : array-like of shape (n_classes,), optional
        The classes' probabilities; by default, their shares of the rows.
    reg_param : float in [0, 1], default=0.0
        How far each covariance moves towards the identity.
    store_covariance : bool, default=False
        Whether to keep `covariance_`.
    tol : float, default=1e-4
        A class whose variance in some direction is no more than this is refused.
    covariance_estimator : estimator, optional
        Gives each class's `covariance_`, in place of `shrinkage`.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.

    Attributes
    ----------
    means_ : ndarray of shape (n_classes, n_features)
    rotations_, scalings_ : list of ndarray
        Each class's principal axes, as columns, and the variances along them, largest first.
    covariance_ : list of ndarray of shape (n_features, n_features)
    classes_, priors_ : ndarray of shape (n_classes,)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **CONSTRAINTS,
        "solver": [StrOptions({"svd", "eigen"})],
        "reg_param": [Interval(Real, 0, 1, closed="both")],
    }
    _stores = (
        *needed("n_features_in_:d means_:cd priors_:c scalings_:c rotations_:c"),
        *optional("covariance_:c"),
    )

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: str | float | None = None,
        priors: ArrayLike | None = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X (n_samples, n_features) and the labels y."""
        groups, _ = read_classes(self, X, y)
        seconds = cost.seconds(products=4 * len(groups) * self.n_features_in_**3, itemsize=8)
        with blas.single_threaded():
            covariances = list(map(self._covariance, self.classes_, groups))
            spectra = pieces.each(_spectrum, covariances, team.threads_for(self.n_jobs, seconds))
        for label, (variances, _) in zip(self.classes_, spectra, strict=True):
            if variances[0] <= self.tol:
                cure = "reg_param" if self.solver == "svd" else "shrinkage"
                raise np.linalg.LinAlgError(
                    f"The covariance matrix of class {label} is not full rank: its variances run "
                    f"from {variances[0]:.3g} to {variances[-1]:.3g}, and tol={self.tol}. "
                    f"Raise {cure}, or scale the data."
                )
        self.scalings_ = [variances[::-1].copy() for variances, _ in spectra]
        self.rotations_ = [axes[:, ::-1].copy() for _, axes in spectra]
        self.__dict__.pop("covariance_", None)
        if self.store_covariance:
            self.covariance_ = covariances
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores of shape (n_samples, n_classes); for two classes, the second's log odds."""
        scores = self._log_joint(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _covariance(self, label: Any, group: Group) -> np.ndarray:
        if len(group.rows) == 1:
            raise ValueError(
                f"y has only 1 sample in class {label}, which gives no covariance; "
                "drop the class, or use LinearDiscriminantAnalysis."
            )
        amount = self.reg_param if self.solver == "svd" else 0
        return (1 - amount) * estimate(self, group) + amount * np.eye(len(group.mean))

    def _gaussians(self, dtype: np.dtype) -> Gaussians:
        shape = len(self.classes_), self.n_features_in_
        variances = checked_array(self, "scalings_", shape, "finite and positive")
        factors = (
            checked_array(self, "rotations_", (*shape, shape[1])) / np.sqrt(variances)[:, None]
        )
        priors = checked_array(self, "priors_", shape[:1], "finite and at least 0")
        offsets = log(priors) - np.log(variances).sum(1) / 2
        return gaussians(checked_array(self, "means_", shape), factors, offsets, dtype)


def _spectrum(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`eigh`, also for columns of unlike scales. The first variance of a singular matrix is 0."""
    variances, axes = np.linalg.eigh(covariance)
    if variances[0] > _RESOLVED * variances[-1]:
        return variances, axes
    # The SVD keeps small columns' digits if they are last.
    order = np.argsort(-covariance.diagonal())
    scales = spreads(covariance.diagonal()[order])
    shares, turns = np.linalg.eigh(covariance[np.ix_(order, order)] / np.outer(scales, scales))
    if shares[0] <= len(shares) * np.finfo(np.float64).eps * shares[-1]:
        return np.append(0, variances[1:]), axes
    _, lengths, rows = np.linalg.svd(np.sqrt(shares)[:, None] * turns.T * scales)
    axes[order] = rows[::-1].T
    return lengths[::-1] ** 2, axes
