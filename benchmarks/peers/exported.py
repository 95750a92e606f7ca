"""What the inference engines share: fastml's own model as an ONNX graph, and the race on it."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx

import fastml
from fastml.bench.inputs import Split
from fastml.bench.race import Contender
from fastml.bench.workload import predicting

PIECES = (16, 256)  # a large batch is predicted faster in pieces that stay in cache

Engine = Callable[[bytes], dict[str, Callable[[np.ndarray], np.ndarray]]]


def racing(engine: Engine, workload: Any, data: Split) -> dict[str, Contender]:
    """`engine` takes a graph, and gives each of its ways to label a batch, by name."""
    model, batch = workload.fitted(data), getattr(workload, "batch_size", 1)
    expected, contenders = model.predict(data.X), {}
    for size in sorted({min(batch, piece) for piece in PIECES}):
        rows = size if len(data.X) % size == 0 else None
        for name, predict in engine(_graph(model, rows)).items():
            label = f"{name} by {size}" if batch > 1 else name
            contenders[label] = predicting(predict, data.X, size, expected)
    return contenders


def _graph(model: Any, rows: int | None) -> bytes:
    """With labels as its only output, and with a fixed batch size if `rows` gives one."""
    with TemporaryDirectory() as folder:
        fastml.to_onnx(model, Path(folder, "model.onnx"))
        exported = onnx.load(Path(folder, "model.onnx"))
    if rows:
        exported.graph.input[0].type.tensor_type.shape.dim[0].dim_value = rows
    exported = onnx.shape_inference.infer_shapes(exported)
    return onnx.utils.Extractor(exported).extract_model(["X"], ["label"]).SerializeToString()
