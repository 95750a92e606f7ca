"""Full-batch training by SciPy's L-BFGS, for the MLP's `solver="lbfgs"`."""

import numpy as np
from scipy.optimize import minimize

from fastml._fitting import stopping
from fastml._fitting.progress import Progress
from fastml.nn._data import Examples
from fastml.nn._solver import Settings
from fastml.nn.network import Network

_CHUNK_SAMPLES = 512  # the gradient is summed over chunks, so memory does not grow with the rows


def fit_lbfgs(
    network: Network, examples: Examples, settings: Settings, max_fun: int
) -> tuple[int, float]:
    """Trains `network` in place. Returns the iterations and the final loss."""
    weights, samples = network._weights, len(examples.rows)
    gradient, decaying = weights.zeros_like(), weights.zeros_like()
    for name, weight in network._plan.weights.items():
        decaying.packed(name)[:] = weight.decays
    capacity = min(samples, _CHUNK_SAMPLES)
    session = network._session(weights, (gradient, None, None), capacity, settings.n_jobs)

    sample_weight = np.ones(samples) if examples.sample_weight is None else examples.sample_weight
    total, chunks = sample_weight.sum(), []
    for rows in np.array_split(np.flatnonzero(sample_weight), -(-samples // capacity)):
        if len(rows):
            chunks.append((examples._replace(rows=rows), sample_weight[rows].sum() / total))

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights.flat[:] = point
        slope = settings.l2 / total * decaying.flat * point
        loss = float((slope * point).sum()) / 2
        for chunk, share in chunks:
            loss += share * settings.loss_scale * session.mean_loss(chunk, training=True)
            slope += share * settings.loss_scale * gradient.flat
        return loss, slope

    with Progress(settings.verbose, settings.epochs, "iteration") as bar, np.errstate(all="ignore"):
        result = minimize(
            objective,
            weights.flat.astype(np.float64),
            method="L-BFGS-B",
            jac=True,
            callback=lambda _: bar.advance(),
            options={"maxiter": settings.epochs, "maxfun": max_fun, "gtol": settings.tol},
        )
        weights.flat[:] = result.x
    if not (np.isfinite(result.fun) and np.isfinite(weights.flat).all()):
        raise stopping.diverged(result.nit + 1)
    if result.nit >= settings.epochs:
        stopping.warn_not_converged("max_iter", settings.epochs)
    elif result.nfev > max_fun:
        stopping.warn_not_converged("max_fun", max_fun)
    elif not result.success and not result.nit:
        raise stopping.diverged(1)
    return result.nit, float(result.fun)
