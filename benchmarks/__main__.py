"""Run each job in a process of its own, and go on from where a stopped run was."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import jobs, regressions, runner, scoreboard
from benchmarks.isolation import Limits, physical_memory
from benchmarks.journal import ROOT, Journal, current_setup


def main(argv: Sequence[str] | None = None) -> None:
    options = _parser().parse_intermixed_args(argv)
    try:
        sys.exit(0 if _succeeds(options) else 1)
    except (ValueError, OSError) as error:
        sys.exit(f"benchmarks: {error}")
    except KeyboardInterrupt:
        print("\nStopped. The same command goes on from here.")
        sys.exit(130)


def _succeeds(options: argparse.Namespace) -> bool:
    names = jobs.select(options.names, options.k)
    if options.list:
        print(*names, sep="\n")
        return True

    path = options.save or ROOT / "build" / ("bench-quick.json" if options.quick else "bench.json")
    baseline = regressions.read(options.against) if options.against else None
    if options.report:
        journal = Journal.read(path)
    else:
        journal = Journal.resume(path, current_setup(options.quick), names, options.without)
        flags = ["--quick"] * options.quick + [f"--without={rival}" for rival in options.without]
        worker = [sys.executable, "-m", "benchmarks.worker", *flags]
        runner.run(names, worker, Limits(options.memory * 1e9, options.timeout), journal)

    entries = {name: journal.entries[name] for name in names if name in journal.entries}
    print(f"\n{scoreboard.summary(entries)}\n\nThe results are in {path}.")
    slower = regressions.find(baseline, journal, names, options.slower) if baseline else []
    for line in slower:
        print(line)
    return not slower and all(entry.status in ("done", "skipped") for entry in entries.values())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="jobs, or their first words, in the order to run (default: all)")
    add("-k", metavar="WORDS", help="a job's name, or parts of names joined by and, or, not")
    add("--list", action="store_true", help="only name the jobs")
    add("--report", action="store_true", help="only print the results so far")
    add("--quick", action="store_true", help="use a tenth of the rows")
    add(
        "--without",
        action="append",
        default=[],
        choices=jobs.RIVALS,
        metavar="RIVAL",
        help="leave out a peer, or the NumPy twin: %(choices)s",
    )
    add("--save", type=Path, metavar="FILE", help="where results go (default: build/bench.json)")
    add("--against", type=Path, metavar="FILE", help="fail if slower than in that run")
    add("--slower", type=_share, default="25%", help="by more than this (default: 25%%)")
    add(
        "--memory",
        type=float,
        default=physical_memory() / 2e9,
        metavar="GB",
        help="a job's limit on resident memory (default: half of the machine's)",
    )
    add("--timeout", type=float, default=900, metavar="SECONDS", help="a job's limit on time")
    return parser


def _share(percentage: str) -> float:
    return float(percentage.removesuffix("%")) / 100


if __name__ == "__main__":
    main()
