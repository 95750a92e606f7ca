"""A graph convolutional network; `fastml.reference.unsupervised.propagation` states the model."""

from itertools import chain, pairwise
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval

from fastml._fitting import stopping, units
from fastml._fitting.arguments import require_counts
from fastml._fitting.arrays import checked_array
from fastml._fitting.atomic import atomic_fit, atomic_reads
from fastml._fitting.blocks import in_blocks
from fastml._fitting.estimator import Estimator
from fastml._fitting.inputs import Matrix, as_matrix, check_X
from fastml._fitting.progress import Progress
from fastml._fitting.targets import encode_labels, find_classes
from fastml._storage import needed, optional, private
from fastml.nn._data import network_dtype
from fastml.nn._prediction import overflowed
from fastml.nn.graph.weights import random_matrix
from fastml.runtime import blas, streams
from fastml.semisupervised import _graphs
from fastml.semisupervised._checks import fitted_rows, labelled_rows
from fastml.semisupervised._convolution import Layers, Objective, attached_logits, outputs
from fastml.semisupervised._descent import Descent


@atomic_reads
class GraphConvClassifier(ClassifierMixin, Estimator):
    """Labels the nodes of a graph from their features and their neighbours'. -1 is "no label".

    Each layer is relu(S H W + b), where S is the adjacency with a loop at every node, divided by
    the roots of the degrees at both ends. An epoch is one step of Adam on all labelled nodes.

    Parameters
    ----------
    hidden_layer_sizes : int or tuple of int, default=(64,)
    n_neighbors : int, default=7
        For the graph that is built if none is given. A fitted row counts as its own nearest.
    dropout : float, default=0.5
        The share of each hidden layer's outputs that a step zeroes.
    alpha : float, default=5e-4
        The mean log loss gains alpha / 2 times the sum of the squared weights.
    learning_rate : float, default=0.01
    epochs : int, default=200
    n_iter_no_change, tol : default=10 and 1e-4
        With `y_val`, stop once its loss has not fallen by `tol` for so many epochs.
    dtype : {"float32", "float64"}, default="float32"
    random_state : int, RandomState or None, default=None
    n_jobs : int or None, default=None
        The most threads to use; None for all cores. It never changes a result.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    X_ : array or CSR matrix of shape (n_samples, n_features)
    classes_ : ndarray of shape (n_classes,)
    label_distributions_ : ndarray of shape (n_samples, n_classes)
    transduction_ : ndarray of shape (n_samples,)
        The label of each fitted node.
    coefs_, intercepts_ : list of ndarray
        Each layer's W, shaped (in, out), and b.
    loss_curve_, validation_loss_curve_ : list of float
        The log loss of each epoch. The second is None without `y_val`.
    n_iter_ : int
    """

    _parameter_constraints: ClassVar[dict] = {
        "hidden_layer_sizes": [Integral, list, tuple],
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "dropout": [Interval(Real, 0, 1, closed="left")],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "epochs": [Interval(Integral, 1, None, closed="left")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state", np.random.Generator],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }
    _stores = (
        *needed("n_features_in_:d classes_:c coefs_:l intercepts_:l"),
        *optional("X_:nd label_distributions_:nc transduction_:n"),
        *optional("loss_curve_ validation_loss_curve_ n_iter_"),
        private("neighbour count", "_k"),
        private("inverse root degrees", "_roots", axes="n"),
        private("hidden activations", "_hidden"),
    )

    def __init__(
        self,
        hidden_layer_sizes: Any = (64,),
        *,
        n_neighbors: int = 7,
        dropout: float = 0.5,
        alpha: float = 5e-4,
        learning_rate: float = 0.01,
        epochs: int = 200,
        n_iter_no_change: int = 10,
        tol: float = 1e-4,
        dtype: DTypeLike = "float32",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.hidden_layer_sizes, self.n_neighbors = hidden_layer_sizes, n_neighbors
        self.dropout, self.alpha, self.learning_rate = dropout, alpha, learning_rate
        self.epochs, self.n_iter_no_change, self.tol = epochs, n_iter_no_change, tol
        self.dtype, self.random_state = dtype, random_state
        self.n_jobs, self.verbose = n_jobs, verbose

    @atomic_fit
    def fit(
        self, X: ArrayLike, y: ArrayLike, adjacency: Any = None, *, y_val: ArrayLike | None = None
    ) -> Self:
        """Label every row of X. `adjacency[i, j]` is the weight of node j in the sum at node i.

        `y_val` is like `y`, with labels at other nodes. They stop the fit at its best epoch.
        """
        dtype, hidden = network_dtype(self.dtype), require_counts(self, "hidden_layer_sizes")
        self.X_ = nodes = check_X(self, X, reset=True, dtypes=(dtype,))
        known = [labelled_rows(y, nodes.shape[0])]
        self.classes_ = find_classes(known[0][1])
        if y_val is not None:
            known.append(labelled_rows(y_val, nodes.shape[0], "y_val"))
        codes = [
            (rows, encode_labels(labels, self.classes_, name))
            for (rows, labels), name in zip(known, ("y", "y_val"), strict=False)
        ]
        self._k = int(self.n_neighbors) if adjacency is None else None
        S, self._roots = self._normalised(nodes, adjacency)
        objectives = [Objective(S, nodes, *part, len(hidden) + 1, self.n_jobs) for part in codes]
        with blas.single_threaded(), np.errstate(all="ignore"):
            layers = self._train((nodes.shape[1], *hidden, len(self.classes_)), dtype, *objectives)
            *self._hidden, logits = outputs(S, nodes, layers, self.n_jobs)
        if not np.isfinite(logits).all():
            raise stopping.diverged(self.n_iter_)
        self.coefs_, self.intercepts_ = map(list, zip(*layers, strict=True))
        self.label_distributions_ = softmax(logits, axis=1)
        self.transduction_ = self.classes_[logits.argmax(axis=1)]
        if cause := units.odd_units(self, nodes, None):
            chosen = units.probed_rows(len(codes[0][0]), nodes.size // nodes.shape[0])
            rows, targets = (part[chosen] for part in codes[0])
            probe = units.Probe(nodes[rows], targets, logits[rows].argmax(axis=1))
            units.warn_if_defeated(self, cause, probe)
        return self

    def predict_proba(self, X: ArrayLike, adjacency: Any = None) -> np.ndarray:
        """The probabilities at the nodes of any graph.

        Without `adjacency`, each row is joined to its nearest fitted rows. A model that was given
        its graph has no such rule, and then takes only the fitted X.
        """
        self._require_fitted()
        dtype = self._roots.dtype
        nodes, layers = check_X(self, X, reset=False, dtypes=(dtype,)), self._layers(dtype)
        if adjacency is None and self._k is None:
            return self._transduced(nodes)
        with blas.single_threaded(), np.errstate(all="ignore"):
            if adjacency is None:
                logits = self._attached(nodes, layers)
            else:
                S, _ = self._normalised(nodes, adjacency)
                logits = outputs(S, nodes, layers, self.n_jobs)[-1]
        if not np.isfinite(logits).all():
            raise overflowed(dtype)
        return softmax(logits, axis=1)

    def predict(self, X: ArrayLike, adjacency: Any = None) -> np.ndarray:
        """The likeliest class of each row, as in `predict_proba`."""
        apart = adjacency is None and self.__dict__.get("_k")  # each row is attached by itself
        classes = len(self.classes_) if apart else 0
        best = in_blocks(lambda rows: self.predict_proba(rows, adjacency).argmax(1), X, classes)
        return np.asarray(self.classes_)[best]

    def _normalised(self, X: Matrix, adjacency: Any) -> tuple[sp.csr_array, np.ndarray]:
        """S, and 1 / sqrt(degree) of each node."""
        if adjacency is None:
            graph = _graphs.neighbour_graph(X, X, self.n_neighbors, self.n_jobs)
            graph = graph.maximum(graph.T)
        else:
            graph = _graphs.check_weights(adjacency, (X.shape[0], X.shape[0]), "adjacency")
        graph = _graphs.with_loops(sp.csr_array(graph))
        roots = _graphs.inverse_roots(graph @ np.ones(X.shape[0]))
        return _graphs.scaled(graph, roots, roots).astype(X.dtype), roots.astype(X.dtype)

    def _train(
        self, sizes: tuple, dtype: np.dtype, training: Objective, held_out: Objective | None = None
    ) -> Layers:
        rng = np.random.default_rng(streams.key_from(self.random_state))
        starts = (random_matrix(shape, None, None).initial(rng, shape) for shape in pairwise(sizes))
        first = [(np.asarray(W, dtype), np.zeros(np.shape(W)[1], dtype)) for W in starts]
        adam = Descent(list(chain(*first)), self.learning_rate)
        best = layers = list(zip(adam.weights[::2], adam.weights[1::2], strict=True))
        plateau = stopping.Plateau(self.tol, self.n_iter_no_change)
        losses: list[float] = []
        held_out_losses: list[float] = []
        with Progress(self.verbose, self.epochs) as progress:
            while len(losses) < self.epochs and not plateau.reached:
                loss, gradients = training.loss_and_gradients(layers, self.dropout, rng)
                losses.append(loss)
                for (W, _), (gradient, _) in zip(layers, gradients, strict=True):
                    gradient += self.alpha * W
                if not (adam.step(chain(*gradients)) and np.isfinite(loss)):
                    raise stopping.diverged(len(losses))
                if held_out:
                    held_out_losses.append(held_out.loss(layers))
                    if plateau.update(held_out_losses[-1]):
                        best = [(W.copy(), b.copy()) for W, b in layers]
                progress.show(loss=loss)
                progress.advance()
        stopping.warn_if_blown_up(losses[-1], np.log(sizes[-1]))
        self.loss_curve_, self.validation_loss_curve_ = losses, held_out_losses or None
        self.n_iter_ = len(losses)
        return [(W.copy(), b.copy()) for W, b in best]

    def _layers(self, dtype: np.dtype) -> Layers:
        sizes = self.n_features_in_, *(H.shape[1] for H in self._hidden), len(self.classes_)
        if not len(self.coefs_) == len(self.intercepts_) == len(sizes) - 1:
            raise ValueError(f"coefs_ and intercepts_ must each hold {len(sizes) - 1} arrays.")
        return [
            (
                checked_array(self, "coefs_", shape, dtype=dtype, at=at),
                checked_array(self, "intercepts_", shape[1:], dtype=dtype, at=at),
            )
            for at, shape in enumerate(pairwise(sizes))
        ]

    def _attached(self, X: Matrix, layers: Layers) -> np.ndarray:
        fitted, k = as_matrix(fitted_rows(self), (X.dtype,), name="X_"), self._k or 0
        if fitted.shape[0] != len(self._roots):
            raise ValueError(f"X_ must have the {len(self._roots)} fitted rows; fit again.")
        graph = _graphs.neighbour_graph(X, fitted, k, self.n_jobs)
        edges = _graphs.scaled(graph, np.full(X.shape[0], (k + 1) ** -0.5), self._roots)
        inputs = [fitted, *self._hidden]
        return attached_logits(edges.astype(X.dtype), 1 / (k + 1), X, inputs, layers, self.n_jobs)

    def _transduced(self, X: Matrix) -> np.ndarray:
        fitted = fitted_rows(self)
        if X.shape != fitted.shape or (fitted != X).sum():
            raise ValueError(
                "The model was fitted on a given graph, so other rows need theirs: call "
                "predict(X, adjacency). The fitted nodes' labels are in transduction_."
            )
        shape = X.shape[0], len(self.classes_)
        return checked_array(self, "label_distributions_", shape, dtype=X.dtype).copy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
