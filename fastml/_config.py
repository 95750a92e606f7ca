"""What this installation is made of, and how it will run on this machine."""

import platform
from importlib.metadata import version
from pkgutil import iter_modules

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that threadpoolctl finds it)
from threadpoolctl import threadpool_info

from fastml import __version__
from fastml.kernels import _builds, compiled
from fastml.kernels.nn import bfloat16
from fastml.runtime.cpu import supported_isas, usable_cores

_DEPENDENCIES = ("numpy", "scipy", "numba", "scikit-learn")


def configuration() -> dict[str, str]:
    """The lines of `show_config`, by their labels."""
    blas = [
        f"{pool['internal_api']} {pool['version']} ({pool['num_threads']} threads)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    return {
        "fastml": __version__,
        "python": platform.python_version(),
        **{name: version(name) for name in _DEPENDENCIES},
        "platform": platform.platform(),
        "instruction sets built": ", ".join(_built_isas()),
        "instruction sets supported": ", ".join(supported_isas()),
        "instruction set active": compiled.active_isa(),
        "bfloat16": bfloat16.support() or "computed in float32",
        "threads": str(usable_cores()),
        "BLAS": ", ".join(sorted(blas)) or "not detected",
    }


def show_config() -> None:
    """Print the versions, instruction sets, threads and BLAS in use, as for a bug report."""
    lines = configuration()
    width = max(map(len, lines))
    for label, value in lines.items():
        print(f"{label:<{width}}  {value}")


def _built_isas() -> list[str]:
    modules = (module.name.split("_") for module in iter_modules(_builds.__path__))
    return sorted({parts[1] for parts in modules if parts[0] == "engine"})
