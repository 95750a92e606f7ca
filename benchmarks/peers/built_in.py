"""fastml's own Huber loss, against the same loss as a `CustomLoss`."""

from fastml import nn


def contenders(workload, data):
    return {"the built-in loss": workload.fitting(nn.Huber(1), data, None)}
