"""Finds the build of a Cython module that suits this CPU."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from fastml.runtime.cpu import supported_isas

_BUILDS = "fastml.kernels._builds"


def available_isas() -> list[str]:
    """The instruction sets that were built and that this CPU runs, best first."""
    return [isa for isa in supported_isas() if find_spec(f"{_BUILDS}.engine_{isa}_float32")]


@cache
def active_isa() -> str:
    """The best available instruction set, or the one that FASTML_ISA names."""
    available = available_isas()
    if not available:
        raise ImportError(
            "fastml was built for none of this CPU's instruction sets "
            f"({', '.join(supported_isas())}); install it again with FASTML_BUILD_ISAS unset."
        )
    chosen = os.environ.get("FASTML_ISA") or available[0]
    if chosen not in available:
        raise ValueError(
            f"FASTML_ISA is {chosen!r}, which this CPU or this installation lacks; "
            f"unset it or choose one of {', '.join(available)}."
        )
    return chosen


@cache
def load(module: str, dtype: np.dtype) -> Any:
    """The module `src_cython/<module>.pyx`, compiled for float32 or float64."""
    return import_module(f"{_BUILDS}.{module}_{active_isa()}_{dtype.name}")
