"""Sweeps of coordinate descent on a quadratic plus l1 |x| + l2 x² / 2.

Each returns the gain of its last sweep: the sum of curvature * step².
"""

import math
from typing import NamedTuple

import numpy as np

from fastml.kernels.jit import helper, kernel, summing
from fastml.kernels.rows import Rows, entries, entry

_ROUNDING = 1e-13  # a step of this share of a weight is not worth a pass over its row


class Penalty(NamedTuple):
    l1: float
    l2: float
    positive: bool = False


class Coordinates(NamedTuple):
    """Each is the weight of one column in one model, of which there are K.

    The intercepts follow every step, so that they stay at their best. That centres the columns
    without touching their zeros.
    """

    columns: np.ndarray  # their rows in the transposed X
    models: np.ndarray
    curvatures: np.ndarray
    couplings: np.ndarray  # (coordinates, K): the Hessian between each and the intercepts
    centres: np.ndarray  # (coordinates, K): how far a unit step moves those back


class RowTerms(NamedTuple):
    """A row's Hessian in its scores is diag(h) - h p', with the h and p of all models."""

    slopes: np.ndarray  # (K, rows), less what `mixed` and the intercepts have changed
    weights: np.ndarray  # (K, rows): h
    chances: np.ndarray  # (K, rows): p, or empty for one model, where it is 0
    mixed: np.ndarray  # (rows,): p times the change of the scores
    intercepts: np.ndarray  # (K,): their change


@helper
def _best(old: float, slope: float, curvature: float, penalty: Penalty) -> float:
    pull = curvature * old - slope
    size = (pull if penalty.positive else abs(pull)) - penalty.l1
    if size <= 0 or curvature <= 0:
        return 0.0
    return math.copysign(size, pull) / (curvature + penalty.l2)


@kernel
def sweep_gram(
    gram: np.ndarray, slopes: np.ndarray, coef: np.ndarray, penalty: Penalty, goal: float, most: int
) -> float:
    """Until the gain is at most `goal`. With all `slopes` kept, a zero that stays costs nothing."""
    gain = 0.0
    for _ in range(most):
        gain = 0.0
        for j in range(len(coef)):
            row = gram[j]
            new = _best(coef[j], slopes[j], row[j], penalty)
            step = new - coef[j]
            if abs(step) > _ROUNDING * abs(new):
                coef[j] = new
                gain += (row[j] + penalty.l2) * step * step
                for k in range(len(row)):
                    slopes[k] += step * row[k]
        if gain <= goal:
            break
    return gain


@kernel
def add_rows(gram: np.ndarray, coef: np.ndarray, total: np.ndarray) -> None:
    """total += coef @ gram, at the cost of the weights that are not zero."""
    for j in range(len(coef)):
        if coef[j] != 0:
            factor, row = coef[j], gram[j]
            for k in range(len(row)):
                total[k] += factor * row[k]


@summing
def _dot(X: Rows, column: int, vector: np.ndarray) -> float:
    total = 0.0
    for at in entries(X, column):
        row, value = entry(X, column, at)
        total += value * vector[row]
    return total


@summing
def _dot_product(X: Rows, column: int, first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for at in entries(X, column):
        row, value = entry(X, column, at)
        total += value * first[row] * second[row]
    return total


@summing
def _squares(X: Rows, column: int, weights: np.ndarray) -> float:
    total = 0.0
    for at in entries(X, column):
        row, value = entry(X, column, at)
        total += value * (value * weights[row])
    return total


@helper
def _add_product(X: Rows, column: int, step: float, factors: np.ndarray, to: np.ndarray) -> None:
    for at in entries(X, column):
        row, value = entry(X, column, at)
        to[row] += step * value * factors[row]


@kernel
def measure_columns(X: Rows, of: Coordinates, terms: RowTerms, own: np.ndarray) -> None:
    """Fill the `couplings`, and the `curvatures` before centring. `own` is h (1 - p)."""
    for c in range(len(of.columns)):
        column, k = of.columns[c], of.models[c]
        of.curvatures[c] = _squares(X, column, own[k])
        for other in range(len(terms.chances)):
            of.couplings[c, other] = -_dot_product(
                X, column, terms.weights[k], terms.chances[other]
            )
        of.couplings[c, k] = _dot(X, column, own[k])


@kernel
def sweep_columns(
    X: Rows, of: Coordinates, terms: RowTerms, coef: np.ndarray, penalty: Penalty, order: np.ndarray
) -> float:
    """One sweep over the coordinates in `order`. X is transposed."""
    gain, coupled = 0.0, len(terms.chances) > 0
    for c in order:
        column, k = of.columns[c], of.models[c]
        slope = _dot(X, column, terms.slopes[k])
        if coupled:
            slope -= _dot_product(X, column, terms.weights[k], terms.mixed)
        for other in range(len(terms.intercepts)):
            slope += of.couplings[c, other] * terms.intercepts[other]
        new = _best(coef[c], slope, of.curvatures[c], penalty)
        step, coef[c] = new - coef[c], new
        if step == 0:
            continue
        gain += (of.curvatures[c] + penalty.l2) * step * step
        _add_product(X, column, step, terms.weights[k], terms.slopes[k])
        if coupled:
            _add_product(X, column, step, terms.chances[k], terms.mixed)
        for other in range(len(terms.intercepts)):
            terms.intercepts[other] -= step * of.centres[c, other]
    return gain
