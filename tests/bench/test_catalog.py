import pytest

from fastml.bench import catalog
from fastml.bench.inputs import LargeImages, Source
from fastml.bench.trial import Trial

SMALLEST = Source(fraction=0)


@pytest.mark.parametrize("name", catalog.WORKLOADS)
def test_workload_runs_and_matches_its_reference(name):
    workload = catalog.WORKLOADS[name]
    if obstacle := workload.obstacle():
        pytest.skip(obstacle)
    data = workload.load(SMALLEST)
    if isinstance(workload.load, LargeImages):
        data = data._replace(X=data.X[:12, ::4, ::4], y=data.y[:12])
    Trial(workload, data, peers={})


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["sgd"], ["sgd"]),
        (["mlp_batch"], ["mlp_batch_1", "mlp_batch_7", "mlp_batch_500"]),
        (["mlp_wide", "sgd", "mlp_wide"], ["mlp_wide", "sgd"]),
        ([], list(catalog.WORKLOADS)),
    ],
)
def test_select(names, expected):
    assert [workload.name for workload in catalog.select(names)] == expected


@pytest.mark.parametrize(
    ("name", "work"),
    [
        ("mlp_wide", 1000 * 2 * (2 * 784 * 256 + 3 * 256 * 128 + 3 * 128 * 10)),
        ("predict_one_mlp", 1000 * 2 * (32 * 64 + 64 * 64 + 64 * 10)),
        ("rnn", 1000 * 2 * (28 * (2 * 28 * 128 + 3 * 128 * 128) + 3 * 128 * 10)),
        ("stream_step", 100 * 28 * 2 * ((28 + 128) * 4 * 128 + 128 * 10)),
        ("perceptron", 5 * 1000 * 784 * 4),
    ],
)
def test_work_is_counted(name, work):
    workload = catalog.WORKLOADS[name]
    assert workload.limit(workload.load(SMALLEST)).work == work


def test_a_workload_stopped_early_has_the_default_call_beside_it():
    early = [name for name, workload in catalog.WORKLOADS.items() if "early" in workload.note]
    assert early
    assert all(catalog.WORKLOADS[f"{name}_default"].note == "" for name in early)


def test_openvino_never_shares_a_process_with_intels_extension():
    assert not any({"openvino", "intel"} <= set(w.targets) for w in catalog.WORKLOADS.values())
