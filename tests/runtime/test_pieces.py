"""The parallel loops and the ordered reduction."""

import ctypes
import signal
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastml.runtime import pieces

THREADS = [1, 3, 17, 64]


class Calling:
    """A native loop whose pieces call back into Python."""

    def __init__(self, piece):
        kind = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)
        self._callback = kind(lambda _, number, rank: piece(number, rank))
        self.function = ctypes.cast(self._callback, ctypes.c_void_p).value


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 300), st.sampled_from(THREADS))
def test_a_loop_does_each_piece_once(count, threads):
    done = []
    pieces.loop(Calling(lambda *piece: done.append(piece)), count, threads)
    assert sorted(number for number, _ in done) == list(range(count))
    assert all(rank < threads for _, rank in done)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failed_poll_ends_a_loop_between_pieces(threads, monkeypatch):
    done = []

    def interrupt():
        if done:
            signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setattr(pieces.sharing, "raise_if_cancelled", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pieces.loop(Calling(lambda *_: done.append(time.sleep(0.01))), 2000, threads)
    assert len(done) < 1000


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("threads", THREADS)
def test_sums_are_in_order_and_in_float64(threads, dtype, eager_threads, monkeypatch):
    rng = np.random.default_rng(0)
    parts = (rng.normal(size=(150, 3, 1111)) * 10 ** rng.uniform(-9, 9, (150, 1, 1))).astype(dtype)
    expected = np.cumsum(parts, axis=0, dtype=float)[-1]
    monkeypatch.setattr(pieces, "_WAITING_BYTES", 5 * parts[0].nbytes)
    np.testing.assert_array_equal(pieces.add_in_order(parts, threads), expected)
    np.testing.assert_array_equal(pieces.total(parts.__getitem__, range(150), threads), expected)


def test_parts_that_are_too_small_are_refused():
    with pytest.raises(ValueError, match="needs 5 items"):
        pieces.add_in_order([np.zeros(5), np.zeros(4)], 1)
