"""The `fastml` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import fastml
from fastml._extras import needs_extra


def main(argv: Sequence[str] | None = None) -> None:
    arguments = vars(_parser().parse_args(argv))
    try:
        arguments.pop("command")(**arguments)
    except (ValueError, OSError, ModuleNotFoundError) as error:
        sys.exit(f"fastml: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fastml", description="A CPU machine-learning engine.")
    parser.add_argument("--version", action="version", version=f"fastml {fastml.__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")

    demo = commands.add_parser("demo", help="train each kind of model on a small problem")
    demo.set_defaults(command=_demo)

    bench = commands.add_parser("bench", help="time the workloads against this machine's limits")
    bench.set_defaults(command=_bench)
    bench.add_argument("names", nargs="*", help="workloads, or their first words (default: all)")
    bench.add_argument("--list", action="store_true", dest="list_only", help="only name them")
    bench.add_argument("--quick", action="store_true", help="use a tenth of the rows")
    bench.add_argument(
        "--parallelism", action="store_true", help="model the speed-up on 4, 16 and 64 cores"
    )
    bench.add_argument(
        "--seconds",
        type=float,
        help="add rows until one thread takes this long (default: 1 for a full --parallelism)",
    )
    for option, purpose in ("json", "write every measurement"), ("plot", "draw the table"):
        bench.add_argument(
            f"--{option}", type=_new_file, metavar="FILE", dest=f"{option}_file", help=purpose
        )

    config = commands.add_parser("config", help="show versions, instruction sets and threads")
    config.set_defaults(command=lambda: fastml.show_config())
    return parser


def _new_file(text: str) -> Path:
    """Checked before the benchmark runs, rather than minutes later."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} must name a file in a folder that exists")
    return path


def _demo() -> None:
    from fastml.bench import demo

    demo.run()


def _bench(
    names: list[str],
    list_only: bool,
    quick: bool,
    parallelism: bool,
    seconds: float | None,
    json_file: Path | None,
    plot_file: Path | None,
) -> None:
    from fastml._config import configuration
    from fastml.bench import catalog, report, sizing, trial
    from fastml.bench import parallelism as modelling
    from fastml.bench.inputs import Source
    from fastml.bench.workload import Workload

    workloads = catalog.select(names or (catalog.MODELLED if parallelism else ()))
    if list_only:
        print(*(workload.name for workload in workloads), sep="\n")
        return
    if plot_file and parallelism:
        raise ValueError("--plot draws measured speeds, so it cannot go with --parallelism.")
    if plot_file:
        with needs_extra("plot"):
            from fastml.bench import plot

        plot.check_format(plot_file)

    least = float(parallelism and not quick) if seconds is None else seconds
    fractions: dict[str, float] = {}

    def sized() -> Iterator[tuple[Workload, Source]]:
        for workload in workloads:
            if obstacle := workload.obstacle():
                print(f"{workload.name} is left out. {obstacle}", file=sys.stderr)
                continue
            source = sizing.lasting(workload, Source(fraction=0.1 if quick else 1), least)
            fractions[workload.name] = source.fraction
            yield workload, source

    results: Sequence[Any]
    if parallelism:
        results = modelling.print_each(modelling.measure(*each) for each in sized())
    else:
        results = measured = report.print_each(
            trial.measure(w, w.load(source), {}) for w, source in sized()
        )
    if least:
        print(
            "\nRows, as multiples of the usual:",
            *(f"{n} {f:g}" for n, f in fractions.items()),
            sep="\n  ",
        )
    if json_file:
        record = {
            "config": configuration(),
            "quick": quick,
            "fractions": fractions,
            "results": [asdict(result) for result in results],
        }
        json_file.write_text(json.dumps(record, indent=2) + "\n")
    if plot_file:
        plot.draw(measured).savefig(plot_file, dpi=150)
