"""Workloads on published models, which are downloaded when they are first needed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from fastml import nn
from fastml.bench.inputs import LargeImages
from fastml.bench.networks import Inference, LargeTraining
from fastml.bench.workload import engines

RESNET_18, RESNET_50 = "timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k"

pretrained = cache(nn.Pretrained)


def download_failure(name: str) -> str | None:
    try:
        pretrained(name)
    except (ConnectionError, ModuleNotFoundError) as error:
        return str(error)
    return None


@dataclass(frozen=True)
class PublishedInference(Inference):
    """All of the model, with its own classifier, comes before the output layer."""

    model: str = RESNET_18
    with_reference: bool = field(default=False, kw_only=True)

    def obstacle(self) -> str | None:
        return download_failure(self.model)

    def hidden_layers(self) -> Sequence[nn.Layer]:
        return [nn.Frozen([pretrained(self.model)])]


@dataclass(frozen=True)
class FineTuning(LargeTraining):
    """Every layer learns."""

    model: str = RESNET_18
    optimizer: nn.Adam = field(default=nn.Adam(learning_rate=1e-4), kw_only=True)

    def obstacle(self) -> str | None:
        return download_failure(self.model)

    def hidden_layers(self) -> Sequence[nn.Layer]:
        return [pretrained(self.model, -1)]


WORKLOADS = [
    PublishedInference("resnet", LargeImages(32), (), 32, targets=engines(1.5)),
    PublishedInference("resnet_one", LargeImages(16), (), 1, targets=engines(1.15)),
    PublishedInference("resnet_50", LargeImages(16), (), 16, RESNET_50, targets=engines()),
    FineTuning("resnet_tuning", LargeImages(96), (), 16, targets={"pytorch": 1.6}),
]

DEMOS: list = []
