import shutil
from collections import Counter
from dataclasses import asdict

import pytest
from matplotlib.colors import to_rgba
from matplotlib.image import imread

from benchmarks.jobs import JOBS
from benchmarks.journal import ROOT, Entry, Journal, current_setup
from benchmarks.publish.__main__ import publish
from benchmarks.publish.chart import CHARTED, chart
from benchmarks.publish.page import PART, filled, jobs_named
from benchmarks.scoreboard import Scoreboard
from fastml.bench.catalog import WORKLOADS
from fastml.bench.inputs import Source
from fastml.bench.trial import Result

PAGE = ROOT / "docs" / "performance.md"


def raced(name, **seconds):
    """fastml takes one second, at half of the limit."""
    rivals = {f"{peer}, tuned": time for peer, time in seconds.items()}
    result = Result(name, [1, 2], [2, 1], 0, rivals, "objective", {}, "FMA peak", "FLOP", 1, [1, 2])
    return Entry("done", result=asdict(result), peers=dict(zip(seconds, rivals, strict=True)))


def journal_of(**entries):
    return Journal(ROOT / "run.json", current_setup(quick=False) | {"cpu": "Abacus"}, entries)


def part(opening, **entries):
    return filled(f"<!-- {opening} -->\nold figures\n<!-- end -->", journal_of(**entries))


def test_a_race_is_judged_by_its_fastest_peer():
    text = part(
        "races: logistic logistic_default",
        logistic=raced("logistic", intel=6),
        logistic_default=raced("logistic_default", sklearn=9, intel=3),
    )
    stopped, default = (line for line in text.splitlines() if line.startswith("| `"))
    assert "stopped early, at 17 iterations" in stopped
    assert "| intel, 6.00 s | 6.00x (5) | sklearn not run |" in stopped
    assert "| 1.00 s | intel, 3.00 s | **3.00x** (4) | sklearn 9.00x (1) | 2.00x |" in default


def test_the_summary_names_every_tie_loss_and_miss():
    text = part(
        "summary: *",
        ols=raced("ols", sklearn=9, intel=0.5),
        pca=raced("pca", sklearn=1.02),
        ridge=raced("ridge", sklearn=9, intel=1.1),
        lasso_path=raced("lasso_path", sklearn=9),
        vgg=Entry("failed", "died of SIGKILL"),
        crowded=raced("crowded"),
        mlp_custom_loss=raced("mlp_custom_loss", built_in=0.9),
    ).replace("\n", " ")
    assert "One run on Abacus" in text
    assert "Of the 4 workloads that have a peer, fastml is the fastest in 2." in text
    assert "fastest peer in 1, and slower in 1." in text
    assert "| `ols` | intel | 0.50x | | `pca` | sklearn | 1.02x |" in text
    assert "by less than its target, in `ridge`." in text
    assert "the job failed in `lasso_path`, `vgg`." in text


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ("<!-- races: ols -->\nprose\n<!-- races: pca -->\n<!-- end -->", "must be <!-- end"),
        ("<!-- races: ols -->\nprose", "must be <!-- end"),
        ("prose", "no <!-- KIND"),
        ("<!-- note: ols -->\n<!-- end -->", "must begin with one of"),
        ("<!-- races: ols forest* -->\n<!-- end -->", "No job matches forest"),
    ],
)
def test_a_mistake_in_the_comments_is_refused(page, message):
    with pytest.raises(ValueError, match=message):
        filled(page, journal_of())


def test_the_chart_shows_the_fastest_peer():
    entries = {"ols": raced("ols", sklearn=9, intel=0.5), "lasso": raced("lasso", sklearn=3)}
    (axes,) = chart(journal_of(**entries)).axes
    assert [bar.get_x() + bar.get_width() for bar in axes.patches] == [0.5, 3]
    assert [bar.get_facecolor() for bar in axes.patches] == [*map(to_rgba, ("tab:red", "tab:blue"))]
    labels = [text.get_text() for text in axes.texts]
    assert labels == ["0.50x intel", "3.00x sklearn (not every peer ran)"]


def test_jobs_without_figures_are_named():
    killed = Entry("failed", "died of SIGKILL\nits output", peak_memory=9e9)
    text = part("races: vgg lenet", vgg=killed)
    assert "Failed (died of SIGKILL, at a peak of 9.0 GB): `vgg`." in text
    assert "Not run: `lenet`." in text


def test_other_figures():
    board = Scoreboard(Source())
    board.at_least("PCA", "tall", 2, 1)
    board.at_least("PCA", "wide", 0.5, 1)
    met, missed = "| PCA | tall | 2.00x | >= 1.00x |", "| PCA | wide | **0.50x** | >= 1.00x |"
    assert f"{met}\n{missed}" in part("figures: shapes_PCA", shapes_PCA=board.entry)
    misses = part("misses: shapes_PCA", shapes_PCA=board.entry)
    assert "1 of the 2 figures" in misses
    assert (met in misses, missed in misses) == (False, True)
    assert "| `pca` | FMA peak | 50% |" in part("limits: pca", pca=raced("pca"))


def test_a_partial_run_leaves_no_older_figure(tmp_path):
    shutil.copy(PAGE, tmp_path)
    publish(journal_of(lasso=raced("lasso", sklearn=3)), tmp_path)
    parts = "".join(found[0] for found in PART.finditer((tmp_path / PAGE.name).read_text()))
    rows = [line for line in parts.splitlines() if line.startswith("| `")]
    assert [row.split()[1] for row in rows] == ["`lasso`"]
    assert imread(tmp_path / "speed.png").std() > 0


def test_the_page_has_one_place_for_each_job():
    parts = [p for p in PART.finditer(PAGE.read_text()) if p["kind"] not in ("summary", "limits")]
    assert Counter(job for p in parts for job in jobs_named(p["patterns"])) == Counter(list(JOBS))


def test_a_quick_run_is_refused(tmp_path):
    with pytest.raises(ValueError, match="--quick run"):
        publish(Journal(tmp_path / "run.json", {"quick": True}), tmp_path)


def test_the_chart_names_workloads():
    assert set(CHARTED) <= set(WORKLOADS)
