"""Fitting and predicting on a Dask cluster. The rows stay put; statistics or weights travel."""

from fastml._extras import needs_extra

with needs_extra("dask"):
    import dask.array
    import dask.dataframe  # noqa: F401
    import distributed  # noqa: F401

from fastml.distributed.fitting import fit
from fastml.distributed.prediction import predict

__all__ = ["fit", "predict"]
