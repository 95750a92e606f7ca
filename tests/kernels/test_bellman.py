import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastml.kernels.mdp.graph import peel
from fastml.mdp import _sweeps
from fastml.mdp._sweeps import Sweeper, back_up
from fastml.reference.mdp import bellman
from tests.mdp.problems import Tables

problems = given(
    tables=st.builds(
        Tables.random, st.integers(0, 2**32), st.integers(3, 50), st.integers(1, 4), st.just(23)
    ),
    n_jobs=st.integers(1, 3),
)


@problems
@pytest.mark.parametrize("sparse", [False, True])
def test_sweeps_that_skip_actions_make_the_plain_iterates(tables, n_jobs, sparse, eager_threads):
    problem, P = tables.model(0.9, sparse)._problem(), tables.going.reshape(-1, len(tables.R))
    values = np.random.default_rng(0).normal(size=len(tables.R))
    sweeper = Sweeper(problem, values, n_jobs)
    for sweeps in (1, 4, 7):
        q = bellman.action_values(P, tables.R, 0.9, values)
        assert_allclose(back_up(problem, values, n_jobs).q, q.ravel(), atol=1e-12)
        sweeper.iterate(sweeps, goal=-1)
        for _ in range(sweeps):
            values = bellman.action_values(P, tables.R, 0.9, values).max(axis=1)
        assert_allclose(sweeper.values, values, atol=1e-12)


@problems
def test_gauss_seidel(tables, n_jobs, eager_threads, monkeypatch):
    monkeypatch.setattr(_sweeps, "_LEAST_BLOCK_WORK", 100)
    states = np.arange(len(tables.R))
    values, P = np.random.default_rng(0).normal(size=len(states)), tables.going
    sweeper = Sweeper(tables.model(0.9)._problem(), values, n_jobs)

    def up_and_down(P, R, values):
        for down in (False, True):
            rows = P.reshape(-1, len(states))
            values, policy = bellman.gauss_seidel(rows, R, 0.9, values, sweeper._blocks, down)
        return values, policy

    sweeper.relax(0)
    values, policy = up_and_down(P, tables.R, values)
    assert_allclose(sweeper.values, values, atol=1e-12)
    sweeper.relax(2)
    followed = up_and_down(P[states, policy], tables.R[states, policy, None], values)[0]
    assert_allclose(sweeper.values, up_and_down(P, tables.R, followed)[0], atol=1e-12)


@given(st.integers(0, 2**32))
def test_peel(seed):
    rng, owners = np.random.default_rng(seed), np.arange(60) // 2
    leads_to, kept = rng.random((60, 30)) < 0.05, rng.random(60) < 0.7
    expected, columns = bellman.peel(leads_to, owners, kept), sp.csc_array(leads_to)
    counts = np.bincount(owners[kept], minlength=30)
    links = columns.indptr.astype(int), columns.indices.astype(int)
    peel(*links, owners, kept, counts, np.empty_like(counts))
    assert_array_equal(kept, expected)
