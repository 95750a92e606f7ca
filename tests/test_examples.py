"""Every example and every Python block of the docs runs."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
BRIEFLY = {
    "residual.py": "--epochs 1 --images 1000",
    "gpt.py": "--steps 20",
    "spam_vectors.py": "--messages 300",
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


def fetch_models(source, published):
    for name in re.findall(r'"((?:timm|sentence-transformers)/[^"]+)"', source):
        published(name)


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_page(page, published, request):
    fetch_models(page.read_text(), published)
    if any("FASTML_DATA" in block for block in blocks(page)):
        request.getfixturevalue("public_data")
    run(page)


def run(page):
    Path("page.py").write_text("\n".join(blocks(page)))
    return runpy.run_path(str(Path("page.py").resolve()), run_name="__main__")


def test_the_page_on_capacity_shows_what_its_code_gives(public_data):
    page = ROOT / "docs/capacity.md"
    found, text = run(page), page.read_text()
    for errors in *found["by_degree"].T, *found["by_penalty"].T:
        assert " | ".join(f"{error:.2f}" for error in errors) in text
    # Table 1.1 of the book, whose points had more digits than the file's.
    assert found["coefficients"][3] == pytest.approx([0.31, 7.99, -25.43, 17.37], abs=0.005)
    assert found["coefficients"][9][[1, 6, 9]] == pytest.approx(
        [232.37, -1061800.52, 125201.43], 1e-4
    )


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example(example, request, capsys, monkeypatch, published):
    source = example.read_text()
    fetch_models(source, published)
    monkeypatch.setattr(sys, "argv", [example.name, *BRIEFLY.get(example.name, "").split()])
    for mention, fixture in (("fashion_mnist", "fashion"), ("FASTML_DATA", "public_data")):
        if mention in source:
            request.getfixturevalue(fixture)
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
    for picture in re.findall(r'savefig\("(.*?)"', source):
        assert Path(picture).stat().st_size


def test_the_examples_of_networks_reach_their_marks(public_data):
    adult = runpy.run_path(str(ROOT / "examples/adult_embeddings.py"))
    forecast = runpy.run_path(str(ROOT / "examples/quantile_forecast.py"))
    assert adult["auc"] >= 0.91
    assert forecast["inside"].mean() == pytest.approx(0.8, abs=0.04)


def test_the_served_controller_swings_the_pendulum_up():
    assert runpy.run_path(str(ROOT / "examples/controller.py"))["served"] > -200


def test_the_exported_decisions_are_the_models(public_data):
    assert runpy.run_path(str(ROOT / "examples/adult.py"))["agreement"] > 0.9999
