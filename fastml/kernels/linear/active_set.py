"""Newton's method on the weights that are not zero, with a Cholesky factor that follows them.

With k members, one more or one fewer costs k² products, where a new factor would cost k³ / 6.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml.kernels.jit import helper, kernel, summing

# Of the diagonal, since columns may be dependent. More curvature can only shorten a step.
DAMPING = 1e-12


class ActiveSet(NamedTuple):
    """Each has room for all weights. The caller keeps the count of members."""

    upper: np.ndarray  # the factor of the members' Hessian
    members: np.ndarray
    work: np.ndarray


@summing
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@helper
def _solve_transposed(upper: np.ndarray, x: np.ndarray) -> None:
    for i in range(len(x)):
        x[i] /= upper[i, i]
        known, row, rest = x[i], upper[i, i + 1 : len(x)], x[i + 1 :]
        for k in range(len(rest)):
            rest[k] -= known * row[k]


@helper
def _solve(upper: np.ndarray, x: np.ndarray) -> None:
    for i in range(len(x) - 1, -1, -1):
        x[i] = (x[i] - _dot(upper[i, i + 1 : len(x)], x[i + 1 :])) / upper[i, i]


@helper
def _remove(upper: np.ndarray, members: np.ndarray, count: int, place: int) -> None:
    """Without its column, the later rows stick out below the diagonal. Rotations fold them in."""
    for i in range(count):
        row = upper[i, max(place, i - 1) : count]
        for k in range(len(row) - 1):
            row[k] = row[k + 1]
    for i in range(place, count - 1):
        members[i] = members[i + 1]
        above, below = upper[i, i : count - 1], upper[i + 1, i : count - 1]
        length = math.hypot(above[0], below[0])
        cos, sin = above[0] / length, below[0] / length
        for k in range(len(above)):
            above[k], below[k] = cos * above[k] + sin * below[k], cos * below[k] - sin * above[k]


@helper
def _holds(members: np.ndarray, j: int) -> bool:
    found = False
    for i in range(len(members)):
        found |= members[i] == j
    return found


@kernel
def follow(gram: np.ndarray, l2: float, coef: np.ndarray, active: ActiveSet, count: int) -> int:
    """Drop the members that are zero, add those that are not, and return their count."""
    upper, members, work = active
    for place in range(count - 1, -1, -1):
        if coef[members[place]] == 0:
            _remove(upper, members, count, place)
            count -= 1
    for j in range(len(coef)):
        if coef[j] != 0 and not _holds(members[:count], j):
            column = work[:count]
            for i in range(count):
                column[i] = gram[j, members[i]]
            _solve_transposed(upper, column)
            for i in range(count):
                upper[i, count] = column[i]
            left = abs(gram[j, j] + l2 - _dot(column, column))
            upper[count, count], members[count] = math.sqrt(left + DAMPING * gram[j, j]), j
            count += 1
    return count


@kernel
def descend(pulls: np.ndarray, coef: np.ndarray, active: ActiveSet, count: int, most: int) -> int:
    """At `most` so many of Newton's steps. Each stops where a weight reaches zero and leaves.

    `pulls` is minus the objective's gradient. It moves `coef`, and returns the count of members.
    """
    upper, members, work = active
    remaining = 1.0  # of the pulls, which a step shrinks all alike
    for _ in range(most):
        step, length, leaving = work[:count], 1.0, -1
        for i in range(count):
            step[i] = remaining * pulls[members[i]]
        _solve_transposed(upper, step)
        _solve(upper, step)
        for i in range(count):
            if coef[members[i]] * step[i] < 0 and -coef[members[i]] / step[i] < length:
                length, leaving = -coef[members[i]] / step[i], i
        for i in range(count):
            old = coef[members[i]]
            new = old + length * step[i]
            coef[members[i]] = new if i != leaving and (new > 0) == (old > 0) else 0.0
        if leaving < 0:
            break
        _remove(upper, members, count, leaving)
        count, remaining = count - 1, remaining * (1 - length)
    return count
