"""The certificate of a discounted problem: MacQueen's bounds, with rounding accounted for."""

import math

import numpy as np

from fastml.mdp._problem import Answer, Problem
from fastml.mdp._sweeps import Backup


def certified(problem: Problem, backup: Backup, iterations: int) -> Answer:
    """The answer that one sweep proves, wherever its start came from. It takes over the arrays.

    If the sweep changed every value by between `low` and `high`, all further sweeps together add
    between `low` and `high` times b + b² + ..., where b is the discount times a row's sum.
    """
    before, q, values, policy = backup
    least, most = problem.contraction
    if most >= 1:
        return Answer(values, q, policy, iterations, math.inf)
    changes = values - before
    series = least / (1 - least), most / (1 - most)
    lower = min(float(changes.min()) * total for total in series)
    upper = max(float(changes.max()) * total for total in series)
    noise = problem.rounding(before, values) / (1 - most)
    # The midpoint would halve the bound, but disturb values that are exact, such as a goal's.
    if shift := min(max(0.0, lower), upper):
        with np.errstate(over="ignore", invalid="ignore"):
            q += shift
            values += shift
    bound = max(upper - shift, shift - lower) + noise + problem.rounding(values)
    if not math.isfinite(bound):
        raise FloatingPointError("The values overflow; scale the rewards down.")
    return Answer(values, q, policy, iterations, bound)
