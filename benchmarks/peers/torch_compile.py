"""PyTorch under `torch.compile`, for the larger networks.

It compiles here, before the race, where so long a first call would count as being far behind.
"""

from functools import partial, singledispatch

import torch

from benchmarks.peers import pytorch
from fastml.bench.networks import Inference, Training
from fastml.bench.workload import predicting


@singledispatch
def contenders(workload, data):
    raise NotImplementedError(f"torch.compile has no version of {workload.name}.")


@contenders.register
def training(workload: Training, data):
    contender = pytorch.fitting(workload, data, partial(torch.compile, dynamic=False))
    contender.run()
    return {"torch.compile": contender}


@contenders.register
def inference(workload: Inference, data):
    """Freezing lets it fold the normalisations and pack the weights once."""
    ours = workload.fitted(data)
    model = pytorch.network(workload, data, ours.network_.get_weights()).eval()
    compiled = torch.compile(model, dynamic=False)
    size = min(workload.batch_size, *pytorch.PIECES)
    contender = predicting(partial(pytorch.predict, compiled), data.X, size, ours.predict(data.X))
    with torch._inductor.config.patch(freezing=True):
        contender.run()
    return {"torch.compile": contender}
