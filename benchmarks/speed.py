"""Each workload against its reference, its limit and its peers."""

from collections import ChainMap
from dataclasses import asdict, replace
from functools import partial

from benchmarks.peers import contenders
from benchmarks.scoreboard import Job, Scoreboard, Skipped
from fastml.bench import trial
from fastml.bench.catalog import WORKLOADS
from fastml.bench.table import duration, ratio
from fastml.bench.workload import Workload
from fastml.kernels.nn import bfloat16


def race(workload: Workload, board: Scoreboard) -> None:
    if getattr(workload, "dtype", None) == "bfloat16" and bfloat16.support() != "native":
        raise Skipped("This CPU has no bfloat16 instructions to time.")
    name, data = workload.name, board.load(workload)
    wanted = [peer for peer in workload.targets if peer not in board.without]
    peers = {peer: contenders(peer, workload, data) for peer in wanted}
    if "reference" in board.without and any(peers.values()):  # someone must check the answer
        workload = replace(workload, with_reference=False)
    result = trial.measure(workload, data, ChainMap(*peers.values()))

    board.entry.result = asdict(result)
    for peer, target in workload.targets.items():
        if not peers.get(peer):
            verdict = "missing" if peer in peers else "not run"
            board.add(name, f"speed-up over {peer}", "", f">= {ratio(target)}", verdict)
            continue
        best = board.entry.peers[peer] = min(peers[peer], key=result.rivals.__getitem__)
        theirs = f"{duration(result.rivals[best])}, {result.scores[best]:.3f}"
        board.at_least(name, f"speed-up over {best} ({theirs})", result.speedup(best), target)
    if len(result.threads) > 1:
        figure = f"speed-up over one thread ({duration(result.seconds[0])})"
        board.at_least(name, figure, result.scaling, scaling_target(workload, result))


def scaling_target(workload: Workload, result: trial.Result) -> float:
    return workload.scaling * result.limit_scaling if workload.scaling else workload.min_speedup


JOBS: dict[str, Job] = {name: partial(race, workload) for name, workload in WORKLOADS.items()}
