import json
import subprocess
import sys

import pytest
from matplotlib.image import imread

import fastml
from fastml._cli import main
from fastml.bench import catalog


def test_runs_as_a_module():
    printed = subprocess.check_output([sys.executable, "-m", "fastml", "--version"], text=True)
    assert printed == f"fastml {fastml.__version__}\n"


def test_config(capsys):
    main(["config"])
    assert "instruction set active" in capsys.readouterr().out


def test_demo_trains_every_model(capsys):
    main(["demo"])
    rows = capsys.readouterr().out.splitlines()[-len(catalog.DEMOS) :]
    for demo, row in zip(catalog.DEMOS, rows, strict=True):
        assert float(row.removeprefix(demo.name).split()[0]) > 0.85


def test_bench_prints_saves_and_draws(tmp_path, capsys):
    names = ["perceptron_tiny", "predict_one_mlp"]
    record, picture = tmp_path / "bench.json", tmp_path / "bench.png"
    main(["bench", *names, "--quick", "--json", str(record), "--plot", str(picture)])

    rows = [row for row in capsys.readouterr().out.splitlines() if row.startswith(tuple(names))]
    assert "GB/s" in rows[0]
    assert "GFLOP/s" in rows[1]
    saved = json.loads(record.read_text())
    assert saved["quick"]
    assert saved["config"]["fastml"] == fastml.__version__
    assert [result["name"] for result in saved["results"]] == names
    for result in saved["results"]:
        assert len(result["threads"]) == len(result["seconds"]) == len(result["peak_rates"])
        assert result["scores"].keys() == {"fastml", "reference"}
    assert imread(picture).std() > 0


def test_bench_models_parallelism(tmp_path, capsys):
    record = tmp_path / "model.json"
    main(["bench", "--parallelism", "--quick", "kmeans_odd", "--json", str(record)])
    assert "This is a model" in capsys.readouterr().out
    (result,) = json.loads(record.read_text())["results"]
    assert result["name"] == "kmeans_odd"
    assert list(result["modelled"]) == ["2", "4", "16", "64"]
    assert min(result["modelled"].values()) > 0


def test_parallelism_has_its_own_workloads(capsys):
    main(["bench", "--parallelism", "--list"])
    assert capsys.readouterr().out.split() == list(catalog.MODELLED)


def test_bench_lists_its_workloads(capsys):
    main(["bench", "--list"])
    assert capsys.readouterr().out.split() == list(catalog.WORKLOADS)


def test_unknown_workload():
    with pytest.raises(SystemExit, match=r"no workload 'mlp_wid'; choose from .*mlp_wide"):
        main(["bench", "sgd", "mlp_wid"])


def test_plot_without_matplotlib(tmp_path):
    code = "import sys; sys.modules['matplotlib'] = None; from fastml._cli import main; main()"
    command = [sys.executable, "-c", code, "bench", "--plot", tmp_path / "bench.png"]
    error = subprocess.run(command, capture_output=True, text=True).stderr
    assert error.startswith("fastml: This needs matplotlib, from fastml's 'plot' extra")


def test_plot_of_unknown_format(tmp_path):
    with pytest.raises(SystemExit, match=r"Cannot draw 'bench\.txt'"):
        main(["bench", "--plot", str(tmp_path / "bench.txt")])


@pytest.mark.parametrize("option", ["--json", "--plot"])
@pytest.mark.parametrize("path", [".", "absent/bench.png"])
def test_output_is_checked_before_the_run(option, path, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["bench", option, str(tmp_path / path)])
    assert "a folder that exists" in capsys.readouterr().err
