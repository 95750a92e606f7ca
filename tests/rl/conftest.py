import signal
import threading

import pytest


@pytest.fixture
def ctrl_c():
    """Call it to have SIGINT arrive shortly."""
    timer = threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    yield timer.start
    timer.cancel()
