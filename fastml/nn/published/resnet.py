"""timm's ResNets as our layers. The name gives the blocks, and the tensors give the widths."""

from typing import Any, NamedTuple

import numpy as np

from fastml.nn.graph.layer import Layer
from fastml.nn.layers.activation import Activation
from fastml.nn.layers.containers import Residual
from fastml.nn.layers.convolution import Conv2D
from fastml.nn.layers.dense import Dense
from fastml.nn.layers.normalization import BatchNorm, Rescale
from fastml.nn.layers.pooling import AvgPool2D, GlobalAvgPool, MaxPool2D
from fastml.nn.published.files import Tensors


class Architecture(NamedTuple):
    convolutions: int  # in a block
    blocks: tuple[int, ...]  # in each stage
    # The "d" models begin with three small convolutions, and average where a shortcut would skip.
    deep_stem: bool = False


_DEPTHS = {
    "18": Architecture(2, (2, 2, 2, 2)),
    "26": Architecture(3, (2, 2, 2, 2)),
    "34": Architecture(2, (3, 4, 6, 3)),
    "50": Architecture(3, (3, 4, 6, 3)),
    "101": Architecture(3, (3, 4, 23, 3)),
    "152": Architecture(3, (3, 8, 36, 3)),
    "200": Architecture(3, (3, 24, 36, 3)),
}
ARCHITECTURES = {
    **{f"resnet{depth}": kind for depth, kind in _DEPTHS.items()},
    **{f"resnet{depth}d": kind._replace(deep_stem=True) for depth, kind in _DEPTHS.items()},
    **{f"wide_resnet{depth}_2": _DEPTHS[depth] for depth in ("50", "101")},
    "resnext50_32x4d": _DEPTHS["50"],
    "resnext50d_32x4d": _DEPTHS["50"]._replace(deep_stem=True),
    **{f"resnext101_{x}d": _DEPTHS["101"] for x in ("32x4", "32x8", "32x16", "32x32", "64x4")},
}
_NORM = {
    "weight": "weight",
    "bias": "bias",
    "running_mean": "running_mean",
    "running_var": "running_variance",
}
_RELU = Activation("relu")


def describe(config: dict[str, Any], tensors: Tensors) -> tuple[list[Layer], tuple[int, ...]]:
    """The layers, whose weights are taken from `tensors`, and the images they were trained on."""
    kind, trained = ARCHITECTURES[config["architecture"]], config["pretrained_cfg"]
    changes = set(config.get("model_args", ())) - {"num_classes", "in_chans"}
    if changes or config.get("global_pool", "avg") != "avg":
        raise ValueError(f"it changes the architecture's {min(changes, default='global_pool')}.")
    mean, std = np.array(trained["mean"], float), np.array(trained["std"], float)
    size = trained["input_size"]
    if len(size) != 3 or not (mean.shape == std.shape == (size[0],) and (std > 0).all()):
        raise ValueError(f"its input_size is {size}, its mean {mean} and its std {std}.")
    channels, height, width = size

    net = _Chain(
        tensors, "", channels, [Rescale((1 / (255 * std)).tolist(), (-mean / std).tolist())]
    )
    if kind.deep_stem:
        net.convolve("conv1.0", "conv1.1", 2).add(_RELU).convolve("conv1.3", "conv1.4").add(_RELU)
        net.convolve("conv1.6", "bn1")
    else:
        net.convolve("conv1", "bn1", 2)
    net.add(_RELU).add(MaxPool2D(3, 2, 1))
    for stage, blocks in enumerate(kind.blocks, 1):
        for block in range(blocks):
            _add_block(net, f"layer{stage}.{block}", kind, 2 if stage > 1 and not block else 1)
    net.add(GlobalAvgPool())
    if config.get("num_classes") == 0:
        net.add(Activation("identity"))  # so that `until=-1` means the same for every model
    else:
        tensors.take("fc.weight", f"{net.path}.weight", 1, 0)
        net.add(Dense(len(tensors.take("fc.bias", f"{net.path}.bias"))))
    tensors.ignore(r"\.num_batches_tracked$")
    return net.layers, (height, width, channels)


def _add_block(net: "_Chain", name: str, kind: Architecture, stride: int) -> None:
    """The stride is in the block's first 3x3 convolution."""
    main = _Chain(net.tensors, f"{net.path}.", net.channels, [])
    for k in range(1, kind.convolutions + 1):
        strided = k == kind.convolutions - 1
        main.convolve(f"{name}.conv{k}", f"{name}.bn{k}", stride if strided else 1).add(_RELU)
    shortcut = _Chain(net.tensors, f"{net.path}.shortcut.", net.channels, [])
    if stride > 1 or main.channels != net.channels:
        if kind.deep_stem and stride > 1:
            shortcut.add(AvgPool2D(stride, padding="same"))
        first, stride = (1, 1) if kind.deep_stem else (0, stride)
        shortcut.convolve(f"{name}.downsample.{first}", f"{name}.downsample.{first + 1}", stride)
    net.add(Residual(main.layers[:-1], shortcut.layers, "relu"))
    net.channels = main.channels


class _Chain:
    """A list of layers in the making, whose weights' names begin with `prefix`."""

    def __init__(self, tensors: Tensors, prefix: str, channels: int, layers: list[Layer]) -> None:
        self.tensors, self._prefix, self.channels, self.layers = tensors, prefix, channels, layers

    @property
    def path(self) -> str:
        """Of the next layer."""
        return f"{self._prefix}{len(self.layers)}"

    def add(self, layer: Layer) -> "_Chain":
        self.layers.append(layer)
        return self

    def convolve(self, name: str, norm: str, stride: int = 1) -> "_Chain":
        weight = self.tensors.take(f"{name}.weight", f"{self.path}.weight", 2, 3, 1, 0)
        size, _, depth, filters = weight.shape
        groups, self.channels = self.channels // depth if name.endswith("conv2") else 1, filters
        self.add(Conv2D(filters, size, stride, size // 2, groups=groups, bias=False))
        for theirs, ours in _NORM.items():
            values = self.tensors.take(f"{norm}.{theirs}", f"{self.path}.{ours}")
            if theirs == "running_var" and values.min() < 0:
                raise ValueError(f"its tensor '{norm}.{theirs}' is negative.")
        return self.add(BatchNorm())
