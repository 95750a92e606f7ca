"""Workloads in bfloat16, against peers in bfloat16 and against fastml's own float32."""

from dataclasses import replace
from typing import Any

from fastml.bench import convolution, networks, published, sequences, transformers
from fastml.bench.workload import Workload

_IN_FLOAT32: dict[str, Any] = {
    workload.name: workload
    for family in (networks, convolution, published, sequences, transformers)
    for workload in family.WORKLOADS
}


def _rounded(name: str, spread: float = 0, **targets: float) -> Workload:
    plain = _IN_FLOAT32[name]
    return replace(
        plain,
        name=f"bfloat16_{name}",
        dtype="bfloat16",
        targets={"float32": 0.95} | targets,  # no loss, beyond the noise between two timings
        scaling=None,
        spread=max(spread, plain.spread),
        with_reference=False,
    )


WORKLOADS = [
    _rounded("mlp_large", pytorch=1.2, float32=1.6),
    _rounded("vgg", pytorch=1.4),
    _rounded("gpt", float32=1.35),
    _rounded("lstm", float32=1.35),
    _rounded("resnet", spread=0.1, openvino=1.1),
    _rounded("minilm", spread=1e-3, openvino=1.1),
    *map(_rounded, ("mlp_small", "mlp_odd", "mlp_batch_7", "predict_one_large", "conv_strided")),
]

DEMOS: list = []
