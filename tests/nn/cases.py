"""A line for each way in which a layer is used: the layers, and the shape of a sample.

Each is checked against its twin, finite differences, PyTorch, ONNX Runtime and its own file.
"""

import numpy as np

from fastml import nn

D, VECTORS = nn.Dense, np.cos(np.arange(55.0) ** 2).reshape(11, 5)
BLOCK = nn.Residual([nn.LayerNorm(), D(70, "gelu"), nn.Dropout(0.2), D(19)])
GATE = nn.Parallel([[], [D(19, "sigmoid")], [D(19, "tanh")]], "multiply")
SAME = nn.Conv2D(5, 3, padding="same")
BASE = nn.Network(
    [D(33), nn.BatchNorm(), nn.Activation("relu"), nn.Dropout(0.5), D(4)], 7, random_state=1
)
BASE.set_weights({"1.running_mean": np.linspace(-1, 1, 33)})
FROZEN = nn.Network([nn.Frozen([D(7, "tanh")]), D(4)], 7, random_state=2)

CASES = {
    "residual": ([D(19, "tanh"), BLOCK, BLOCK, D(3)], 7),
    "residual on X": ([BLOCK], (3, 19)),
    "residual with a shortcut": ([D(4, "relu"), nn.Residual([D(37)], [D(37)], "silu"), D(2)], 7),
    "residual of nothing": ([D(5, "sigmoid"), nn.Residual([], activation="tanh")], 3),
    "residual maps": (
        [SAME, nn.Residual([SAME, nn.BatchNorm()], activation="relu"), nn.GlobalAvgPool()],
        (6, 5, 2),
    ),
    "concat": ([D(9, "tanh"), nn.Parallel([[D(17, "relu")], [], [D(1)]]), D(3)], 7),
    "add": ([nn.Parallel([[D(21, "tanh")], [D(21)], [D(21, "softmax")]], "add"), D(2)], (2, 7)),
    "multiply": ([D(19, "relu"), GATE], 7),
    "one branch": ([nn.Parallel([[D(3)]])], 7),
    "branches in other rows": (
        [D(24, "tanh"), nn.Parallel([[], [nn.Reshape((4, 6)), D(2), nn.Flatten()]]), D(2)],
        5,
    ),
    "columns": ([D(20, "tanh"), nn.Columns([19, 0, 0, -3]), D(3)], 7),
    "one column": ([D(6, "tanh"), nn.Columns(2), D(3)], (4, 7)),
    "table": (
        [
            nn.Parallel([[nn.Columns(0), nn.Embedding(50, 8)], [nn.Columns([1, 2, 3])]]),
            D(5, "relu"),
        ],
        4,
    ),
    "bag of tokens": ([nn.Columns([1, 3]), nn.Embedding(11, 5, VECTORS), nn.GlobalAvgPool()], 4),
    "frozen": ([D(7, "tanh"), nn.Frozen(BASE.layers), D(2)], 5),
    "frozen first": (
        [nn.Frozen([SAME, nn.MaxPool2D(2), nn.LayerNorm()]), nn.Flatten(), D(2)],
        (6, 4, 2),
    ),
    "frozen maps": ([SAME, nn.Frozen([SAME, nn.MaxPool2D(2), SAME, nn.LayerNorm()])], (6, 4, 2)),
    "frozen vectors": ([nn.Frozen([nn.Embedding(11, 5, VECTORS)]), nn.GRU(3)], (None,)),
    "frozen steps": ([D(4), nn.Frozen([nn.Bidirectional(nn.LSTM(5))])], (None, 3)),
    "pretrained": ([nn.Pretrained(BASE, until=-1), D(2)], 7),
    "unfrozen": ([nn.Pretrained(FROZEN, unfreeze=True)], 7),
    "layer norm": (
        [D(131, "relu"), nn.LayerNorm(), nn.Activation("tanh"), nn.LayerNorm(0.1)],
        (5, 7),
    ),
    "gelu maps": (
        [nn.Conv2D(5, 3, activation="gelu"), nn.MaxPool2D(2), nn.GlobalMaxPool()],
        (8, 7, 3),
    ),
    "grouped maps": (
        [nn.Conv2D(6, 3, 2, 1, groups=3, bias=False), nn.BatchNorm(), nn.Conv2D(6, 2, groups=6)],
        (9, 8, 3),
    ),
    "padded pools": ([SAME, nn.MaxPool2D(3, 2, 1), nn.AvgPool2D(3, 1, (1, 0))], (9, 8, 2)),
    "joined maps": ([SAME, nn.Parallel([[SAME], []]), nn.Activation("softmax"), D(2)], (4, 5, 2)),
    "rescale": ([D(17, "tanh"), nn.Rescale(np.arange(17) / 9, -1), nn.Rescale(0.5)], 3),
    "rescale images": ([nn.Rescale([1, 2, 3], [0, 1, -1]), SAME, nn.Rescale(2, 1)], (4, 5, 3)),
    "augmented": ([nn.RandomFlip(), nn.RandomShift(2), SAME], (6, 7)),
    "augmented maps": ([SAME, nn.RandomShift((0, 3)), nn.RandomFlip(), SAME], (3, 4, 2)),
    "blocks of steps": ([D(19), BLOCK, GATE, nn.Rescale(2), nn.Columns([4, 1])], (None, 3)),
    "pooled steps": (
        [D(18, "tanh"), nn.Parallel([[nn.GlobalAvgPool()], [nn.GlobalMaxPool()], [nn.LSTM(4)]])],
        (None, 3),
    ),
    "residual cells": (
        [nn.Embedding(9, 6), nn.Residual([nn.GRU(6, True)]), nn.RNN(3, True)],
        (None,),
    ),
    "attention": ([D(21, "tanh"), nn.SelfAttention(3), nn.SelfAttention(1, True)], (None, 3)),
    "attention on patches": (
        [SAME, nn.Reshape((-1, 5)), nn.PositionEmbedding(13), nn.SelfAttention(5), nn.Flatten()],
        (4, 3, 2),
    ),
    "gpt": (
        [nn.Embedding(9, 32), nn.PositionEmbedding(11), *[nn.TransformerBlock(2, causal=True)] * 2],
        (None,),
    ),
    "bert": (
        [nn.PositionEmbedding(20), nn.TransformerBlock(2, 19, dropout=0.2, norm_first=False)],
        (None, 6),
    ),
    "frozen block": (
        [D(8), nn.Frozen([nn.PositionEmbedding(11), nn.TransformerBlock(2)])],
        (None, 3),
    ),
    "tokens among features": (
        [nn.Parallel([[nn.Columns(1), nn.Embedding(6, 3)], [nn.Columns([0, 2])]]), nn.GRU(4)],
        (None, 3),
    ),
}


def samples(case, count):
    """As `problem` takes them: a number, or for sequences their lengths."""
    ragged = np.atleast_1d(CASES[case][1])[0] is None
    return [1 + 7 * k % 11 for k in range(count)] if ragged else count
