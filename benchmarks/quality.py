"""How well the agents learn Gymnasium's environments with their default settings."""

from functools import partial

import numpy as np

from benchmarks.scoreboard import Job, Scoreboard, Skipped
from fastml import rl

SEEDS, EPISODES = 5, 100

# name: (agent, environment, steps, the mean return to reach)
GOALS = {
    "sac_pendulum": (rl.SAC, "Pendulum-v1", 15_000, -200),
    "ppo_pendulum": (rl.PPO, "Pendulum-v1", 300_000, -200),
    "ppo_cart_pole": (rl.PPO, "CartPole-v1", 200_000, 475),
    "ppo_acrobot": (rl.PPO, "Acrobot-v1", 200_000, -100),
}


def learning(name: str, board: Scoreboard) -> None:
    try:
        import gymnasium
    except ModuleNotFoundError as error:
        raise Skipped(error) from error
    kind, task, steps, goal = GOALS[name]
    env = gymnasium.make(task)
    agents = (kind(random_state=seed).fit(env, steps) for seed in range(SEEDS))
    means = [rl.evaluate(agent, env, EPISODES, random_state=SEEDS).mean() for agent in agents]
    figure = f"median return after {steps:,} steps ({min(means):.0f} to {max(means):.0f})"
    board.at_least(name, figure, np.median(means), goal, "{:.0f}".format)


JOBS: dict[str, Job] = {f"quality_{name}": partial(learning, name) for name in GOALS}
