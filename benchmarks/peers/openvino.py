"""OpenVINO on the exported model, in the workload's precision: by itself it prefers bfloat16.

It cannot share a process with scikit-learn-intelex, so no workload has both as peers.
"""

import sys
from functools import partial

from benchmarks.peers.exported import racing
from fastml.runtime.cpu import usable_cores

sys.modules.setdefault("openvino_telemetry", None)  # or importing it would report to Intel

import openvino  # noqa: E402


def contenders(workload, data):
    """One row may be faster on one thread."""
    single = getattr(workload, "batch_size", 1) == 1
    counts = {1, usable_cores()} if single else {usable_cores()}
    hint = "bf16" if getattr(workload, "dtype", None) == "bfloat16" else "f32"
    return racing(lambda graph: dict(map(partial(_way, graph, hint), counts)), workload, data)


def _way(graph, hint, threads):
    core = openvino.Core()
    settings = {
        "INFERENCE_PRECISION_HINT": hint,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # the other contenders count these as cores too
        "ENABLE_CPU_PINNING": False,  # they share the thread that it would pin
    }
    request = core.compile_model(core.read_model(graph), "CPU", settings).create_infer_request()
    return f"OpenVINO, threads={threads}", lambda feed: request.infer(feed, share_inputs=True)[0]
