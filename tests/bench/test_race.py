from types import SimpleNamespace

from fastml.bench import race
from fastml.bench.race import Contender, Race


def test_contenders_take_turns_and_keep_their_best_warm_call(monkeypatch):
    calls, elapsed = [], []
    clock = SimpleNamespace(perf_counter=lambda: sum(elapsed))
    monkeypatch.setattr(race, "time", clock)
    monkeypatch.setattr(race, "settle", lambda: calls.append("."))

    def taking(name, *seconds):
        durations = iter(seconds)

        def run():
            calls.append(name)
            elapsed.append(next(durations))
            return name

        return Contender(run, ord)

    slow = taking("r", 7)
    contest = Race({"a": taking("a", 9, 3, 2), "b": taking("b", 1, 4, 5), "reference": slow})
    contest.round()
    contest.round()
    assert "".join(calls) == "abr.a.b.a.b"
    assert contest.first == {"a": 9, "b": 1, "reference": 7}
    assert contest.best == {"a": 2, "b": 4, "reference": 7}
    assert contest.scores == {"a": ord("a"), "b": ord("b"), "reference": ord("r")}
