"""A classifier of a folder of photographs, on a frozen ResNet-18.

    python examples/photographs.py FOLDER

FOLDER has a subfolder of photographs for each class. Without it, the classes are cuttings from
scikit-learn's two sample photographs. Needs the `pretrained` extra and Pillow.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image
from sklearn.model_selection import train_test_split

import fastml
from fastml import NetClassifier, nn


def read(folder):
    kinds = Image.registered_extensions()
    paths = sorted(path for path in Path(folder).glob("*/*") if path.suffix.lower() in kinds)
    upright = (ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths)
    photos = np.stack([ImageOps.fit(photo, (224, 224)) for photo in upright])
    return photos, [path.parent.name for path in paths]


def write_cuttings(folder):
    rng = np.random.default_rng(0)
    for name in ("china", "flower"):
        photo = load_sample_image(f"{name}.jpg")
        Path(folder, name).mkdir()
        for number, (top, left) in enumerate(rng.integers((300, 500), size=(24, 2))):
            cutting = Image.fromarray(photo[top : top + 120, left : left + 120])
            cutting.save(Path(folder, name, f"{number}.jpg"))
    return folder


with TemporaryDirectory() as spare:
    X, y = read(sys.argv[1] if len(sys.argv) > 1 else write_cuttings(spare))
X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)

features = nn.Frozen([nn.Pretrained("timm/resnet18.a1_in1k", until=-1)])
model = NetClassifier([features], optimizer=nn.Adam(0.01), epochs=3, batch_size=8, random_state=0)
fastml.save(model.fit(X, y), "photographs.fastml")
print(f"Test accuracy {fastml.load('photographs.fastml').score(X_test, y_test):.3f}")
