"""The model of many cores, on a clock that the test drives; and shrinking on a busy machine."""

import pytest

from fastml.runtime import cost, crowding, pieces, schedule, team


def test_pieces_and_serial_stretches_follow_amdahls_law(monkeypatch):
    clock = [0.0]

    def spend(seconds):
        clock[0] += seconds

    for module in (schedule, pieces):
        monkeypatch.setattr(module, "thread_time", lambda: clock[0])
    with schedule.recording(4) as model:
        spend(2)
        pieces.each(spend, [5, 1, 1, 1, 3, 3], team.threads_for(None, 14))
        spend(1)
    assert model.seconds == pytest.approx(2 + 5 + 1 + cost.overhead(4, python_calls=4))
    assert model.longest_serial == (2, "the caller")


def test_a_phase_lasts_as_long_as_its_slowest_member():
    def task(member):
        for busy in range(3):
            end = schedule.thread_time() + 0.02 * (member.rank == busy)
            while schedule.thread_time() < end:
                pass
            member.wait()

    with schedule.recording(3) as model:
        team.run(task, 3)
    assert sum(model.parallel.values()) >= 0.06  # each member alone worked for 0.02


def test_a_team_that_keeps_waiting_shrinks_and_tries_again(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(crowding, "monotonic", lambda: now[0])
    watch = crowding.Crowding()
    watch.observe(phases=100, seconds=0.1, delayed=0.01)
    watch.observe(phases=1, seconds=0.1, delayed=0.4)
    assert watch.allowed(64) == 64
    for allowed in (32, 16, 8):
        watch.observe(phases=100, seconds=0.1, delayed=0.4)
        assert (watch.allowed(64), watch.allowed(2)) == (allowed, 1)
    now[0] += 0.3
    assert watch.allowed(64) == 64
    watch.observe(phases=100, seconds=0.1, delayed=0.4)
    now[0] += 0.3
    assert watch.allowed(64) == 32
