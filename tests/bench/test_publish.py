import shutil
from dataclasses import asdict

import pytest
from matplotlib.image import imread

from benchmarks.journal import ROOT, Entry, Journal, current_setup
from benchmarks.publish import CHARTED, publish
from fastml.bench.catalog import WORKLOADS
from fastml.bench.trial import Result


def raced(name):
    result = Result(
        name, [1, 2], [2, 1], 0, {"Intel": 3}, "objective", {}, "FMA peak", "FLOP", 1, [1, 2]
    )
    return Entry("done", result=asdict(result), peers={"intel": "Intel"})


def test_a_partial_run_replaces_the_whole_table(tmp_path):
    shutil.copy(ROOT / "docs" / "performance.md", tmp_path)
    entries = {name: raced(name) for name in ("logistic", "logistic_default")}
    entries["vgg"] = Entry("failed", "died of SIGKILL\nits output", peak_memory=9e9)
    setup = current_setup(quick=False) | {"cpu": "Abacus"}
    publish(Journal(tmp_path / "run.json", setup, entries), tmp_path)

    page = (tmp_path / "performance.md").read_text()
    block = page[page.index("<!-- run -->") : page.index("<!-- end of run -->")]
    stopped, default = (line for line in block.splitlines() if line.startswith("| `"))
    assert "sklearn not run; Intel 3.00 s, **3.00x** (5)" in stopped
    assert "stopped early, at 17 iterations" in stopped
    assert "Intel 3.00 s, **3.00x** (4)" in default
    assert "One run on Abacus" in block
    assert "`vgg` died of SIGKILL, at a peak of 9.0 GB." in block
    assert "`lenet`" in block.partition("Not run:")[2]
    assert imread(tmp_path / "speed.png").std() > 0


def test_a_quick_run_is_refused(tmp_path):
    with pytest.raises(ValueError, match="--quick run"):
        publish(Journal(tmp_path / "run.json", {"quick": True}), tmp_path)


def test_the_chart_names_workloads():
    assert set(CHARTED.split()) <= set(WORKLOADS)
