"""fastml's own float32, against a workload in bfloat16."""

from dataclasses import replace


def contenders(workload, data):
    return {"fastml in float32": replace(workload, dtype="float32").ours(data, None)}
