"""Running a function in a forked child, so that a crash or a hang fails one test only."""

import multiprocessing
import warnings

FORK = multiprocessing.get_context("fork")


def start(function, *arguments):
    child = FORK.Process(target=function, args=arguments, daemon=True)
    with warnings.catch_warnings(action="ignore"):  # about forking beside threads
        child.start()
    return child


def exit_code(child, seconds=120):
    """0 if it returned, 1 if it raised, and minus the signal if it crashed or had to be killed."""
    child.join(seconds)
    child.kill()
    child.join()
    return child.exitcode
