"""ONNX Runtime, with all its graph optimisations, on the model that fastml exports."""

from functools import partial

import onnxruntime

from benchmarks.peers.exported import racing
from fastml.runtime.cpu import usable_cores

onnxruntime.disable_telemetry_events()


def contenders(workload, data):
    """One row may be faster on one thread."""
    single = getattr(workload, "batch_size", 1) == 1
    counts = {1, usable_cores()} if single else {usable_cores()}
    return racing(lambda graph: dict(map(partial(_way, graph), counts)), workload, data)


def _way(graph, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return f"ONNX Runtime, threads={threads}", lambda feed: session.run(None, feed)[0]
