"""The loop over the jobs. Whatever becomes of one, the rest run."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import isolation, scoreboard
from benchmarks.isolation import Limits
from benchmarks.journal import ROOT, Entry, Journal

_LINES_OF_LOG = 12


def run(names: Sequence[str], worker: Sequence[str], limits: Limits, journal: Journal) -> None:
    """Run the jobs that the journal lacks. `worker NAME FILE` must write an `Entry` to the file."""
    for position, name in enumerate(names, 1):
        if name not in journal.entries:
            print(f"[{position}/{len(names)}] {name}: ", end="", flush=True)
            entry = _attempt(name, worker, limits)
            journal.add(name, entry)
            print(scoreboard.progress(entry), flush=True)


def _attempt(name: str, worker: Sequence[str], limits: Limits) -> Entry:
    with TemporaryDirectory() as folder:
        answer, log = Path(folder, "entry.json"), Path(folder, "log")
        outcome = isolation.run([*worker, name, str(answer)], limits, log, ROOT)
        if outcome.failure or not answer.exists():
            last = log.read_text(errors="replace").splitlines()[-_LINES_OF_LOG:]
            entry = Entry("failed", "\n".join([outcome.failure or "gave no result", *last]))
        else:
            entry = Entry(**json.loads(answer.read_text()))
    return replace(entry, seconds=outcome.seconds, peak_memory=outcome.peak_memory)
