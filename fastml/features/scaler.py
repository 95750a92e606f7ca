"""Columns of mean 0 and variance 1."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.columns import column_name, fitted_labels, in_fitted_order
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import Matrix, as_matrix, check_X
from fastml._fitting.targets import check_sample_weight
from fastml._storage import needed, optional, private, record
from fastml.kernels.features.scaling import scale_dense, scale_entries
from fastml.kernels.jit import frozen
from fastml.kernels.summaries.moments import Moments, column_moments, refuse_underflow
from fastml.runtime import cost, pieces, team

# Threads that wrote into one huge page would wait for each other while the system clears it.
VALUES_PER_PIECE = 1 << 21
_MIN_SPAN = 512  # the values in one turn of the dense kernel's loop


@atomic_reads
class StandardScaler(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Subtracts each column's mean and divides by its standard deviation.

    NaN is left out of the statistics and passed on by `transform`.

    Parameters
    ----------
    copy : bool, default=True
        With False, a writable float array in C order, or a CSR matrix, is transformed in place.
    with_mean : bool, default=True
        Whether to centre. It must be False for sparse input.
    with_std : bool, default=True
        Whether to scale.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,) or None
        None if neither `with_mean` nor `with_std`.
    var_, scale_ : ndarray of shape (n_features,) or None
        None unless `with_std`. The scale of a constant column is 1.
    n_samples_seen_ : number or ndarray of shape (n_features,)
        The number, or total weight, of the values seen: an array if NaN makes columns differ.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "copy": ["boolean"],
        "with_mean": ["boolean"],
        "with_std": ["boolean"],
        "n_jobs": [Integral, None],
    }
    _stores = (
        *needed("mean_:d scale_:d"),
        *optional("var_:d n_samples_seen_"),
        private(
            "column moments",
            "_moments",
            record(Moments, *needed("counts:d means:d variances:d")),
            needed=False,
        ),
    )
    _signs_of_fit = ("n_samples_seen_", "column moments")  # by hand, one of the two may be enough

    def __init__(
        self,
        *,
        copy: bool = True,
        with_mean: bool = True,
        with_std: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Measure the columns of X. `y` is ignored."""
        return self._measure(check_X(self, X, reset=True, scan=False), sample_weight, None)

    @atomic_fit
    def partial_fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows to those measured so far, with the result of one `fit` on them all."""
        earlier = getattr(self, "_moments", None)
        matrix = check_X(self, X, reset=earlier is None, scan=False)
        return self._measure(matrix, sample_weight, earlier)

    def transform(self, X: ArrayLike, copy: bool | None = None) -> Any:
        """`(X - mean_) / scale_`, in X's float type. Sparse input gives CSR."""
        self._require_fitted()
        return self._apply(X, check_X(self, X, reset=False, scan=False), copy, inverse=False)

    def inverse_transform(self, X: ArrayLike, copy: bool | None = None) -> Any:
        """`X * scale_ + mean_`."""
        self._require_fitted()
        matrix = as_matrix(in_fitted_order(self, X), n_jobs=self.n_jobs, scan=False)
        if matrix.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but StandardScaler is expecting "
                f"{self.n_features_in_} features as input."
            )
        return self._apply(X, matrix, copy, inverse=True)

    def _measure(self, X: Matrix, sample_weight: Any, earlier: Moments | None) -> Self:
        self._refuse_to_centre_sparse(X)
        weights = check_sample_weight(sample_weight, X.shape[0])
        moments = column_moments(X, weights, n_jobs=self.n_jobs, round_up=True)
        return self._adopt(earlier.merge(moments) if earlier else moments, weights is not None)

    def _adopt(self, moments: Moments, weighted: bool) -> Self:
        self._moments, counts = moments, moments.counts
        if not (finite := np.isfinite(moments.variances)).all():
            raise ValueError(
                f"Column {self._name(finite.argmin())} of X contains infinity, or values whose "
                "variance is too large for float64; clip or drop them."
            )
        refuse_underflow(moments.means, moments.variances)
        means, variances = np.where(counts > 0, [moments.means, moments.variances], np.nan)
        deviations = np.sqrt(variances)
        # A column that varies only in its last bits is constant; scaling would amplify rounding.
        constant = deviations <= 10 * np.finfo(np.float64).eps * np.abs(means)
        self.mean_ = means if self.with_mean or self.with_std else None
        self.var_ = variances if self.with_std else None
        self.scale_ = np.where(constant, 1.0, deviations) if self.with_std else None
        seen = counts if weighted or (counts % 1).any() else counts.astype(np.int64)
        # The zeros of a sparse column are counted by a subtraction, which rounds.
        self.n_samples_seen_ = seen[0] if np.ptp(seen) <= 1e-13 * seen[0] else seen
        return self

    def _apply(self, given: Any, X: Matrix, copy: bool | None, inverse: bool) -> Any:
        self._refuse_to_centre_sparse(X)
        sparse, columns = sp.issparse(X), X.shape[1]
        values = X.data if sparse else X.reshape(-1)
        copy = bool(self.copy if copy is None else copy) or not values.flags.writeable
        out = np.empty_like(values) if copy else values

        # The kernels trust these lengths, and users may assign anything to `mean_` and `scale_`.
        repeats = 1 if sparse else min(len(X), -(-_MIN_SPAN // columns))
        means, scales = np.zeros((repeats, columns)), np.ones((repeats, columns), X.dtype)
        if self.with_mean:
            means[:] = _fitted(self.mean_, "with_mean")
        if self.with_std:
            with np.errstate(over="ignore"):
                scales[:] = _fitted(self.scale_, "with_std")
            if np.isinf(scales).any():
                raise ValueError(f"scale_ is too large for {X.dtype}; pass X as float64.")

        def scale(part: slice) -> bool:
            source = frozen(values[part] if copy else values[part].copy())  # overlap stops vectors
            if sparse:
                indices = frozen(X.indices[part].view(f"u{X.indices.itemsize}"))
                return scale_entries(source, indices, scales[0], inverse, out[part])
            return scale_dense(source, means.ravel(), scales.ravel(), inverse, out[part])

        size = VALUES_PER_PIECE if sparse else max(1, VALUES_PER_PIECE // columns) * columns
        threads = team.threads_for(self.n_jobs, cost.seconds(values=len(values)))
        if not all(pieces.each(scale, pieces.of_size(len(values), size), threads)):
            first = np.isinf(out).argmax()
            name = self._name(X.indices[first] if sparse else first % columns)
            raise ValueError(
                f"Column {name} of X contains "
                f"infinity, or a value too large for {X.dtype} once scaled; clip or drop it."
            )
        if not sparse:
            return out.reshape(X.shape) if copy else X
        kind = sp.csr_matrix if sp.isspmatrix(given) else sp.csr_array
        structure = (X.indices.copy(), X.indptr.copy()) if copy else (X.indices, X.indptr)
        return kind((out, *structure), shape=X.shape)

    def _name(self, column: Any) -> str:
        return column_name(fitted_labels(self), column)

    def _refuse_to_centre_sparse(self, X: Matrix) -> None:
        if self.with_mean and sp.issparse(X):
            raise ValueError(
                "Cannot center sparse matrices, which would fill them in; pass `with_mean=False`."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = not self.with_mean
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _fitted(statistic: np.ndarray | None, option: str) -> np.ndarray:
    if statistic is None:
        raise ValueError(f"This scaler was fitted with {option}=False; fit it again.")
    return statistic
