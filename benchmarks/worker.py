"""One job, in the process that the runner starts for it."""

import argparse
import faulthandler
import json
from dataclasses import asdict
from pathlib import Path

from benchmarks.isolation import end_with_parent
from benchmarks.jobs import JOBS
from benchmarks.scoreboard import Scoreboard, Skipped
from fastml.bench.inputs import Source


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("name")
    parser.add_argument("answer", type=Path)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--without", action="append", default=[])
    options = parser.parse_args()

    end_with_parent()
    faulthandler.enable()
    board = Scoreboard(Source(real=True, fraction=0.1 if options.quick else 1), options.without)
    board.entry.without = options.without
    try:
        JOBS[options.name](board)
    except Skipped as reason:
        board.entry.status, board.entry.reason = "skipped", str(reason)
    options.answer.write_text(json.dumps(asdict(board.entry)))


if __name__ == "__main__":
    main()
