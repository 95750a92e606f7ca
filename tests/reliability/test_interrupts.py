"""Ctrl-C ends every long loop within a second.

A timer's signals stand in for it, so that every wait up to the last is measured. The clock is the
process's CPU time, which a busy machine does not stretch. One call of LAPACK is not interrupted.
"""

import signal
import time
from functools import cache

import numpy as np
import pytest

import fastml as f
from fastml import mdp, nn, rl
from fastml.runtime.cpu import usable_cores
from tests.files import zoo

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DELAY = 0.5


@cache
def values():
    """Drawn once, by a job's small run: on the clock, the drawing would count as a wait."""
    return np.random.default_rng(0).random(60_000_000, np.float32)


def table(rows, columns):
    return values()[: rows * columns].reshape(rows, columns)


def noise(rows, classes=2):
    return np.random.default_rng(1).integers(classes, size=rows)


def few(rows):
    return np.where(np.arange(rows) % 4, -1, noise(rows))


def pairs(rows):
    return noise(2 * rows, 2000).reshape(-1, 2)


def ring(states):
    return mdp.grid_world(["S" + "." * states + "+"], 1 - 1e-9, step_reward=-1)


# Each takes a size: at 1 it is over at once, and at 100 it would take several seconds or more.
JOBS = {
    "KernelPerceptron": lambda n: f.KernelPerceptron(max_iter=n * n).fit(
        table(400 * n, 20), noise(400 * n)
    ),
    "LogisticRegression": lambda n: f.LogisticRegression(C=1e4, tol=0, max_iter=n * n).fit(
        table(300 * n, 300), noise(300 * n, 5 * n)
    ),
    "LinearRegression": lambda n: f.LinearRegression().fit(table(60 * n, 50 * n), noise(60 * n)),
    "RidgeCV": lambda n: f.RidgeCV().fit(table(400 * n, 15 * n), noise(400 * n)),
    "BayesianRidge": lambda n: f.BayesianRidge().fit(table(400 * n, 15 * n), noise(400 * n)),
    "PairwiseRanker": lambda n: f.PairwiseRanker(tol=1e-12).fit(
        table(5000 * n, 20), noise(5000 * n, 30 * n), noise(5000 * n)
    ),
    "KMeans": lambda n: f.KMeans(50 * n, n_init=n).fit(table(300 * n, 300)),
    "KMeans from random rows": lambda n: f.KMeans(50 * n, init="random", n_init=n).fit(
        table(300 * n, 300)
    ),
    "PCA": lambda n: f.PCA().fit(table(400 * n, 15 * n)),
    "TruncatedSVD": lambda n: f.TruncatedSVD(2 * n, n_iter=n).fit(table(400 * n, 15 * n)),
    "NearestNeighbors": lambda n: f.NearestNeighbors().fit(table(1000 * n, 99)).kneighbors(),
    "GaussianMixture": lambda n: f.GaussianMixture(n, init_params="random", tol=0).fit(
        table(300 * n, 300)
    ),
    "KernelDensity": lambda n: (
        f.KernelDensity().fit(table(1000 * n, 20)).score_samples(table(1000 * n, 20))
    ),
    "LabelSpreading": lambda n: f.LabelSpreading("knn").fit(table(2000 * n, 20), few(2000 * n)),
    "GraphConvClassifier": lambda n: f.GraphConvClassifier(epochs=n**3, n_iter_no_change=n**3).fit(
        table(400, 20), few(400)
    ),
    "ALS": lambda n: f.MatrixFactorization(5 * n, max_iter=n, tol=0).fit(
        pairs(2000 * n), noise(2000 * n)
    ),
    "factors by SGD": lambda n: f.MatrixFactorization(
        5 * n, solver="sgd", max_iter=n * n, tol=0
    ).fit(pairs(2000 * n), noise(2000 * n)),
    "L-BFGS": lambda n: f.MLPClassifier((20 * n,), solver="lbfgs", max_iter=n, tol=0).fit(
        table(300 * n, 300), noise(300 * n)
    ),
    "Autoencoder": lambda n: f.Autoencoder(epochs=n * n).fit(table(300 * n, 300)),
    "convolution": lambda n: nn.Network(
        [nn.Conv2D(2 * n, 5, padding="same")] * 2 + [nn.MaxPool2D(30)], (30, 30)
    ).forward(table(100 * n, 900).reshape(-1, 30, 30)),
    "LanguageModel": lambda n: f.LanguageModel([nn.LSTM(5 * n)], epochs=n).fit("abc" * 1000 * n),
    "perplexity": lambda n: zoo.model("LanguageModel").perplexity("the " * n**3),
    "Seq2Seq": lambda n: f.Seq2Seq([nn.GRU(n)], [nn.GRU(n)], epochs=n * n).fit(
        ["ab" * n] * n, ["ba" * n] * n
    ),
    "value iteration": lambda n: mdp.value_iteration(ring(n * 300)),
    "policy iteration": lambda n: mdp.policy_iteration(
        mdp.grid_world(["." * 3 * n] * 3 * n + ["+" * 3 * n], 0.9999, step_reward=-1)
    ),
    "ModelBased": lambda n: rl.ModelBased().fit(zoo.world(), steps=9 * n**4),
    "PPO": lambda n: rl.PPO(10 * n, epochs=n * n).fit(rl.pendulum(), steps=9 * n**4),
    "SAC": lambda n: rl.SAC(10 * n, warmup_steps=5).fit(rl.pendulum(), steps=9 * n**4),
    "PolicySearch": lambda n: rl.PolicySearch().fit(zoo.world(), steps=9 * n**4),
}


@pytest.mark.parametrize("name", JOBS)
def test_ctrl_c(name):
    JOBS[name](1)  # compiles
    heard = [time.process_time()]

    def listen(*_):
        heard.append(time.process_time())
        if heard[-1] - heard[0] > DELAY:
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGPROF, listen)
    signal.setitimer(signal.ITIMER_PROF, 0.02, 0.02)
    try:
        with pytest.raises(KeyboardInterrupt):
            JOBS[name](100)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    assert np.diff([*heard, time.process_time()]).max() < usable_cores()
