"""Training on 2 GiB of rows in a process that may allocate 512 MiB.

The cap is Linux's limit on a process's data, which does not count a file mapped for reading.
Writes the rows to a temporary folder, and removes them.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

CAP = 512 << 20
COLUMNS, CHUNK = 512, 10_000
ROWS = -(-4 * CAP // (4 * COLUMNS * CHUNK)) * CHUNK


def write(folder):
    rng = np.random.default_rng(0)
    truth, labels = rng.normal(size=COLUMNS).astype(np.float32), []
    with open(folder / "X", "wb") as file:
        for _ in range(ROWS // CHUNK):
            chunk = rng.random((CHUNK, COLUMNS), np.float32) - 0.5
            chunk.tofile(file)
            labels.append(chunk @ truth > 0)
    np.save(folder / "y.npy", np.concatenate(labels))


def train(folder):
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    from fastml import GaussianNB, LogisticRegression, NetClassifier, Ridge, SGDClassifier, nn

    X = np.memmap(folder / "X", np.float32, "r", shape=(ROWS, COLUMNS))
    y = np.load(folder / "y.npy")
    try:
        np.array(X)
    except MemoryError:
        print(f"{X.nbytes / 2**30:.1f} GiB of rows do not fit in {CAP / 2**20:.0f} MiB")
    else:
        sys.exit("The cap has no effect on this system.")

    def report(how, model):
        accuracy = np.mean((model.predict(X[:CHUNK]) > 0.5) == y[:CHUNK])
        print(f"{how:9}{type(model).__name__:20}accuracy {accuracy:.3f}")
        assert accuracy > 0.95

    network = NetClassifier([nn.Dense(16, "relu")], epochs=1, random_state=0)
    descent = SGDClassifier("log_loss", max_iter=1, tol=None, random_state=0)
    for model in (descent, network, GaussianNB(), Ridge(), LogisticRegression(tol=1e-2)):
        report("mapped", model.fit(X, y))

    streamed = SGDClassifier("log_loss", random_state=0)
    with open(folder / "X", "rb") as file:
        for labels in y.reshape(-1, CHUNK):
            chunk = np.fromfile(file, np.float32, CHUNK * COLUMNS).reshape(CHUNK, COLUMNS)
            streamed.partial_fit(chunk, labels, classes=[False, True])
    report("streamed", streamed)


if sys.argv[1:2] == ["--train"]:
    train(Path(sys.argv[2]))
else:
    with tempfile.TemporaryDirectory() as name:
        write(Path(name))
        # Each thread's stack and BLAS buffer counts against the cap.
        threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, __file__, "--train", name]
        print(subprocess.check_output(command, env=os.environ | threads, text=True), end="")
