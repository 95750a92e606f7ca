"""What the tests of several families share."""

import tracemalloc
import warnings


def peak_bytes(call):
    """The most memory that `call()` holds at once. Every buffer of a kernel is a NumPy array."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def stochastic(estimator):
    """The `expected_failed_checks` of a fit that takes its rows in a random order."""
    reason = "a weight of 2 is not two rows at different steps"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


def silence():
    """A block in which any warning is an error."""
    return warnings.catch_warnings(action="error")
