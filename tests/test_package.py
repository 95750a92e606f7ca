import subprocess
import sys

import pytest

import fastml
from fastml.kernels import compiled


def test_import_loads_only_the_standard_library():
    code = "import sys; old = set(sys.modules); import fastml; print(*set(sys.modules) - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    foreign = {name for name in loaded if name.split(".")[0] not in sys.stdlib_module_names}
    assert foreign == {"fastml", "fastml._drop_ins", "fastml._moved"}


@pytest.mark.parametrize("name", fastml.__all__)
def test_public_names_resolve(name):
    assert getattr(fastml, name).__name__.endswith(name)
    assert name in dir(fastml)


def test_unknown_name():
    with pytest.raises(AttributeError, match="no attribute 'Perceptrn'"):
        _ = fastml.Perceptrn


def test_show_config(isa, capsys, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    fastml.show_config()
    lines = (line.partition("  ") for line in capsys.readouterr().out.splitlines())
    shown = {label: value.strip() for label, _, value in lines}
    built, supported = (shown[f"instruction sets {w}"].split(", ") for w in ("built", "supported"))
    assert set(built) & set(supported) == set(compiled.available_isas())
    assert shown["instruction set active"] == isa
    assert shown["fastml"] == fastml.__version__
    assert shown["threads"] == "1"
    assert shown["BLAS"]
