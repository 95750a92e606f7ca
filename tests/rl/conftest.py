import signal
import threading

import pytest


@pytest.fixture
def ctrl_c():
    """Call it to have SIGINT arrive shortly, even in a background job, which would ignore it."""
    timer = threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield timer.start
    timer.cancel()
    signal.signal(signal.SIGINT, handler)
