"""Parallel simulations of a bandit policy."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml._fitting.progress import Pacer, Progress
from fastml.kernels.rl import bandits as kernels
from fastml.kernels.rl.bandits import Policy, Runs
from fastml.rl._numbers import checked_count
from fastml.runtime import cost, team
from fastml.runtime.streams import draw

# Runs in a block: enough to repay entering a vector loop, and few enough for ten arms to fit L1.
_BLOCK_RUNS = 64
_DEFAULT_RUNS = 100
_DEFAULT_POINTS = 1000


class Regret(NamedTuple):
    """The outcome of a bandit's simulation.

    Attributes
    ----------
    steps : array of shape (points,)
        The number of pulls at each point of the curves.
    curves : array of shape (runs, points)
        Each run's regret by then: the sum over its pulls of the best mean less the pulled arm's.
    counts : array of shape (runs, n_arms)
        How often each run pulled each arm.
    """

    steps: np.ndarray
    curves: np.ndarray
    counts: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        """The mean curve, which estimates the expected regret."""
        return self.curves.mean(axis=0)


def checked_arms(
    arms: int, means: ArrayLike, std: ArrayLike | None, runs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The means as (runs, arms), and the deviations as (arms,), or empty for Bernoulli arms."""
    means = np.asarray(means, np.float64)
    if runs is None:
        runs = len(means) if means.ndim == 2 else _DEFAULT_RUNS
    runs = checked_count("runs", runs)
    if means.shape not in ((arms,), (runs, arms)):
        raise ValueError(
            f"means has shape {means.shape}; give one for each arm, as ({arms},), "
            f"or for each run and arm, as ({runs}, {arms})."
        )
    if std is None:
        wanted = "Bernoulli arms need 0 to 1, so pass std for Gaussian ones"
        _require_arms("mean", means, (means >= 0) & (means <= 1), wanted)
        return np.broadcast_to(means, (runs, arms)), np.empty(0)
    if np.shape(std) not in ((), (arms,)):
        raise ValueError(f"std has shape {np.shape(std)}; give one number, or {arms} of them.")
    std = np.full(arms, std, np.float64)
    _require_arms("mean", means, np.isfinite(means), "it must be finite")
    _require_arms("std", std, np.isfinite(std) & (std >= 0), "it must be finite and at least 0")
    return np.broadcast_to(means, (runs, arms)), std


def simulate(
    policy: Policy,
    exploration: Callable[[np.ndarray], np.ndarray],
    initial_value: float,
    means: np.ndarray,
    std: np.ndarray,
    *,
    steps: int,
    every: int | None,
    key: int,
    n_jobs: int | None,
    verbose: int,
) -> Regret:
    steps, (runs, arms) = checked_count("steps", steps), means.shape
    every = -(-steps // _DEFAULT_POINTS) if every is None else checked_count("every", every)
    marks = np.append(np.arange(every, steps, every), steps)
    seconds_per_step = cost.seconds(values=2 * means.size)
    threads = min(runs, team.threads_for(n_jobs, steps * seconds_per_step))
    blocks = _blocks(means, initial_value, len(marks), key, min(_BLOCK_RUNS, -(-runs // threads)))

    def play(span: slice, table: np.ndarray, member: team.Member) -> None:
        own = Runs(*(field[member.share(len(field))] for field in blocks))
        width = own.keys.shape[1]
        keys, work = np.empty(width, np.uint64), np.empty((2 * arms + kernels.EXTRA_ROWS, width))
        kernels.play(policy, table, span.start, every, std, own, keys, work)

    with Progress(verbose, steps, "step") as progress:
        # A draw from a posterior takes ten times as long as a plain score.
        for span in Pacer(10 * seconds_per_step).slices(steps):
            team.run(partial(play, span, exploration(np.arange(span.start, span.stop))), threads)
            progress.advance(span.stop - span.start)
    counts = blocks.counts.transpose(0, 2, 1).reshape(-1, arms).astype(np.int64)
    return Regret(marks, blocks.curves.reshape(-1, len(marks))[:runs], counts[:runs])


def _blocks(means: np.ndarray, initial_value: float, points: int, key: int, width: int) -> Runs:
    """The last block is filled up with runs that nobody reads."""
    numbers = np.arange(-(-len(means) // width) * width).reshape(-1, width)
    means = np.ascontiguousarray(means[numbers % len(means)].transpose(0, 2, 1))
    return Runs(
        keys=np.array([[draw(key, run) for run in block] for block in numbers.tolist()], np.uint64),
        means=means,
        counts=np.zeros(means.shape),
        values=np.full(means.shape, initial_value),
        gaps=means.max(axis=1, keepdims=True) - means,
        regret=np.zeros(numbers.shape),
        curves=np.empty((*numbers.shape, points)),
    )


def _require_arms(name: str, values: np.ndarray, valid: np.ndarray, wanted: str) -> None:
    if not valid.all():
        place = tuple(np.argwhere(~valid)[0])
        raise ValueError(f"The {name} of arm {place[-1]} is {values[place]}; {wanted}.")
