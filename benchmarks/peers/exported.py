"""What the inference engines share: fastml's own model as an ONNX graph, and the race on it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import fastml
from fastml.bench.inputs import Split
from fastml.bench.race import Contender
from fastml.bench.transformers import MINILM, Encoding
from fastml.bench.workload import predicting

PIECES = (16, 256)  # a large batch is predicted faster in pieces that stay in cache
_SORTED_TEXTS = 32

Engine = Callable[[bytes], dict[str, Callable[[dict], np.ndarray]]]


def racing(engine: Engine, workload: Any, data: Split) -> dict[str, Contender]:
    """`engine` takes a graph, and gives each of its ways to compute the first output, by name."""
    if isinstance(workload, Encoding):
        return _encoding(engine, workload, data)
    model, batch = workload.fitted(data), getattr(workload, "batch_size", 1)
    expected, contenders = model.predict(data.X), {}
    for size in sorted({min(batch, piece) for piece in PIECES}):
        rows = size if len(data.X) % size == 0 else None
        for name, run in engine(_graph(model, rows)).items():
            label = f"{name} by {size}" if batch > 1 else name
            contenders[label] = predicting(lambda X, run=run: run({"X": X}), data.X, size, expected)
    return contenders


def _encoding(engine: Engine, workload: Encoding, texts: list[str]) -> dict[str, Contender]:
    """On the published ONNX form of the model, in batches that are sorted by length."""
    task = workload.task(texts, fastml.TextEncoder(MINILM).fit())
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)

    def encode(run: Callable, batch: list[str]) -> np.ndarray:
        tokens = [encoding.ids for encoding in tokenizer.encode_batch_fast(batch)]
        order, vectors = np.argsort([*map(len, tokens)]), np.empty((len(batch), 384), np.float32)
        for rows in np.split(order, range(_SORTED_TEXTS, len(order), _SORTED_TEXTS)):
            ids, mask = np.zeros((2, len(rows), len(tokens[rows[-1]])), np.int64)
            for at, row in enumerate(rows):
                ids[at, : len(tokens[row])], mask[at, : len(tokens[row])] = tokens[row], 1
            steps = run({"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
            vectors[rows] = (mask[:, None].astype(np.float32) @ steps)[:, 0]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    graph = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")).read_bytes()
    return {name: task.by(partial(encode, run)) for name, run in engine(graph).items()}


def _graph(model: Any, rows: int | None) -> bytes:
    """With labels as its only output, and with a fixed batch size if `rows` gives one."""
    with TemporaryDirectory() as folder:
        fastml.to_onnx(model, Path(folder, "model.onnx"))
        exported = onnx.load(Path(folder, "model.onnx"))
    if rows:
        exported.graph.input[0].type.tensor_type.shape.dim[0].dim_value = rows
    exported = onnx.shape_inference.infer_shapes(exported)
    return onnx.utils.Extractor(exported).extract_model(["X"], ["label"]).SerializeToString()
