"""timm's ResNets, against PyTorch's functions on the published tensors."""

import json
import pickle
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file
from sklearn.datasets import load_sample_images

import fastml
from fastml import NetClassifier, nn
from tests.nn.checks import assert_close

RESNET_18 = "timm/resnet18.a1_in1k"
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.1]
PHOTOS = np.stack(load_sample_images().images)


def in_pytorch(config, arrays, photos):
    w = {name: torch.tensor(array, dtype=float) for name, array in arrays.items()}

    def unit(x, conv, norm, stride=1):
        bank = w[f"{conv}.weight"]
        x = F.conv2d(x, bank, None, stride, bank.shape[-1] // 2, 1, x.shape[1] // bank.shape[1])
        kinds = "running_mean", "running_var", "weight", "bias"
        return F.batch_norm(x, *(w[f"{norm}.{kind}"] for kind in kinds))

    mean, std = (torch.tensor(config["pretrained_cfg"][key]) for key in ("mean", "std"))
    x = ((torch.tensor(photos, dtype=float) / 255 - mean) / std).permute(0, 3, 1, 2)
    if "conv1.weight" in w:
        x = unit(x, "conv1", "bn1", 2)
    else:
        x = unit(unit(x, "conv1.0", "conv1.1", 2).relu(), "conv1.3", "conv1.4").relu()
        x = unit(x, "conv1.6", "bn1")
    x = F.max_pool2d(x.relu(), 3, 2, 1)
    blocks = {name.removesuffix(".conv2.weight") for name in w if name.endswith(".conv2.weight")}
    for at in sorted(blocks, key=lambda name: (name[5], int(name[7:]))):
        stride, deep = 2 if at.endswith(".0") and at != "layer1.0" else 1, f"{at}.bn3.bias" in w
        y = unit(x, f"{at}.conv1", f"{at}.bn1", 1 if deep else stride).relu()
        y = unit(y, f"{at}.conv2", f"{at}.bn2", stride if deep else 1)
        y = unit(y.relu(), f"{at}.conv3", f"{at}.bn3") if deep else y
        if f"{at}.downsample.0.weight" in w:
            x = unit(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
        elif f"{at}.downsample.1.weight" in w:
            x = F.avg_pool2d(x, stride, ceil_mode=True, count_include_pad=False)
            x = unit(x, f"{at}.downsample.1", f"{at}.downsample.2")
        x = (x + y).relu()
    return F.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"]).numpy()


@pytest.mark.parametrize("name", [RESNET_18, "timm/resnet50.a1_in1k"])
def test_logits_of_photographs(name, published):
    layer = nn.Pretrained(published(name))
    with open(hf_hub_download(name, "config.json")) as file:
        config, arrays = json.load(file), load_file(hf_hub_download(name, "model.safetensors"))
    for photos in PHOTOS[:, 100:201, 250:325], PHOTOS[:, ::2, 100:548:2]:
        logits = nn.Network([layer], photos.shape[1:]).forward(photos)
        assert_close(logits, in_pytorch(config, arrays, photos), 1e-4)
    assert 985 in np.argsort(logits[1])[-3:]  # ImageNet's daisy


def tiny(architecture):
    """The config and tensors of a thin model with the architecture's blocks."""
    rng, arrays = np.random.default_rng(0), {}
    deep_stem, bottleneck = architecture.endswith("d"), "18" not in architecture

    def unit(conv, norm, channels, filters, size):
        spread = (channels * size**2) ** -0.5
        arrays[f"{conv}.weight"] = rng.normal(0, spread, (filters, channels, size, size))
        for kind in "weight", "bias", "running_mean", "running_var":
            arrays[f"{norm}.{kind}"] = rng.uniform(0.3, 1, filters)
        arrays[f"{norm}.num_batches_tracked"] = np.array(7)

    for conv, norm, channels, size in (
        [("conv1.0", "conv1.1", 3, 3), ("conv1.3", "conv1.4", 4, 3), ("conv1.6", "bn1", 4, 3)]
        if deep_stem
        else [("conv1", "bn1", 3, 7)]
    ):
        unit(conv, norm, channels, 4, size)
    channels = 4
    for stage, block in np.ndindex(4, 2):
        at, width = f"layer{stage + 1}.{block}", 4 * (stage + 1 + bottleneck)
        sizes = [(channels, 6, 1), (2, 6, 3), (6, width, 1)]  # the middle one has 3 groups
        for k, size in enumerate(
            sizes if bottleneck else [(channels, width, 3), (width, width, 3)]
        ):
            unit(f"{at}.conv{k + 1}", f"{at}.bn{k + 1}", *size)
        if width != channels:
            conv, norm = (f"{at}.downsample.{deep_stem + k}" for k in (0, 1))
            unit(conv, norm, channels, width, 1)
        channels = width
    arrays |= {"fc.weight": rng.normal(size=(5, channels)), "fc.bias": rng.normal(size=5)}
    trained = {"mean": MEAN, "std": STD, "input_size": [3, 32, 32]}
    return {"architecture": architecture, "pretrained_cfg": trained}, arrays


def write(folder, config, arrays):
    (folder / "config.json").write_text(json.dumps(config))
    save_file(arrays, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize("architecture", ["resnet18", "resnet18d", "resnet26", "resnet26d"])
def test_a_folder(architecture, tmp_path):
    config, arrays = tiny(architecture)
    photos = PHOTOS[:, :75:2, :101:2]
    net = nn.Network([nn.Pretrained(write(tmp_path, config, arrays))], photos.shape[1:])
    assert_close(net.forward(photos), in_pytorch(config, arrays, photos), 1e-4)
    fastml.to_onnx(net, tmp_path / "net.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    assert_close(session.run(None, {"X": photos.astype("f")})[0], net.forward(photos), 1e-4)


def test_a_saved_model_holds_its_weights(tmp_path):
    (folder := tmp_path / "mine").mkdir()
    layer = nn.Pretrained(str(write(folder, *tiny("resnet18"))), until=-1)
    photos = PHOTOS[:, :40, :40]
    model = NetClassifier([layer], epochs=1).fit(photos, ["china", "flower"])
    fastml.save(model, tmp_path / "model")
    for file in folder.iterdir():
        file.unlink()
    loaded = fastml.load(tmp_path / "model")
    assert loaded.layers[0] is loaded.network_.layers[0]  # the file has it once
    for copy in loaded, pickle.loads(pickle.dumps(model)):
        assert repr(copy.layers) == "[Pretrained(source='mine', until=-1)]"
        np.testing.assert_array_equal(copy.predict_proba(photos), model.predict_proba(photos))


def test_scaled_pixels_warn(tmp_path):
    layers = [nn.RandomFlip(), nn.Frozen([nn.Pretrained(write(tmp_path, *tiny("resnet18")))])]
    scaled = PHOTOS[:, :40, :40] / 255
    model = NetClassifier(layers, epochs=1).fit(PHOTOS[:, :40, :40], [0, 1])
    for call in model.predict, model.network_.forward, lambda X: model.fit(X, [0, 1]):
        with pytest.warns(UserWarning, match="takes pixels from 0 to 255"):
            call(scaled)
    with pytest.warns(UserWarning, match="leave out the Rescale"):
        nn.Network([nn.Rescale(1 / 255), *layers], (40, 40, 3))


@pytest.mark.parametrize(
    ("shape", "message"), [((40, 40), "RGB"), ((40, 40, 4), "RGB"), ((3, 40, 40), "transpose")]
)
def test_other_images_are_refused(shape, message, tmp_path):
    with pytest.raises(ValueError, match=rf"Pretrained \(layer 0\) takes images .*{message}"):
        nn.Network([nn.Pretrained(write(tmp_path, *tiny("resnet18")))], shape)


def test_images_of_different_sizes_are_named():
    with pytest.raises(ValueError, match=r"Sample 1 of X has shape \(9, 8, 3\)"):
        NetClassifier([nn.Conv2D(2, 3)]).fit([np.ones((8, 8, 3)), np.ones((9, 8, 3))], [0, 1])


def test_a_model_without_a_classifier(tmp_path):
    config, arrays = tiny("resnet18")
    photos, whole = PHOTOS[:, :40, :40], nn.Pretrained(write(tmp_path, config, arrays), until=-1)
    del arrays["fc.weight"], arrays["fc.bias"]
    bare = nn.Pretrained(write(tmp_path, config | {"num_classes": 0}, arrays), until=-1)
    np.testing.assert_array_equal(
        *(nn.Network([x], (40, 40, 3)).forward(photos) for x in (whole, bare))
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c, w: c.update(architecture="vit_tiny"), "architecture 'vit_tiny'.*resnet18"),
        (lambda c, w: c.update(architecture=["resnet18"]), r"architecture \['resnet18'\]"),
        (lambda c, w: c.update(model_args={"act_layer": "silu"}), "changes .* act_layer"),
        (lambda c, w: c["pretrained_cfg"].pop("std"), "malformed.*'std'"),
        (lambda c, w: w.pop("layer2.1.bn2.bias"), "lack the tensor 'layer2.1.bn2.bias'"),
        (lambda c, w: w.update({"layer1.0.se.w": np.ones(1)}), "no use for .* 'layer1.0.se.w'"),
        (lambda c, w: w.update({"fc.weight": np.ones(5)}), "'fc.weight' is float64 of the shape"),
        (lambda c, w: w.update({"bn1.bias": np.ones(5)}), r"has shape \(4,\), not \(5,\)"),
        (lambda c, w: w["bn1.running_var"].fill(-1), "'bn1.running_var' is negative"),
        (lambda c, w: c["pretrained_cfg"].update(mean=[0, 0]), r"its mean \[0. 0.\]"),
        (lambda c, w: w["fc.bias"].fill(np.nan), "'fc.bias' is not finite"),
    ],
)
def test_a_spoilt_model_is_refused(spoil, message, tmp_path):
    config, arrays = tiny("resnet18")
    spoil(config, arrays)
    with pytest.raises(ValueError, match=message):
        nn.Pretrained(write(tmp_path, config, arrays))


def test_only_safetensors_are_read(tmp_path):
    weights = write(tmp_path, *tiny("resnet18")) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(ValueError, match="Cannot read the weights"):
        nn.Pretrained(tmp_path)
    other = weights.rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(ValueError, match=r"has no model.safetensors. .* no other format"):
        nn.Pretrained(tmp_path)
    with pytest.raises(ValueError, match="is a file"):
        nn.Pretrained(other)
    with pytest.raises(FileNotFoundError, match="no folder"):
        nn.Pretrained(tmp_path / "absent")


def test_without_a_connection_or_pytorch(tmp_path, monkeypatch):
    script = f"""
import sys
from fastml import nn
nn.Pretrained({str(write(tmp_path, *tiny("resnet18")))!r})
assert "torch" not in sys.modules
nn.Pretrained("{RESNET_18}")"""
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "ConnectionError" in error
    assert "Hub could not be reached" in error
