"""Small environments that the tests of several agents share."""

import gymnasium as gym
import numpy as np

from fastml import mdp, rl

CHOOSERS = {
    "q_learning": rl.QLearning(random_state=0),
    "model_based": rl.ModelBased(random_state=0),
    "dqn": rl.DQN(16, warmup_steps=200, batch_size=16, random_state=0),
    "reinforce": rl.PolicySearch(batch_size=128, random_state=0),
    "evolution": rl.PolicySearch((), method="evolution", random_state=0),
    "ppo": rl.PPO(16, rollout_steps=256, learning_rate=3e-3, random_state=0),
}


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


class Menu(gym.Env):
    """A higher option pays more, and a random few are allowed. No observation shows which."""

    def __init__(self, sizes=5, space=None, by_method=False, length=7):
        several = not isinstance(sizes, int)
        self.action_space = (gym.spaces.MultiDiscrete if several else gym.spaces.Discrete)(sizes)
        self.observation_space = gym.spaces.Box(0, 1, (2,)) if space is None else space
        self.sizes, self.length = np.atleast_1d(sizes), length
        if by_method:
            self.action_masks = lambda: np.concatenate(self.masks)

    def show(self):
        self.masks = [self.np_random.random(size) < 0.4 for size in self.sizes]
        for mask in self.masks:
            mask[self.np_random.integers(len(mask))] = True
        info = {"action_mask": np.concatenate(self.masks).astype(np.int8)}
        return self.observation_space.sample(), {} if hasattr(self, "action_masks") else info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.age = 0
        return self.show()

    def step(self, action):
        assert all(mask[a] for mask, a in zip(self.masks, np.atleast_1d(action), strict=True))
        self.age += 1
        seen, info = self.show()
        return seen, float(np.sum(action)), False, self.age == self.length, info


MIXED_BOUNDS = gym.spaces.Box(
    np.float32([100, -np.inf, 5, -np.inf, 0.3]), np.float32([300, np.inf, np.inf, -2, 0.3])
)


class Target(gym.Env):
    """One step, which costs the squared distance of the action from `goal`, in units of `scale`."""

    def __init__(
        self, actions, space=None, goal=(250, 0.7, 6.5, -2.4, 0.3), scale=(100, 1, 1, 1, 1)
    ):
        self.action_space, self.goal, self.scale = actions, goal, scale
        self.observation_space = gym.spaces.Box(0, 1, (2,)) if space is None else space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        cost = np.square((action - np.array(self.goal)) / self.scale).sum()
        return self.observation_space.sample(), -cost, True, False, {}


NESTED = gym.spaces.Dict(
    arm=gym.spaces.Dict(angles=gym.spaces.Box(-3, 3, (2, 2)), grip=gym.spaces.Discrete(3, start=1)),
    goal=gym.spaces.Tuple([gym.spaces.Box(0, 9, (1,)), gym.spaces.MultiDiscrete([2, 3])]),
)
