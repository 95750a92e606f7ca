"""The optimisers, as their papers state them.

A rule takes the optimiser's description, a gradient `g`, the moments `m` and `v`, which it
updates in place, and the step's number `t`, from 1. It returns the direction to descend along.
"""

from typing import Any

import numpy as np


def sgd(sgd: Any, g: np.ndarray, m: np.ndarray, v: np.ndarray, t: int) -> np.ndarray:
    m *= sgd.momentum
    m += g
    return g + sgd.momentum * m if sgd.nesterov else m


def adagrad(adagrad: Any, g: np.ndarray, m: np.ndarray, v: np.ndarray, t: int) -> np.ndarray:
    v += g * g
    return g / (np.sqrt(v) + adagrad.epsilon)


def rmsprop(rmsprop: Any, g: np.ndarray, m: np.ndarray, v: np.ndarray, t: int) -> np.ndarray:
    v += (1 - rmsprop.rho) * (g * g - v)
    return g / (np.sqrt(v) + rmsprop.epsilon)


def adadelta(adadelta: Any, g: np.ndarray, m: np.ndarray, v: np.ndarray, t: int) -> np.ndarray:
    v += (1 - adadelta.rho) * (g * g - v)
    move = g * np.sqrt((m + adadelta.epsilon) / (v + adadelta.epsilon))
    m += (1 - adadelta.rho) * (move * move - m)
    return move


def adam(adam: Any, g: np.ndarray, m: np.ndarray, v: np.ndarray, t: int) -> np.ndarray:
    m += (1 - adam.beta_1) * (g - m)
    v += (1 - adam.beta_2) * (g * g - v)
    return m / (1 - adam.beta_1**t) / (np.sqrt(v / (1 - adam.beta_2**t)) + adam.epsilon)


RULES = {"SGD": sgd, "Adagrad": adagrad, "RMSprop": rmsprop, "Adadelta": adadelta, "Adam": adam}


class Descent:
    """Applies an optimiser's steps to `weights`, in place."""

    def __init__(self, optimizer: Any, weights: dict[str, np.ndarray]) -> None:
        self.optimizer, self.weights, self.steps = optimizer, weights, 0
        self.moments = {name: (np.zeros_like(w), np.zeros_like(w)) for name, w in weights.items()}

    def step(self, gradients: dict[str, np.ndarray], used: dict[str, np.ndarray]) -> None:
        """A weight that is named in `used` moves in those rows alone, and so do its moments."""
        optimizer, rate = self.optimizer, self.optimizer.learning_rate
        if optimizer.schedule is not None:
            rate *= float(optimizer.schedule(np.array([self.steps]))[0])
        if optimizer.clip_norm is not None:
            norm = sum(float(np.vdot(g, g)) for g in gradients.values()) ** 0.5
            factor = optimizer.clip_norm / max(norm, optimizer.clip_norm)
            gradients = {name: factor * g for name, g in gradients.items()}
        self.steps += 1
        rule = RULES[type(optimizer).__name__]
        for name, g in gradients.items():
            rows, arrays = used.get(name, slice(None)), (self.weights[name], *self.moments[name])
            weight, m, v = (array[rows] for array in arrays)
            if optimizer.weight_decay and weight.ndim > 1:
                weight *= 1 - rate * optimizer.weight_decay
            weight -= rate * rule(optimizer, g[rows], m, v, self.steps)
            if name in used:  # then those were copies
                for array, part in zip(arrays, (weight, m, v), strict=True):
                    array[rows] = part
