"""Each workload against its reference, its limit and its peers."""

from collections import ChainMap
from dataclasses import asdict

import pytest

from benchmarks.peers import contenders
from fastml.bench.catalog import WORKLOADS
from fastml.bench.race import ROUNDS, settle
from fastml.bench.trial import Trial


@pytest.mark.parametrize("name", WORKLOADS)
def test_speed(name, load, benchmark, scoreboard):
    workload = WORKLOADS[name]
    data = load(workload)
    peers = {peer: contenders(peer, workload, data) for peer in workload.targets}
    trial = Trial(workload, data, ChainMap(*peers.values()))

    def race_a_round():
        trial.round()
        settle()

    # pytest-benchmark records one function, for comparison between commits. The ratios come from
    # the race, in which everyone is timed alike.
    benchmark.pedantic(workload.ours(data, None).run, setup=race_a_round, rounds=ROUNDS)
    result = trial.result()
    fastest = [
        (min(peers[peer], key=result.rivals.get), target)
        for peer, target in workload.targets.items()
        if peers[peer]
    ]
    benchmark.extra_info.update(asdict(result), peers=fastest, scaling=workload.scaling)
    scoreboard.add(workload, result, peers)
