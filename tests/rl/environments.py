"""Small environments that the tests of several agents share."""

import gymnasium as gym
import numpy as np

from fastml import mdp


def random_mdp(seed, states=6, actions=3):
    rng = np.random.default_rng(seed)
    available = rng.random((states, actions)) < 0.7
    available[np.arange(states), rng.integers(actions, size=states)] = True
    transitions = rng.dirichlet(np.ones(states), (states, actions))
    rewards = rng.integers(-1, 2, (states, actions))  # with many ties
    return mdp.MDP(transitions, rewards, 0.8, available, terminal=[0])


class Still(gym.Env):
    """One state, in which action a pays rewards[a]."""

    def __init__(self, space=None, rewards=(1.0,), terminates=False):
        space = gym.spaces.Discrete(1) if space is None else space
        self.observation_space, self.action_space = space, gym.spaces.Discrete(len(rewards))
        self.rewards, self.terminates = rewards, terminates
        self.observation = np.zeros(space.shape, space.dtype)[()]

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, self.rewards[action], self.terminates, False, {}
