"""Write a run's figures into the docs. Usage: python -m benchmarks.publish RUN.json"""

import sys
from pathlib import Path

from benchmarks.journal import ROOT, Journal
from benchmarks.publish.chart import chart
from benchmarks.publish.page import filled


def publish(journal: Journal, docs: Path) -> None:
    if journal.setup["quick"]:
        raise ValueError(f"{journal.path} is a --quick run, whose figures mean nothing.")
    page = docs / "performance.md"
    text = filled(page.read_text(), journal)
    chart(journal).savefig(docs / "speed.png", dpi=110)
    page.write_text(text)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        publish(Journal.read(Path(sys.argv[1])), ROOT / "docs")
    except (ValueError, OSError) as error:
        sys.exit(f"publish: {error}")
