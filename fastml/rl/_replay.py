"""A run that learns from stored transitions, which the agent keeps as `replay_`."""

from typing import Any

import numpy as np

from fastml.rl._neural_run import NeuralRun
from fastml.rl._run import Job


class ReplayRun(NeuralRun):
    """`replay` is the kernels' ring. A subclass sets `update_seconds`, a guess at an update's time.

    The agent has the parameters `buffer_size`, `warmup_steps` and `train_every`.
    """

    cure = "lower warmup_steps"
    update_seconds: float

    def __init__(self, agent: Any, job: Job) -> None:
        earlier = job.earlier.get("replay_") or {}
        super().__init__(agent, job, masks="next_masks" in earlier)
        count = len(earlier.get("rewards", ()))
        capacity = int(min(agent.buffer_size, count + job.steps))
        before, after = (np.zeros((capacity, self.layout.size)) for _ in range(2))
        rewards, discounts = np.zeros(capacity), np.zeros(capacity)
        start, end = self.layout.split(before), self.layout.split(after)
        self._columns = {
            "observations": start.features,
            "actions": start.action,
            "rewards": rewards,
            "discounts": discounts,
            "next_observations": end.features,
            **({"next_masks": end.mask} if self.layout.options else {}),
        }
        size = min(count, capacity)
        if size:
            self._refill(
                earlier, (earlier.get("oldest", 0) + np.arange(count - size, count)) % count
            )
        self.replay = self.kernels.Replay(before, after, rewards, discounts, size)
        # Without its earlier transitions, it has to gather some again.
        self.warmup_steps = agent.warmup_steps + (0 if size else job.first_step)
        self._train_every = agent.train_every

    def _refill(self, earlier: dict[str, Any], order: np.ndarray) -> None:
        spaces, count = self.environment.spaces, len(earlier["rewards"])
        counts = {"actions": spaces.n_actions} if spaces.choices else {}
        if self.layout.numbered:
            counts |= dict.fromkeys(("observations", "next_observations"), spaces.n_states)
        for name, column in self._columns.items():
            shape = count, *column.shape[1:]
            values = np.asarray(earlier.get(name, np.ones(shape if name == "next_masks" else 0)))
            if values.shape != shape or not np.isfinite(values).all():
                raise ValueError(f"replay_[{name!r}] must be finite, and of shape {shape}.")
            column[: len(order)] = values[order]
            if name in counts and ((values < 0) | (values >= counts[name])).any():
                raise ValueError(f"replay_[{name!r}] is out of range: there are {spaces}.")

    @property
    def warming_up(self) -> bool:
        return self.job.first_step + self.steps < self.warmup_steps

    def _begin_stage(self) -> int:
        seconds = self.network._graph.step_seconds(1)
        if self.warming_up:
            self.pacer = self.job.pacer(seconds)
            return self.warmup_steps - self.job.first_step
        self.pacer = self.job.pacer(seconds + self.update_seconds / self._train_every)
        return self.job.steps

    def _publish(self, agent: Any, final: bool) -> None:
        super()._publish(agent, final)
        size = self.replay.size
        columns = {name: column[:size] for name, column in self._columns.items()}
        agent.replay_ = columns if final else {name: each.copy() for name, each in columns.items()}
        agent.replay_["oldest"] = (self.replay.newest + 1) % max(size, 1)
