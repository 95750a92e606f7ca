"""Bandit policies, played in many independent runs at once.

The last axis of every array is the run, so the inner loops go across runs and vectorise, however
few the arms. `counts` and `values` are (arms, runs) float64. Live use is a single run.

Each step of each run has a key, whose draws are numbered below.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml.kernels.jit import helper, kernel
from fastml.kernels.streams import draw, uniform
from fastml.kernels.variates import gamma, normal

EPSILON_GREEDY, UPPER_BOUND, BETA_POSTERIOR, NORMAL_POSTERIOR = range(4)
POLICY_DRAW, TIE_DRAW, REWARD_DRAW = range(3)

# Scratch has these rows for `_choose`, after each arm's width, 1 / sqrt(count), and score.
EXTRA_ROWS = 3


class Policy(NamedTuple):
    method: int
    step_size: float = 0.0  # 0 for the sample mean
    successes: float = 1.0  # the Beta prior
    failures: float = 1.0


class Runs(NamedTuple):
    """Blocks of runs. A block is played by one thread, and is small enough for its L1 cache."""

    keys: np.ndarray  # (blocks, runs) uint64
    means: np.ndarray  # (blocks, arms, runs)
    counts: np.ndarray
    values: np.ndarray
    gaps: np.ndarray  # the best mean less each arm's
    regret: np.ndarray  # (blocks, runs), so far
    curves: np.ndarray  # (blocks, runs, points)


@helper
def _score(
    policy: Policy,
    exploration: float,
    keys: np.ndarray,
    counts: np.ndarray,
    values: np.ndarray,
    widths: np.ndarray,
    scores: np.ndarray,
    chance: np.ndarray,
) -> None:
    arms, runs = values.shape
    if policy.method == EPSILON_GREEDY:
        for run in range(runs):
            chance[run] = uniform(keys[run], POLICY_DRAW)
        for arm in range(arms):
            for run in range(runs):  # to explore is to let all arms tie
                value = values[arm, run]
                scores[arm, run] = 0.0 if chance[run] < exploration else value
    elif policy.method == UPPER_BOUND:
        for arm in range(arms):
            for run in range(runs):
                bound = values[arm, run] + exploration * widths[arm, run]
                scores[arm, run] = bound if widths[arm, run] < np.inf else np.inf
    elif policy.method == NORMAL_POSTERIOR:
        for run in range(runs):
            key = draw(keys[run], POLICY_DRAW)
            for arm in range(arms):
                mean = values[arm, run] + exploration * widths[arm, run] * normal(draw(key, arm))
                scores[arm, run] = mean if widths[arm, run] < np.inf else np.inf
    else:
        for run in range(runs):
            key = draw(keys[run], POLICY_DRAW)
            for arm in range(arms):
                count, value = counts[arm, run], values[arm, run]
                wins = gamma(draw(key, 2 * arm), policy.successes + count * value)
                losses = gamma(draw(key, 2 * arm + 1), policy.failures + count * (1 - value))
                scores[arm, run] = wins / losses  # the odds, which rank as the Beta variate does


@helper
def _choose(keys: np.ndarray, scores: np.ndarray, work: np.ndarray) -> None:
    """Leave each run's best arm in `work[-1]`, ties broken at random. No branch depends on data."""
    arms, runs = scores.shape
    best, ties, chosen = work[0], work[1], work[2]
    for run in range(runs):
        best[run], ties[run], chosen[run] = -np.inf, 0, 0
    for arm in range(arms):
        for run in range(runs):
            score, top, tied = scores[arm, run], best[run], ties[run]
            ties[run] = 1.0 if score > top else tied + (score == top)
            best[run] = score if score > top else top
    for run in range(runs):
        ties[run] *= uniform(keys[run], TIE_DRAW)  # how many tied arms to pass over
    for arm in range(arms - 1):
        for run in range(runs):
            left = ties[run] - (1.0 if scores[arm, run] == best[run] else 0.0)
            ties[run] = left
            chosen[run] += 1.0 if left >= 0 else 0.0


@helper
def _measure(counts: np.ndarray, widths: np.ndarray) -> None:
    for arm in range(len(counts)):
        for run in range(counts.shape[1]):
            widths[arm, run] = math.sqrt(1 / counts[arm, run])


@kernel
def select(
    method: int,
    successes: float,
    failures: float,
    exploration: float,
    keys: np.ndarray,
    counts: np.ndarray,
    values: np.ndarray,
    work: np.ndarray,
) -> int:
    """One choice of one run. The policy comes in pieces, which Numba dispatches on much faster."""
    arms, policy = len(counts), Policy(method, 0.0, successes, failures)
    widths, scores, rest = work[:arms], work[arms : 2 * arms], work[2 * arms :]
    _measure(counts, widths)
    _score(policy, exploration, keys, counts, values, widths, scores, rest[0])
    _choose(keys, scores, rest)
    return int(rest[-1, 0])


@kernel
def play(
    policy: Policy,
    exploration: np.ndarray,
    first_step: int,
    every: int,
    std: np.ndarray,
    blocks: Runs,
    keys: np.ndarray,
    work: np.ndarray,
) -> None:
    """Take a step for each entry of `exploration`. An empty `std` means Bernoulli rewards.

    The regret after a step belongs to point `step // every`. `keys` (runs,) and `work`
    (2 * arms + EXTRA_ROWS, runs) are the thread's scratch.
    """
    _, arms, runs = blocks.means.shape
    widths, scores, rest = work[:arms], work[arms : 2 * arms], work[2 * arms :]
    for block in range(len(blocks.keys)):
        counts, values = blocks.counts[block], blocks.values[block]
        means, gaps, regret = blocks.means[block], blocks.gaps[block], blocks.regret[block]
        _measure(counts, widths)
        for offset in range(len(exploration)):
            step = first_step + offset
            for run in range(runs):
                keys[run] = draw(blocks.keys[block, run], step)
            _score(policy, exploration[offset], keys, counts, values, widths, scores, rest[0])
            _choose(keys, scores, rest)
            chosen, luck = rest[-1], rest[0]
            if len(std):
                for run in range(runs):
                    luck[run] = normal(draw(keys[run], REWARD_DRAW))
            else:
                for run in range(runs):
                    luck[run] = uniform(keys[run], REWARD_DRAW)
            for run in range(runs):
                arm = np.uint32(chosen[run])
                mean = means[arm, run]
                reward = mean + std[arm] * luck[run] if len(std) else 1.0 * (luck[run] < mean)
                counts[arm, run] += 1
                share = 1 / counts[arm, run]
                # A first reward replaces the initial value, which may be large enough to absorb it.
                value = values[arm, run] if policy.step_size or share < 1 else 0.0
                values[arm, run] = value + (policy.step_size or share) * (reward - value)
                widths[arm, run] = math.sqrt(share)
                regret[run] += gaps[arm, run]
            if (step + 1) % every == 0 or offset + 1 == len(exploration):
                for run in range(runs):
                    blocks.curves[block, run, step // every] = regret[run]
