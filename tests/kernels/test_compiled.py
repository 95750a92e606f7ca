from importlib import import_module
from pkgutil import iter_modules

import pytest

from fastml.kernels import _builds, compiled
from fastml.runtime.cpu import supported_isas

BUILDS = [module.name for module in iter_modules(_builds.__path__) if "_float" in module.name]


@pytest.mark.parametrize("build", BUILDS)
def test_a_build_imports_only_on_a_cpu_that_runs_it(build):
    name, isa = f"{_builds.__name__}.{build}", build.split("_")[-2]
    if isa in supported_isas():
        assert import_module(name).__name__ == name
    else:
        with pytest.raises(ImportError, match="this CPU lacks the instruction set"):
            import_module(name)


def test_an_installation_with_no_build_for_this_cpu_says_so(monkeypatch):
    monkeypatch.setattr(compiled, "available_isas", list)
    with pytest.raises(ImportError, match="built for none of this CPU's instruction sets"):
        compiled.active_isa.__wrapped__()
