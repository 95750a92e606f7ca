"""Keeps each model of the zoo as a file and as a pickle, with its answers, for later releases.

`python -m tests.files.archive` adds what the folder of the present format lacks. It never replaces
a file or an answer.
"""

import pickle
from pathlib import Path

import numpy as np

import fastml
from fastml.files._container import VERSION
from tests.files import zoo


def read(path):
    return fastml.load(path) if path.suffix == ".fastml" else pickle.loads(path.read_bytes())


def answers(path):
    """What the model in this file answers now, and after further training, by name."""
    name, found = path.stem, {}
    stages = {"": read(path), " further": zoo.trained_further(name, read(path))}
    for stage, model in stages.items():
        parts = [] if model is None else zoo.answers(name, model)
        found |= {f"{name}{stage} {at}": part for at, part in enumerate(parts)}
    return found


def complete(folder):
    folder.mkdir(exist_ok=True)
    record = folder / "answers.npz"
    known = dict(np.load(record)) if record.exists() else {}
    for name in zoo.CASES:
        file, pickled = folder / f"{name}.fastml", folder / f"{name}.pickle"
        if not file.exists():
            fastml.save(zoo.model(name), file)
        if not pickled.exists():
            pickled.write_bytes(pickle.dumps(zoo.model(name)))
        known = answers(file) | known
    np.savez_compressed(record, **known)


if __name__ == "__main__":
    complete(Path(__file__).with_name(f"version_{VERSION}"))
