import pytest

from fastml.kernels import compiled


def test_an_installation_with_no_build_for_this_cpu_says_so(monkeypatch):
    monkeypatch.setattr(compiled, "available_isas", list)
    with pytest.raises(ImportError, match="built for none of this CPU's instruction sets"):
        compiled.active_isa.__wrapped__()
