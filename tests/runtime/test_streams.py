from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fastml.reference import streams as twin
from fastml.runtime import streams

keys = st.integers(0, 2**64 - 1)


def test_draws_are_splitmix64():
    assert [streams.draw(0, n) for n in range(2)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


@given(keys, keys)
def test_draws_agree_with_the_twin(key, counter):
    assert streams.draw(key, counter) == twin.draw(key, counter)


@given(keys, st.integers(0, 300))
def test_shuffles_agree_with_the_twin(key, count):
    order = streams.shuffled(np.arange(count), key)
    assert order.tolist() == twin.shuffled(np.arange(count), key).tolist()
    assert sorted(order) == list(range(count))


def test_all_permutations_are_equally_likely():
    seen = Counter(tuple(streams.shuffled(np.arange(4), streams.draw(1, n))) for n in range(6000))
    assert len(seen) == 24
    assert stats.chisquare(list(seen.values())).pvalue > 0.01


def test_distributions():
    rows = twin.draw(7, np.arange(100))
    uniform = twin.draw32(rows[:, None], np.arange(200)) / 2**32
    assert stats.kstest(uniform.ravel(), "uniform").pvalue > 0.01
    assert stats.kstest(twin.normal(rows, 201).ravel(), "norm").pvalue > 0.01
