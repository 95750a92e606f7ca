"""A residual network with augmentation on Fashion-MNIST, and the same recipe's time in PyTorch.

Needs Debian's dataset-fashion-mnist. PyTorch, if it is installed, is timed on a few batches.
"""

import argparse
import importlib.util
import time

from fastml import NetClassifier, nn
from fastml.bench.data import fashion_mnist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=12)
parser.add_argument("--images", type=int, default=60_000)
epochs, images = vars(parser.parse_args()).values()
BATCH, RATE, DECAY, SMOOTHING = 128, 5e-3, 0.05, 0.1

X, y = (part[:images] for part in fashion_mnist("train"))
X_test, y_test = (part[:images] for part in fashion_mnist("test"))
X, X_test = X.reshape(-1, 28, 28, 1), X_test.reshape(-1, 28, 28, 1)


def unit(filters):
    return [
        nn.Conv2D(filters, 3, padding="same", bias=False),
        nn.BatchNorm(),
        nn.Activation("relu"),
    ]


def stage(filters):
    return [*unit(filters), nn.Residual([*unit(filters), *unit(filters)[:-1]], activation="relu")]


augmentation, pool = [nn.RandomFlip(), nn.RandomShift(1)], nn.MaxPool2D(2)
layers = [*augmentation, *unit(32), pool, *stage(64), pool, *stage(128), nn.GlobalAvgPool()]
schedule = nn.CosineDecay(warmup=epochs * len(X) // BATCH // 10)
model = NetClassifier(
    layers,
    optimizer=nn.Adam(RATE, weight_decay=DECAY, schedule=schedule),
    epochs=epochs,
    batch_size=BATCH,
    label_smoothing=SMOOTHING,
    random_state=0,
)
start = time.perf_counter()
model.fit(X, y)
seconds = (time.perf_counter() - start) / epochs
print(f"Test accuracy {model.score(X_test, y_test):.4f}, at {seconds:.1f} s an epoch")


def pytorch_epoch(batches):
    """In seconds. It is spared the augmentation."""
    import torch
    from torch import nn as tn

    def unit(before, filters):
        conv = tn.Conv2d(before, filters, 3, padding=1, bias=False)
        return [conv, tn.BatchNorm2d(filters), tn.ReLU(inplace=True)]

    class Block(tn.Sequential):
        def forward(self, x):
            return super().forward(x).add_(x).relu_()

    def stage(before, n):
        return [tn.MaxPool2d(2), *unit(before, n), Block(*unit(n, n), *unit(n, n)[:-1])]

    head = tn.AdaptiveAvgPool2d(1), tn.Flatten(), tn.Linear(128, 10)
    net = tn.Sequential(*unit(1, 32), *stage(32, 64), *stage(64, 128), *head)
    net.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(net.parameters(), RATE, weight_decay=DECAY, fused=True)
    pixels, labels = torch.from_numpy(X).permute(0, 3, 1, 2), torch.from_numpy(y)
    times = []
    for rows in torch.randperm(len(X)).split(BATCH)[: batches + 1]:
        optimizer.zero_grad()
        output = net(pixels[rows])
        tn.functional.cross_entropy(output, labels[rows], label_smoothing=SMOOTHING).backward()
        optimizer.step()
        times.append(time.perf_counter())
    return (times[-1] - times[0]) / (len(times) - 1) * len(X) / BATCH


if importlib.util.find_spec("torch"):
    print(f"PyTorch takes {pytorch_epoch(batches=60):.1f} s an epoch")
