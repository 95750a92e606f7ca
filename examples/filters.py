"""Fixed edge detectors, then the filters that LeNet learns on Fashion-MNIST.

Needs matplotlib and Debian's dataset-fashion-mnist. Writes filters.png to the working directory.
"""

import matplotlib.pyplot as plt
import numpy as np

from fastml import NetClassifier, nn
from fastml.bench.data import fashion_mnist

X, y = fashion_mnist("train")
X_test, y_test = fashion_mnist("test")
boot = X_test[:1].reshape(1, 28, 28)

# A network with weights that we set is a fixed filter: [-1, 1] marks where a signal rises or falls.
signal = np.array([[0, 0, 1, 1, 1, 0, 0, 2, 2, 0]])
difference = nn.Network([nn.Conv1D(1, 2)], (10, 1))
difference.set_weights({"0.weight": np.reshape([-1, 1], (2, 1, 1))})
print("signal", signal[0], "\nedges  ", difference.forward(signal).ravel().astype(int))

sobel = np.outer([1, 2, 1], [-1, 0, 1])
edges = nn.Network([nn.Conv2D(2, 3, padding="same")], (28, 28))
edges.set_weights({"0.weight": np.stack([sobel, sobel.T], axis=-1)[:, :, None]})

lenet = NetClassifier(nn.lenet(), input_shape=(28, 28), epochs=3, batch_size=64, random_state=0)
print(f"LeNet's test accuracy: {lenet.fit(X, y).score(X_test, y_test):.3f}")

rows = {
    "An image, and its vertical and horizontal edges": np.dstack([*boot, *edges.forward(boot)]),
    "LeNet's first filters": lenet.network_.get_weights()["0.weight"][:, :, 0],
    "Their feature maps": lenet.network_.forward(boot, until=1)[0],
}
figure = plt.figure(figsize=(9, 5.5), layout="constrained")
for row, (title, pictures) in zip(figure.subfigures(3), rows.items(), strict=True):
    row.suptitle(title)
    for k, axes in enumerate(row.subplots(1, pictures.shape[-1])):
        limit = np.abs(pictures[..., k]).max()
        axes.imshow(pictures[..., k], cmap="RdBu_r", vmin=-limit, vmax=limit)
        axes.set(xticks=[], yticks=[])
figure.savefig("filters.png")
