from functools import partial

import pytest

from fastml.bench import catalog, report
from fastml.bench.inputs import Source
from fastml.bench.race import Contender
from fastml.bench.trial import Result, Trial, thread_counts


@pytest.mark.parametrize("score", [0.1, float("nan")])
def test_a_wrong_answer_is_never_timed(score):
    workload = catalog.WORKLOADS["perceptron_tiny"]
    guesser = Contender(lambda: score, float)
    with pytest.raises(ValueError, match=r"accuracy on perceptron_tiny differs .* guesser"):
        Trial(workload, workload.load(Source()), {"guesser": guesser})


@pytest.mark.parametrize(
    ("cores", "counts"), [(1, [1]), (2, [1, 2]), (6, [1, 2, 4, 6]), (8, [1, 2, 4, 8])]
)
def test_thread_counts(cores, counts):
    assert thread_counts(cores) == counts


def test_a_row_shows_the_ratios():
    result = Result(
        name="job",
        threads=[1, 2],
        seconds=[0.75, 0.5],
        cold_start=0.02,
        rivals={"reference": 6.0},
        measure="accuracy",
        scores={"fastml": 0.9, "reference": 0.9},
        limit="FMA peak",
        unit="FLOP",
        work=60e9,
        peak_rates=[100e9, 200e9],
    )
    shown = " ".join(report.row(result).split())
    assert shown == "job 500 ms 6.00 s 12.0x 1.50x (2.00x) 60% of 200 GFLOP/s 20.0 ms 0.900"


def test_a_peer_that_is_far_behind_is_not_timed_again():
    workload, calls = catalog.WORKLOADS["perceptron_tiny"], []
    peers = {name: Contender(partial(calls.append, name), lambda _: 0.93) for name in "ab"}
    trial = Trial(workload, workload.load(Source()), peers)
    trial.race.first["b"] = 60.0
    trial.round()
    assert calls.count("b") == 1 < calls.count("a")
    assert trial.result().rivals["b"] == 60


def test_a_long_first_call_counts_as_a_round_if_it_was_warm():
    workload, calls = catalog.WORKLOADS["perceptron_tiny"], []
    peers = {name: Contender(partial(calls.append, name), lambda _: 0.93) for name in "ab"}
    trial = Trial(workload, workload.load(Source()), peers)
    trial.race.first.update(a=9.0, b=5.1)
    trial.race.best.update(a=5.0, b=5.0)
    trial.last_round()
    assert calls.count("b") == 1 < calls.count("a")
