import os
from unittest import mock

import pytest

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    """Two worker processes of one thread each. Nothing listens but on the loopback address."""
    with (
        # Dask sets OMP_NUM_THREADS=1 for its workers, and leaves it set in this process.
        mock.patch.dict(os.environ),
        # A busy machine may need more than the default 15 s to restart a killed worker.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "5 minutes"}),
        # Without Dask's own balancing, any row that moves was moved by fastml.
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def cut(client):
    """Makes a Dask array of these rows, in partitions of these sizes."""
    import dask.array as da

    return lambda rows, sizes: da.from_array(rows, (sizes, *rows.shape[1:]))
