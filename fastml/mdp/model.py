"""A finite Markov decision process."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from fastml._fitting.arguments import require_number
from fastml._fitting.sparse import check_structure
from fastml._storage import Stored, needed
from fastml.kernels.jit import frozen
from fastml.kernels.mdp.simulation import Simulator
from fastml.kernels.scan import all_finite
from fastml.mdp import _formats, _frames, _inputs, _outcomes, _wrappers
from fastml.mdp._names import Names, listed
from fastml.mdp._problem import Problem


class MDP(Stored):
    """States, actions, the probabilities of the next state, rewards and a discount.

    Parameters
    ----------
    transitions : array of shape (S, A, S), or sparse of shape (S * A, S) with row `s * A + a`
        Past 4 MB it is not copied, and must not be changed afterwards.
    rewards : array of shape (S, A) or (S,), or of the shape of `transitions`
        A reward of -inf makes an action unavailable.
    discount : float in [0, 1]
    available : booleans of shape (S, A), optional
        The transitions and rewards of unavailable actions are ignored.
    terminal : booleans of shape (S,), or states, optional
        A terminal state pays its own reward once, and nothing follows.
    start : a state, or probabilities of shape (S,), optional
        Where simulations begin; uniform by default.
    states, actions : sequences of names, optional

    Attributes
    ----------
    n_states, n_actions : int
    rewards : ndarray of shape (S, A)
        The expected rewards; -inf where an action is unavailable.
    available, terminal, start : ndarray
    max_steps : int or None
        The time limit of the environment, after `from_gymnasium`. Solvers ignore it.
    """

    _stores = needed(
        "transitions rewards discount terminal start states actions outcomes max_steps"
    )
    _not_stored = (
        *("_rows", "_rewards", "_discount", "_terminal", "_start", "_states", "_actions"),
        *("_entry_rewards", "_ends", "_planned"),
    )
    _signs_of_fit = ("transitions", "rewards")

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        discount: float,
        available: ArrayLike | None = None,
        terminal: Any = None,
        start: Any = None,
        *,
        states: Iterable | None = None,
        actions: Iterable | None = None,
    ) -> None:
        self._discount = discount
        self.max_steps: int | None = None
        require_number(self, "discount", at_least=0, at_most=1)
        self._discount = float(discount)
        self._rows = _inputs.transition_rows(transitions)
        pairs, count = self._rows.shape
        self._states = Names("state", count, states)
        self._actions = Names("action", pairs // count, actions)
        self._ends: np.ndarray | None = None  # for each entry, whether it ends the episode

        names = self._states, self._actions
        if hasattr(transitions, "columns"):
            self._rows = _inputs.transition_rows(
                _frames.by_pair(transitions, "transitions", *names)
            )
        by_pair = getattr(rewards, "shape", None) in ((pairs, count), (pairs,))
        rewards = (_frames.by_pair if by_pair else _frames.by_state)(rewards, "rewards", *names)
        available = _frames.by_state(available, "available", *names)
        start = _frames.by_state(start, "start", *names)
        if hasattr(terminal, "iloc") and set(terminal) <= {0, 1}:  # flags, rather than states
            terminal = _frames.by_state(terminal, "terminal", *names)
        self._terminal = _inputs.state_mask(terminal, self._states)
        self._start = _inputs.start_distribution(start, self._states)
        self._set_rewards(rewards, _inputs.action_mask(available, (count, pairs // count)))
        self._planned = self._plan(self._rows)
        self._check_probabilities()

    @classmethod
    def from_gymnasium(cls, env: Any, discount: float) -> Self:
        """From an environment that publishes its table `P`, as the toy-text ones do.

        It keeps the numbers of states and actions and the start distribution, and nothing follows
        an outcome that is marked as terminated. Time limits, `TransformReward` and `ClipReward`
        are applied; any other wrapper that may change what the environment does is refused.
        """
        shape, (pairs, successors, chances, rewards, ends), start = _formats.gymnasium_outcomes(env)
        model = cls._of_outcomes(shape, pairs, successors, chances, rewards, ends, discount, start)
        model.max_steps = _wrappers.time_limit(env) or getattr(env.spec, "max_episode_steps", None)
        return model

    @classmethod
    def from_toolbox(cls, P: Any, R: Any, discount: float, **options: Any) -> Self:
        """From the MDP Toolbox's layout. The `options` are those of `MDP`.

        P is (A, S, S), or a list of A sparse matrices. R is (S, A), (S,), or laid out as P is.
        """
        states = options["states"] = listed(options.get("states"), "state")
        rewards = _formats.by_state(R, "R", states) if _formats.is_by_action(R) else R
        return cls(_formats.by_state(P, "P", states), rewards, discount, **options)

    @classmethod
    def _of_outcomes(
        cls,
        shape: tuple[int, int],
        pairs: Any,
        successors: Any,
        probabilities: Any,
        rewards: Any,
        ends: Any,
        discount: float,
        start: Any = None,
        available: Any = None,
    ) -> Self:
        """From arrays with an entry for each outcome of a pair `s * A + a`."""
        order, size = np.argsort(pairs, kind="stable"), shape[0] * shape[1]
        starts = np.append(0, np.bincount(pairs, minlength=size).cumsum())
        rows = sp.csr_array((probabilities[order], successors[order], starts), (size, shape[0]))
        expected = np.bincount(pairs, probabilities * rewards, size).reshape(shape)
        model = cls(rows, expected, discount, available, start=start)
        model._set_outcomes(np.asarray(rewards[order], float), np.asarray(ends[order], bool))
        return model

    def _attributes_to_store(self) -> dict[str, Any]:
        """Plain data, from which the same process is built again with all the usual checks."""
        dense_shape = self.n_states, self.n_actions, self.n_states
        return super()._attributes_to_store() | {
            "transitions": self._rows
            if sp.issparse(self._rows)
            else self._rows.reshape(dense_shape),
            "rewards": self._rewards,
            "discount": self._discount,
            "terminal": self._terminal,
            "start": self._start,
            "states": self.states if self._states.given else None,
            "actions": self.actions if self._actions.given else None,
            "outcomes": (self._entry_rewards, self._ends),
        }

    def _take_attributes(self, attributes: dict[str, Any]) -> None:
        outcomes = attributes.pop("outcomes")
        names = "transitions", "rewards", "discount", "terminal", "start", "states", "actions"
        MDP.__init__(self, **{name: attributes.pop(name) for name in names})
        if any(part is not None and part.size != self._rows.size for part in outcomes):
            raise ValueError("The MDP's outcomes do not match its transitions.")
        self._set_outcomes(*outcomes)
        super()._take_attributes(attributes)

    def _set_outcomes(self, rewards: np.ndarray | None, ends: np.ndarray | None) -> None:
        """Each entry's own reward, and whether it ends the episode."""
        rows, self._entry_rewards, self._ends, ending = self._rows, rewards, ends, None
        if ends is not None:
            ending = np.diff(np.r_[0, np.cumsum(ends & (rows.data > 0))][rows.indptr]) > 0
            going = np.where(ends, 0.0, rows.data)
            rows = sp.csr_array((going, rows.indices, rows.indptr), rows.shape)
        self._planned = self._plan(rows, ending)

    @property
    def n_states(self) -> int:
        return self._states.count

    @property
    def n_actions(self) -> int:
        return self._actions.count

    @property
    def states(self) -> Sequence:
        """The names, or else the numbers."""
        return self._states.items

    @property
    def actions(self) -> Sequence:
        return self._actions.items

    @property
    def discount(self) -> float:
        return self._discount

    @property
    def transitions(self) -> sp.csr_array:
        """A copy, of shape (S * A, S). A row lacks the probability that the episode ends."""
        return self._problem().sparse_rows()

    @property
    def rewards(self) -> np.ndarray:
        return frozen(self._rewards)

    @property
    def available(self) -> np.ndarray:
        return frozen(self._rewards > -np.inf)

    @property
    def terminal(self) -> np.ndarray:
        return frozen(self._terminal)

    @property
    def start(self) -> np.ndarray:
        return frozen(self._start)

    def __repr__(self) -> str:
        return f"MDP({self.n_states} states, {self.n_actions} actions, discount={self.discount})"

    def _plan(self, rows: Any, ending: np.ndarray | None = None) -> Problem:
        averaging = _outcomes.averaging(self._rows, self._entry_rewards, self._rewards)
        return Problem(rows, self._rewards, self._terminal, self._discount, ending, None, averaging)

    def _problem(self, n_jobs: int | None = 1) -> Problem:
        if sp.issparse(self._rows):  # its indices may be the caller's, and so have changed
            check_structure(self._rows, "transitions", n_jobs)
        return self._planned

    def _simulator(self) -> Simulator:
        self._problem()
        outcomes = self._rows, self._entry_rewards, self._ends
        return _outcomes.simulator(*outcomes, self._rewards, self._terminal, self._start)

    def _describe(self, row: Any) -> str:
        state, action = divmod(int(row), self.n_actions)
        return f"{self._states.describe(state)}, {self._actions.describe(action)}"

    def _set_rewards(self, given: Any, available: np.ndarray) -> None:
        rewards, self._entry_rewards = _outcomes.expected_rewards(given, self._rows)
        if available.all() and all_finite(rewards, n_jobs=None):
            self._rewards = rewards
            return
        available &= rewards != -np.inf
        if not available.all():
            stuck = ~available.any(axis=1)
            if (lost := np.flatnonzero(stuck & ~self._terminal)).size:
                raise ValueError(
                    f"No action is available in {self._states.describe(lost[0])}; "
                    "give it one, or make it terminal."
                )
            available[stuck] = True  # a terminal state still pays
            rewards[stuck] = np.where(rewards[stuck] == -np.inf, 0, rewards[stuck])
            rewards[~available] = -np.inf
        if not (finite := rewards < np.inf).all():
            row = finite.argmin()
            raise ValueError(
                f"The reward of {self._describe(row)} is {rewards.flat[row]}; it must be finite."
            )
        self._rewards = rewards

    def _check_probabilities(self) -> None:
        least, most = self._planned.survey[:2]
        if max(1 - least, most - 1) <= _inputs.SUM_TOLERANCE:
            return
        rows = self._planned.sparse_rows(canonical=False)
        if not (sound := (rows.data >= 0) & (rows.data < np.inf)).all():
            row = np.searchsorted(rows.indptr, sound.argmin(), "right") - 1
            fault = f"include {rows.data[sound.argmin()]:.9g}, but must lie in [0, 1]"
        else:
            sums = rows @ np.ones(self.n_states)
            errors = np.where(self._planned.live, abs(sums - 1), 0)
            row = np.argmax(errors >= min(errors.max(), _inputs.SUM_TOLERANCE))
            fault = f"sum to {sums[row]:.9g}, not 1"
            fault += "" if sums[row] else "; mark the action unavailable or the state terminal"
        raise ValueError(f"The transition probabilities of {self._describe(row)} {fault}.")
