"""The fast way to nearly right values. Nothing here is trusted: a certificate follows."""

import math
from collections import deque

import numpy as np
import scipy.sparse as sp

from fastml.mdp._problem import Problem
from fastml.mdp._sweeps import Sweeper

# Value iteration goes on while each run of so many sweeps narrows its changes this many times.
_TRIAL_SWEEPS = 6
_BRISK = 4
_HOLDING_SWEEPS = 4

# A round has this many sweeps that follow the policy. They damp the errors that oscillate, and
# leave smooth ones that a few rounds' results can be extrapolated over.
_FOLLOWING = 26
_REMEMBERED_ROUNDS = 4

# After so many rounds without a new least residual, extrapolation rests until there is one.
_PATIENCE = 20
_ROUND_OVERHEAD = 100_000  # its calls from Python, in the unit of `Problem.sweep_work`


class Accelerator:
    """Value iteration while that is brisk, then Gauss-Seidel rounds with Anderson's extrapolation.

    It is done when the range of a sweep's changes is `goal` wide, or as narrow as rounding allows.
    """

    def __init__(
        self,
        problem: Problem,
        values: np.ndarray,
        goal: float,
        n_jobs: int | None,
        caution: float = 1.0,
    ) -> None:
        self._problem, self._goal = problem, goal
        self.sweeper = Sweeper(problem, values, n_jobs)
        self.round_work = (_FOLLOWING + 2) * problem.sweep_work + _ROUND_OVERHEAD
        self._history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_REMEMBERED_ROUNDS)
        self._gram = np.empty((0, 0))  # of the steps in the history
        self._least_residual, self._stalled = math.inf, 0
        self.done = self._iterate_while_brisk(caution)

    @property
    def values(self) -> np.ndarray:
        return self.sweeper.values

    def run(self, rounds: int) -> bool:
        for _ in range(0 if self.done else rounds):
            start = self._extrapolated() if self._stalled < _PATIENCE else self.values.copy()
            self.sweeper.restart(start)
            residual = self._round()
            if not np.isfinite(self.values).all():
                self.sweeper.restart(np.nan_to_num(start, posinf=0, neginf=0))
                break
            self._stalled = 0 if residual < self._least_residual else self._stalled + 1
            self._least_residual = min(self._least_residual, residual)
            noise = self._problem.rounding(self.values) * (1 if self._stalled < _PATIENCE else 100)
            if residual <= max(self._goal - noise, noise):
                self.done = True
                break
            self._remember(start)
        return self.done

    def _iterate_while_brisk(self, caution: float) -> bool:
        problem, sweeper, width = self._problem, self.sweeper, math.inf
        if caution < 1:  # the first changes are too large for any lead, so hold a policy meanwhile
            lower, upper = sweeper.iterate(
                min(_HOLDING_SWEEPS, sweeper.most_per_call), 0, caution=0.0
            )
            if upper - lower <= self._goal:  # the certificate will weigh the other actions
                return True
            sweeper.restart(self.values)
        while True:
            noise = problem.rounding(self.values)
            goal = max(self._goal - 2 * noise, noise)
            lower, upper = sweeper.iterate(
                min(_TRIAL_SWEEPS, sweeper.most_per_call), goal, caution=caution
            )
            if upper - lower <= goal:
                return True
            if not upper - lower < width / _BRISK ** min(1, sweeper.most_per_call / _TRIAL_SWEEPS):
                break
            width = upper - lower
        # From below, a state is drawn to whichever neighbour has heard good news.
        horizon = 1 / max(1 - problem.discount, 1 / problem.n_states)
        with np.errstate(all="ignore"):
            sweeper.restart(np.where(problem.terminal, self.values, self.values + lower * horizon))
        return False

    def _round(self) -> float:
        if sp.issparse(self._problem.rows):
            return self.sweeper.relax(_FOLLOWING)
        lower, upper = self.sweeper.iterate(_FOLLOWING + 2, 0)
        return upper - lower

    def _remember(self, start: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            step = np.subtract(self.values, start, out=start)
            size = _dot(step, step)
        if self._history and not size < self._gram[-1, -1]:  # the policy, and so the map, changed
            self._history.clear()
        self._history.append((self.values.copy(), step))
        kept = len(self._gram) + 1 - len(self._history)
        self._gram = np.pad(self._gram[kept:, kept:], (0, 1))
        earlier = [_dot(other, step) for _, other in [*self._history][:-1]]
        self._gram[-1] = self._gram[:, -1] = [*earlier, size]

    def _extrapolated(self) -> np.ndarray:
        """The blend of the last rounds' results whose blend of steps is the shortest."""
        gram, blend = self._gram, self.values.copy()
        if len(gram) < 2 or not np.isfinite(gram).all():
            return blend
        slopes = gram[-1, -1] - gram[:-1, -1]
        curvature = gram[:-1, :-1] - gram[:-1, -1:] + slopes
        weights, term = np.linalg.lstsq(curvature, slopes, 1e-12)[0], np.empty_like(blend)
        for weight, (result, _) in zip(weights, self._history, strict=False):
            blend += np.multiply(np.subtract(result, self.values, out=term), weight, out=term)
        return blend


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.einsum("i,i", a, b))  # BLAS's sum would depend on its number of threads
