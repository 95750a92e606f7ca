"""Workloads of convolutional networks."""

from functools import partial

from fastml import nn
from fastml.bench.inputs import ColourImages, Digits, Images
from fastml.bench.networks import COMPILED_TOO, Inference, LargeTraining, Training, relu, times
from fastml.bench.workload import engines

GREY = (28, 28, 1)


def pooled(*filters: int) -> list[nn.Layer]:
    convolutions = (nn.Conv2D(count, 3, padding="same", activation="relu") for count in filters)
    return [layer for conv in convolutions for layer in (conv, nn.MaxPool2D(2))]


def vgg_block(filters: int) -> list[nn.Layer]:
    unit = [nn.Conv2D(filters, 3, padding="same"), nn.BatchNorm(), nn.Activation("relu")]
    return [*unit, *unit, nn.MaxPool2D(2)]


def separable(channels: int, filters: int, stride: int = 1) -> list[nn.Layer]:
    """A block of MobileNet."""
    depthwise = nn.Conv2D(channels, 3, stride, 1, groups=channels, bias=False)
    after = nn.BatchNorm(), nn.Activation("relu")
    return [depthwise, *after, nn.Conv2D(filters, 1, bias=False), *after]


def _serving(pytorch: float) -> dict[str, float]:
    return {"pytorch": pytorch, **engines()}


_deep = partial(Inference, with_reference=False)  # NumPy would take minutes

VGG = [*vgg_block(64), *vgg_block(128), *vgg_block(256), nn.Flatten()]
ODD_VGG = [nn.MaxPool2D(2, 1), *vgg_block(45), *vgg_block(100), *vgg_block(203), nn.Flatten()]
DEPTHWISE = [
    nn.Conv2D(32, 3, padding="same", activation="relu"),
    *separable(32, 64),
    *separable(64, 128, 2),
    *separable(128, 128),
    *separable(128, 256, 2),
    *separable(256, 256),
    nn.GlobalAvgPool(),
]
LENET = nn.lenet()
CONVNET = [*pooled(32, 64), nn.Flatten(), *relu(128)]
STRIDED = [*(nn.Conv2D(count, 3, 2, activation="relu") for count in (32, 64, 128)), nn.Flatten()]
SIGNAL = [
    nn.Conv1D(16, 9, activation="relu"),
    nn.MaxPool1D(4),
    nn.Conv1D(32, 9, activation="relu"),
    nn.MaxPool1D(4),
    nn.Flatten(),
    *relu(64),
]
ODD = [
    nn.Conv2D(13, (3, 5), activation="relu"),
    nn.Conv2D(21, 3, padding="same", activation="relu"),
    nn.MaxPool2D(3),
    nn.Flatten(),
    *relu(51),
]

WORKLOADS = [
    Training("lenet", Images(60_000, GREY), LENET, 64, targets=times(6.5), scaling=0.8),
    Training("convnet", Images(20_000, GREY), CONVNET, 64, targets=times(3), scaling=0.8),
    Training("conv_strided", ColourImages(20_000), STRIDED, 64, targets=times(1.3)),
    Training("conv_signal", Images(10_000, (784, 1)), SIGNAL, 64, targets=times(1.3)),
    Training("conv_odd", Images(5000, GREY), ODD, 50, targets=times(1)),
    Training("conv_batch_1", Images(1000, GREY), LENET, 1, targets=times(1), spread=0.1),
    Training("conv_batch_7", Images(5000, GREY), LENET, 7, targets=times(1), spread=0.05),
    Training("conv_batch_500", Images(20_000, GREY), LENET, 500, targets=times(1)),
    LargeTraining(
        "vgg", ColourImages(512), VGG, 64, targets=COMPILED_TOO | {"pytorch": 2}, spread=0.3
    ),
    LargeTraining("vgg_odd", Images(500, GREY), ODD_VGG, 50, targets={"pytorch": 1.6}, spread=0.3),
    LargeTraining("depthwise", ColourImages(1024), DEPTHWISE, 64, targets={"pytorch": 1.2}),
    Inference("predict_lenet", Images(10_000, GREY), LENET, 10_000, targets=_serving(1.5)),
    Inference("predict_convnet", Images(10_000, GREY), CONVNET, 10_000, targets=_serving(1.5)),
    Inference("predict_one_lenet", Images(1000, GREY), LENET, 1, targets=_serving(3)),
    Inference("predict_one_convnet", Images(1000, GREY), CONVNET, 1, targets=_serving(3)),
    _deep("predict_vgg", ColourImages(256), VGG, 256, targets=COMPILED_TOO | engines(2)),
    _deep("predict_one_vgg", ColourImages(100), VGG, 1, targets=COMPILED_TOO | engines(1.3)),
    _deep("predict_vgg_odd", Images(256, GREY), ODD_VGG, 256, targets=engines(1.6)),
    _deep("predict_depthwise", ColourImages(512), DEPTHWISE, 512, targets=engines(1.2)),
]

DEMOS = [
    Training(
        "convolutional network", Digits((8, 8, 1)), [*pooled(16, 32), nn.Flatten()], 32, epochs=10
    ),
]
