"""Principal component analysis."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.inputs import Matrix, as_matrix, check_X, require_finite
from fastml._storage import needed, optional, private, record
from fastml.unsupervised import _axes
from fastml.unsupervised._scatter import Scatter
from fastml.unsupervised._subspace import Subspace

# With fewer rows than this for each column, the eigenvectors cost more than products in float64.
_TALL = 10
# Up to this many multiplications, the SVD's accuracy costs only a few milliseconds.
_SMALL = 1e7
# Products in float32 are off by up to 2e-5 of the largest variance. If one that is kept is below
# this share of it, `fit` takes them again in float64.
_RESOLVED = 1e-4
# The attributes that need the eigenvectors, which `partial_fit` leaves until one of them is read.
_SOLVED = (
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "noise_variance_",
    "n_components_",
)


@atomic_reads
class PCA(Subspace):
    """Finds the orthogonal axes along which the rows vary most.

    Parameters
    ----------
    n_components : int, float or "mle", optional
        How many axes to keep; by default, min(n_samples, n_features). A float in (0, 1) is the
        share of the variance to exceed, and "mle" chooses by Minka's method.
    copy : bool, default=True
        Has no effect: X is never changed.
    whiten : bool, default=False
        Whether `transform` scales each coordinate to variance 1.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        "full" makes `fit` take the SVD of a centred copy, which resolves the smallest variances.
        "randomized" lets `fit` approximate a whole number of components, where that is quicker.
        The others all mean the fastest exact method for the shape of X.
    iterated_power : int or "auto", default="auto"
        The rounds in which "randomized" improves its guess. "auto" is 7, or 4 for a tenth of the
        components or more.
    n_oversamples : int, default=10
        The spare vectors that "randomized" carries along.
    random_state : int or RandomState, optional
        Draws its first guess.
    tol, power_iteration_normalizer
        Have no effect.
    n_jobs : int, optional
        The most threads to use; by default, all usable cores. It does not change the result.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The axes, by falling variance. The largest entry of each is positive.
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components,)
    singular_values_ : ndarray of shape (n_components,)
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the axes that were left out.
    n_components_, n_samples_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    """

    _seen: Any  # what `partial_fit` adds to: a Scatter, the rows themselves, or None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [
            Interval(Integral, 0, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="neither"),
            StrOptions({"mle"}),
            None,
        ],
        "copy": ["boolean"],
        "whiten": ["boolean"],
        "svd_solver": [StrOptions({"auto", "full", "covariance_eigh", "arpack", "randomized"})],
        "tol": [Interval(Real, 0, None, closed="left")],
        "iterated_power": [StrOptions({"auto"}), Interval(Integral, 0, None, closed="left")],
        "n_oversamples": [Interval(Integral, 1, None, closed="left")],
        "power_iteration_normalizer": [StrOptions({"auto", "QR", "LU", "none"})],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }
    _stores = (
        *needed("n_features_in_:d mean_:d"),
        *optional(
            "components_:kd explained_variance_:k explained_variance_ratio_ singular_values_"
        ),
        *optional("noise_variance_ n_components_ n_samples_"),
        private("exact mean", "_mean", axes="d"),
        private(
            "rows seen",
            "_seen",
            record(Scatter, *needed("rows origin:d offset:d matrix:dd")),
            needed=False,
        ),
        private("unsolved request", "_request", needed=False),
    )

    def __init__(
        self,
        n_components: Any = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @atomic_fit
    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Find the axes of X. `y` is ignored."""
        matrix = check_X(self, X, reset=True, scan=False)
        self._require_room(*matrix.shape)
        _axes.require_visible(matrix, self.n_jobs)
        self.__dict__.pop("_request", None)
        with self._naming_the_cell(matrix):
            return self._fit_rows(matrix, self._route(matrix, last=True))

    @atomic_fit
    def partial_fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Add rows to those seen so far, with the result of one `fit` on them all.

        While there are fewer rows than `n_components`, there is one component for each row.
        After a randomised `fit`, the result is as approximate as that was.
        """
        first = not hasattr(self, "_seen")
        matrix = check_X(self, X, reset=first, scan=False)
        self._require_room(None, matrix.shape[1])
        if first:
            _axes.require_visible(matrix, self.n_jobs)
        elif self._seen is None and self.svd_solver == "randomized":
            self._seen = self._implied_scatter()
        if not first and self._seen is None:
            raise ValueError(
                "fit keeps no summary of wide data, nor where it finds a few axes of very many "
                "columns, so partial_fit cannot add to it; give all the rows to partial_fit on a "
                "new PCA."
            )
        with self._naming_the_cell(matrix):
            if isinstance(seen := getattr(self, "_seen", None), Scatter):
                dtype = np.result_type(np.asarray(self.mean_), matrix.dtype)
                return self._postpone(seen.merge(self._scatter(matrix)), dtype)
            if first and self._route(matrix) == "scatter":
                return self._postpone(self._scatter(matrix), matrix.dtype)
            held = _stacked([matrix] if first else [seen, matrix])
            self._fit_rows(held, self._route(held))
        if self._seen is None:  # the rows themselves are smaller than their summary would be
            self._seen = held
        return self

    def __getattr__(self, name: str) -> Any:
        """Called only for an attribute that is missing. Those assigned meanwhile are kept."""
        state = self.__dict__  # one snapshot, which a fit replaces and never changes
        if name in state:
            return state[name]
        if name not in _SOLVED or "_request" not in state:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        n_components, dtype = state["_request"]
        solved = PCA(n_components)._fit_scatter(state["_seen"], np.dtype(dtype))
        for attribute in _SOLVED:
            state.setdefault(attribute, getattr(solved, attribute))
        return state[name]

    @classmethod
    def _needed_names(cls, state: dict[str, Any]) -> list[str]:
        axes = ["rows seen"] if "unsolved request" in state else ["components_"]
        return super()._needed_names(state) + axes

    def __sklearn_is_fitted__(self) -> bool:
        """scikit-learn would walk the attributes, while another thread may be adding those."""
        return "mean_" in self.__dict__

    @contextmanager
    def _naming_the_cell(self, X: Matrix) -> Iterator[None]:
        """X is scanned for NaN and infinity only once they have shown in its products."""
        try:
            yield
        except _axes.NotFiniteError:
            require_finite(self, X)
            raise

    def _route(self, X: Matrix, last: bool = False) -> str:
        """Unless these rows are the `last`, a dense table's summary is worth its cost."""
        (rows, columns), count = X.shape, self._count_to_find(*X.shape)
        if self.svd_solver == "full" or rows * columns * max(min(rows, columns), 64) <= _SMALL:
            return "svd"
        rough = last and self.svd_solver == "randomized" and isinstance(self.n_components, Integral)
        if rough and _axes.wants_sketch(X, count + self.n_oversamples, self._iterations(X)):
            return "sketch"
        if sp.issparse(X) and _axes.wants_lanczos(count, columns) and count < rows:
            return "lanczos"
        if last and not sp.issparse(X) and rows < _TALL * columns and _axes.wants_passes(X, count):
            return "lanczos"
        return "rows" if rows < columns else "scatter"

    def _fit_rows(self, X: Matrix, route: str) -> Self:
        count, self._seen = self._count_to_find(*X.shape), None
        if route == "scatter":
            self._fit_scatter(self._scatter(X), X.dtype)
            variances = self.explained_variance_
            faint = variances.min(initial=np.inf) < _RESOLVED * variances.max(initial=0)
            if faint and self._product_type(X) == np.float32:
                self._fit_scatter(Scatter.of(X, np.float64, self.n_jobs), X.dtype)
            return self
        if route == "sketch":
            plan = self.n_oversamples, self._iterations(X), check_random_state(self.random_state)
            return self._keep(_axes.from_sketch(X, count, *plan, self.n_jobs), X.dtype)
        if route == "lanczos":
            return self._keep(_axes.from_passes(X, count, self.n_jobs), X.dtype)
        if route == "rows":
            return self._keep(_axes.from_row_products(X, count, self.n_jobs), X.dtype)
        self._keep(_axes.from_svd(X, count), X.dtype)
        if X.shape[0] >= X.shape[1]:
            self._seen = Scatter.of(X, np.float64, self.n_jobs)
        return self

    def _iterations(self, X: Matrix) -> int:
        if isinstance(self.iterated_power, str):
            return 7 if self.n_components < min(X.shape) / 10 else 4
        return self.iterated_power

    def _implied_scatter(self) -> Scatter | None:
        """In place of the rows of a tall table, after an approximate fit: the model's own."""
        if (rows := self.n_samples_) < self.n_features_in_:
            return None
        matrix = self.get_covariance().astype(np.float64) * (rows - 1)
        return Scatter(rows, self._mean, np.zeros_like(self._mean), matrix)

    def _postpone(self, scatter: Scatter, dtype: np.dtype) -> Self:
        total = _axes.finite(scatter.matrix.trace())
        self._keep_moments(scatter.rows, scatter.origin + scatter.offset, total, dtype)
        self._seen, self._request = scatter, (self.n_components, dtype.name)
        for attribute in _SOLVED:
            self.__dict__.pop(attribute, None)
        return self

    def _scatter(self, X: Matrix) -> Scatter:
        return Scatter.of(X, self._product_type(X), self.n_jobs)

    def _product_type(self, X: Matrix) -> np.dtype:
        """Whitening divides by the smallest variances, and so needs all their digits."""
        tall = X.shape[0] >= _TALL * X.shape[1]
        return X.dtype if tall and not self.whiten else np.dtype(np.float64)

    def _fit_scatter(self, scatter: Scatter, dtype: np.dtype) -> Self:
        self._seen = scatter
        count = self._count_to_find(scatter.rows, len(scatter.origin))
        return self._keep(_axes.from_scatter(scatter, count), dtype)

    def _require_room(self, rows: int | None, columns: int) -> None:
        """`rows` is None if more may come."""
        most = min(rows or columns, columns)
        if self.n_components == "mle" and most < columns:
            raise ValueError("n_components='mle' is only supported if n_samples >= n_features.")
        if isinstance(self.n_components, Integral) and int(self.n_components) > most:
            raise ValueError(
                f"n_components={self.n_components} must be between 0 and "
                f"min(n_samples, n_features)={most}."
            )

    def _count_to_find(self, rows: int, columns: int) -> int:
        if isinstance(self.n_components, Integral):
            return min(max(int(self.n_components), 1), rows, columns)
        return min(rows, columns)

    def _count_to_keep(self, axes: _axes.Axes) -> int:
        wanted, found = self.n_components, len(axes.squares)
        if wanted == "mle" and axes.rows >= len(axes.mean):
            return _axes.likeliest_count(axes.squares / max(axes.rows - 1, 1), axes.rows)
        if wanted in (None, "mle"):
            return found
        if wanted and wanted < 1:
            wanted = np.cumsum(axes.squares).searchsorted(wanted * axes.total, "right") + 1
        return min(int(wanted), found)

    def _keep_moments(self, rows: int, mean: np.ndarray, total: float, dtype: np.dtype) -> None:
        if total / max(rows - 1, 1) > float(np.finfo(dtype).max):
            raise ValueError(f"The variance of X is too large for {dtype}; scale the data.")
        self.mean_, self._mean, self.n_samples_ = mean.astype(dtype), mean, rows

    def _keep(self, axes: _axes.Axes, dtype: np.dtype) -> Self:
        self._keep_moments(axes.rows, axes.mean, axes.total, dtype)
        count, freedom = self._count_to_keep(axes), max(axes.rows - 1, 1)
        squares, directions = axes.squares[:count], axes.directions[:count]
        self.components_ = np.ascontiguousarray(_axes.oriented(directions), dtype)
        self.explained_variance_ = (squares / freedom).astype(dtype)
        self.explained_variance_ratio_ = (squares / (axes.total or 1)).astype(dtype)
        self.singular_values_ = np.sqrt(squares).astype(dtype)
        self.n_components_ = count
        left_out = min(axes.rows, len(axes.mean)) - count
        rest = max(axes.total - float(squares.sum()), 0.0)
        self.noise_variance_ = rest / freedom / left_out if left_out else 0.0
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _stacked(parts: list[Matrix]) -> Matrix:
    """A copy, which the model may keep."""
    if any(map(sp.issparse, parts)):
        return as_matrix(sp.vstack([sp.csr_array(part) for part in parts]).copy(), scan=False)
    return np.vstack(parts)
