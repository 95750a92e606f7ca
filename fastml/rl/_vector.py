"""A Gymnasium vector environment as the copies that gather a rollout."""

from typing import Any

import numpy as np

from fastml.kernels.rl.learners import BEGUN, SILENT
from fastml.kernels.rl.worlds import RUNNING, TERMINATED, TRUNCATED
from fastml.rl._mask_reader import MaskReader
from fastml.rl._masks import leaves_nothing
from fastml.rl._neural_run import NeuralRun

NEXT_STEP, SAME_STEP, DISABLED = _MODES = "NextStep", "SameStep", "Disabled"


class VectorCopies:
    """As `Copies`. All step at once, so a goal may be passed by less than a step for each.

    When an episode ends, the next one's first observation comes in the next step, whose action is
    ignored; or in the same step, with the last one in `info`; or when it is asked for.
    """

    occupy_environment = False  # nothing else in this package takes a vector environment

    def __init__(self, run: NeuralRun, collectors: list, key: int) -> None:
        self._env = env = run.environment.vector
        self._agent, self._collectors, self._spaces = run.agent, collectors, run.environment.spaces
        self._respond_to_all, self._offered = run.kernels.respond_to_all, run.offered
        self._mode = _autoreset_mode(env)
        self._masks = MaskReader(env, self._spaces) if run.environment.masks else None
        self._rows = np.zeros((env.num_envs, run.layout.size))
        self._row, self._seed = run.layout.split(self._rows), key >> 33
        self._totals = np.zeros(env.num_envs)
        self._ended: list[np.ndarray] = []
        self._running: np.ndarray | None = None
        self.steps, self.masked = 0, False

    def ended(self) -> list[np.ndarray]:
        return self._ended

    def rewind(self) -> None:
        for collector in self._collectors:
            collector.rewind()
        if self._running is None:
            self._running = np.ones(len(self._rows), bool)
            seen, info = self._env.reset(seed=self._seed)
            self._show(seen, info, self._running)
        self._tell(np.where(self._running, BEGUN, SILENT))

    def advance(self, goal: int, episodes: int | None) -> None:
        while self.steps < goal:
            self._step()

    def _step(self) -> None:
        spaces, acted, signals = self._spaces, self._running, self._row.action
        assert acted is not None
        actions = spaces.decode_actions(signals if spaces.controls else signals[:, 0])
        seen, rewards, terminated, truncated, info = self._env.step(actions)
        rewards = np.where(acted, np.asarray(rewards, np.float64), 0)
        if not np.isfinite(rewards).all():
            raise ValueError(
                f"The environment returned the rewards {rewards}; they must be finite."
            )
        events = np.where(terminated, TERMINATED, np.where(truncated, TRUNCATED, RUNNING))
        events[~acted] = BEGUN
        ended = acted & (events != RUNNING)
        self._totals += rewards
        self.steps += int(acted.sum())
        if not ended.any():
            self._running = ~ended
            self._show(seen, info, self._running)
            return self._tell(events, rewards)

        self._ended.append(self._totals[ended])
        self._totals[ended] = 0
        if self._mode == SAME_STEP:
            self._show_features(_final_observations(info, ended), ended)
            self._tell(np.where(ended, events, SILENT), rewards)
            self._show(seen, info, acted)
            return self._tell(np.where(ended, BEGUN, events), rewards)
        self._show(seen, info, ~ended)
        self._tell(events, rewards)
        if self._mode == NEXT_STEP:
            self._running = ~ended
            return None
        seen, info = self._env.reset(options={"reset_mask": ended.copy()})
        self._show(seen, info, ended)
        return self._tell(np.where(ended, BEGUN, SILENT))

    def _tell(self, events: np.ndarray, rewards: np.ndarray | None = None) -> None:
        rewards = np.zeros(len(events)) if rewards is None else rewards
        if not self._respond_to_all(self._collectors, self._rows, rewards, events):
            raise self._agent._diverged()

    def _show(self, seen: Any, info: dict, acting: np.ndarray) -> None:
        """Put all copies' observations in their rows, and the masks of those that will act."""
        if isinstance(seen, tuple):  # a Tuple space's batch has an array for each part
            seen = np.column_stack(seen)
        self._show_features(seen, slice(None))
        if not self._masks:
            return
        if not isinstance(info, dict):
            raise TypeError(
                "The vector environment's info must be a dict; leave out DictInfoToList."
            )
        masks, given = self._row.mask, self._masks.read(info)
        masks[acting] = True
        if given is not None:
            for at in np.flatnonzero(acting):
                masks[at] = True if given[at] is None else self._masks.checked(given[at])
            if leaves_nothing(masks[acting], self._spaces.choices).any():
                raise ValueError(
                    "The environment returned a mask that allows no action, though the episode "
                    "goes on."
                )
            self.masked |= not masks[acting].all()
        if len(self._offered):
            states = self._row.features[acting, 0].astype(np.int64)
            np.logical_or.at(self._offered, states, masks[acting])

    def _show_features(self, seen: Any, which: Any) -> None:
        encoded, _ = self._spaces.encode(seen)
        if self._row.numbered:
            self._row.features[which, 0] = encoded
        else:
            self._row.features[which] = self._spaces.features(encoded, np.float64)


def _autoreset_mode(env: Any) -> str:
    """Its attribute comes first: the metadata may be shared with a vector of another mode."""
    mode = getattr(env.unwrapped, "autoreset_mode", env.metadata.get("autoreset_mode"))
    if (name := getattr(mode, "value", mode)) not in _MODES:
        raise ValueError(
            f"{type(env.unwrapped).__name__} has the autoreset mode {mode!r}. Set its "
            "metadata['autoreset_mode'] to the gymnasium.vector.AutoresetMode that it follows."
        )
    return name


def _final_observations(info: dict, ended: np.ndarray) -> list:
    if "final_obs" not in info:
        raise ValueError(
            "The vector environment resets in the same step, but an episode ended without "
            "info['final_obs']."
        )
    return [info["final_obs"][at] for at in np.flatnonzero(ended)]
