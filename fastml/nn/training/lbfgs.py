"""Full-batch training by SciPy's L-BFGS, for the MLP's `solver="lbfgs"`."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from fastml._fitting import stopping
from fastml._fitting.progress import Progress
from fastml.nn._data import Examples
from fastml.nn.graph.binding import TrainingState
from fastml.nn.network import Network
from fastml.nn.training.checkpoints import Checkpoint, Checkpoints
from fastml.nn.training.history import History
from fastml.nn.training.session import Session
from fastml.nn.training.trainer import TrainingSettings

_CHUNK_SAMPLES = 512  # the gradient is summed over chunks, so memory does not grow with the rows


class FullBatchTrainer:
    """As `Trainer`, with an iteration for an epoch. Trial points go into a copy of the network."""

    def __init__(
        self,
        network: Network,
        history: History,
        examples: Examples,
        settings: TrainingSettings,
        calls: int,
    ) -> None:
        self.checkpoints, self._weights = Checkpoints(network, False), network._weights
        self._history, self._settings, self._calls = history, settings, calls
        # Never in bfloat16, since a line search needs a smooth objective.
        self._trial, samples = network.astype(network._real), len(examples.rows)
        self._gradient, self._decaying = (network._weights.zeros_like() for _ in range(2))
        for name, weight in network._graph.weights.items():
            self._decaying.packed(name)[:] = weight.decays
        capacity, model = (
            min(samples, _CHUNK_SAMPLES),
            self._trial._model(TrainingState(self._gradient)),
        )
        self._session = Session(model, capacity, settings.n_jobs)

        weights = np.ones(samples) if examples.sample_weight is None else examples.sample_weight
        self._total = weights.sum()
        self._chunks = [
            (examples._replace(rows=rows), weights[rows].sum() / self._total)
            for rows in np.array_split(np.flatnonzero(weights), -(-samples // capacity))
            if len(rows)
        ]

    def fit(self, callback: Callable[[Checkpoint], bool] | None) -> bool:
        settings, iterations, stopped = self._settings, 0, False

        def accept(intermediate_result: OptimizeResult) -> None:  # SciPy goes by this name
            nonlocal iterations, stopped
            iterations += 1
            self._mark(intermediate_result, iterations)
            bar.advance()
            if stopped := bool(callback and callback(self.checkpoints.copy())):
                raise StopIteration

        options = {"maxiter": settings.epochs, "maxfun": self._calls, "gtol": settings.tol}
        with Progress(settings.verbose, settings.epochs, "iteration") as bar:
            start = self._weights.flat.astype(np.float64)
            result = minimize(
                self._objective,
                start,
                method="L-BFGS-B",
                jac=True,
                callback=accept,
                options=options,
            )
        if stopped:
            return True
        self._mark(result, result.nit)
        if result.nit >= settings.epochs:
            stopping.warn_not_converged("max_iter", settings.epochs)
        elif result.nfev > self._calls:
            stopping.warn_not_converged("max_fun", self._calls)
        elif not result.success and not result.nit:
            raise stopping.diverged(1)
        return True

    def _mark(self, result: OptimizeResult, iterations: int) -> None:
        if not (
            np.isfinite(result.fun) and np.abs(result.x).max() < np.finfo(self._weights.dtype).max
        ):
            raise stopping.diverged(iterations + 1)
        self.checkpoints.set_aside()
        self._weights.assign(result.x)
        self.checkpoints.mark(self._history, iterations, float(result.fun))

    @np.errstate(all="ignore")
    def _objective(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        settings, gradient = self._settings, self._gradient.flat
        self._trial._weights.flat[:] = point
        slope = settings.l2 / self._total * self._decaying.flat * point
        loss = float((slope * point).sum()) / 2
        for chunk, share in self._chunks:
            gradient[:] = 0  # a sparse batch writes only the rows that it uses
            loss += share * settings.loss_scale * self._session.mean_loss(chunk, training=True)
            slope += share * settings.loss_scale * gradient
        return loss, slope
