import pytest

from fastml.bench import sizing
from fastml.bench.inputs import Source


@pytest.mark.parametrize(
    ("seconds", "fraction"),
    [
        (lambda rows: 2 * rows, 1),
        (lambda rows: rows / 3, 3.5),
        (lambda _: 0.5, sizing.MAX_FRACTION),
    ],
)
def test_rows_grow_until_the_job_lasts(seconds, fraction, monkeypatch):
    monkeypatch.setattr(sizing, "_seconds", lambda _, source: seconds(source.fraction))
    assert sizing.lasting(None, Source(), 1).fraction == fraction
