"""Data for the workloads: Fashion-MNIST, and generated sets that need no download."""

import gzip
import os
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import scipy.sparse as sp

DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"

Labelled = tuple[np.ndarray, np.ndarray]


@cache
def fashion_mnist(split: str = "train") -> Labelled:
    """The "train" or "test" images as float32 rows of 784 in [0, 1], and their labels."""
    folder = Path(os.environ.get("FASTML_FASHION_MNIST", DEBIAN_FOLDER))
    prefix = {"train": "train", "test": "t10k"}[split]
    if not (folder / f"{prefix}-images-idx3-ubyte.gz").exists():
        raise FileNotFoundError(
            f"Fashion-MNIST is not in {folder}; install Debian's dataset-fashion-mnist, "
            "or set FASTML_FASHION_MNIST to the folder of its four .gz files."
        )

    def read(name: str, header: int) -> np.ndarray:
        raw = gzip.decompress((folder / f"{prefix}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(raw, np.uint8, offset=header)

    images = read("images-idx3", 16).reshape(-1, 784)
    return images / np.float32(255), read("labels-idx1", 8).astype(np.int64)


@lru_cache(maxsize=2)
def generated_images(rows: int) -> Labelled:
    """Stands in for Fashion-MNIST: ten overlapping classes of 28 x 28 images, half black."""
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=rows)
    styles = rng.normal(size=(10, 49))[labels] + 2.2 * rng.normal(size=(rows, 49))
    coarse = (styles / 5).astype(np.float32).reshape(rows, 7, 1, 7, 1)
    images = rng.random((rows, 7, 4, 7, 4), dtype=np.float32)
    images += coarse - np.float32(0.5)
    return images.clip(0, 1, out=images).reshape(rows, 784), labels


@cache
def sparse_rows(rows: int, columns: int = 100_000, entries: int = 60) -> Labelled:
    """A float32 CSR matrix with unit rows of `entries` entries, and noisy linear binary labels."""
    rng = np.random.default_rng(0)
    indices = rng.integers(columns, size=rows * entries, dtype=np.int32)
    values = rng.standard_normal(rows * entries, dtype=np.float32) / np.float32(entries**0.5)
    starts = np.arange(rows + 1, dtype=np.int32) * entries
    X = sp.csr_array((values, indices, starts), shape=(rows, columns))
    X.sum_duplicates()
    scores = X @ rng.normal(size=columns) + 0.3 * rng.normal(size=rows)
    return X, (scores > 0).astype(np.int64)
