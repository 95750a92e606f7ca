import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.linalg import subspace_angles
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastml import Autoencoder, nn
from fastml.nn.training import session
from tests.checks import peak_bytes, stochastic

MAPS = {
    "encoder": [nn.Conv2D(8, 3, padding="same", activation="relu"), nn.MaxPool2D(2)],
    "decoder": [nn.Dense(256, "relu"), nn.Reshape((8, 8, 4)), nn.Conv2D(8, 3, 1, "same", "relu")],
}


@parametrize_with_checks([Autoencoder(epochs=3)], expected_failed_checks=stochastic)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_linear_one_finds_the_principal_subspace():
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(12, 12)))[0]
    X = rng.normal(size=(500, 12)) * np.geomspace(3, 0.1, 12) @ rotation + 1
    optimizer = nn.Adam(0.02)
    model = Autoencoder(3, encoder=[], optimizer=optimizer, epochs=1500, batch_size=500)
    model.set_params(random_state=0).fit(X)
    pca = PCA(3).fit(X)
    directions = model.inverse_transform(np.eye(3)) - model.inverse_transform(np.zeros((1, 3)))
    assert subspace_angles(directions.T, pca.components_.T).max() < 0.01
    least = np.square(pca.inverse_transform(pca.transform(X)) - X).mean()
    assert -model.score(X) == pytest.approx(least, 2e-3)


@pytest.mark.parametrize(
    ("settings", "shape", "code"),
    [
        ({"loss": "log_loss"}, (64,), 8),
        ({"n_components": None, "encoder": [nn.Dense(40, "tanh"), nn.Dense(9)]}, (64,), 9),
        (MAPS, (8, 8), 8),
        ({**MAPS, "input_shape": (8, 8, 1)}, (64,), 8),
        ({"n_components": None, "encoder": MAPS["encoder"]}, (8, 8, 1), 128),
        ({"n_components": None, "encoder": [nn.Conv1D(5, 3, padding="same")]}, (16, 4), 80),
    ],
)
def test_the_halves_make_the_whole(digits, settings, shape, code):
    X, new = (rows.reshape(-1, *shape) for rows in digits[:2])
    model = Autoencoder(8, epochs=8, optimizer=nn.Adam(0.005), random_state=0)
    codes = model.set_params(**settings).fit(X).transform(new)
    assert codes.shape == (len(new), code) == (len(new), len(model.get_feature_names_out()))
    rebuilt = model.inverse_transform(codes)
    np.testing.assert_allclose(rebuilt, model.reconstruct(new), atol=1e-5)
    errors = np.square(rebuilt - new).reshape(len(new), -1).mean(axis=1)
    np.testing.assert_allclose(model.reconstruction_error(new), errors, 1e-3)
    assert errors.mean() < 0.45 * new.var(axis=0).mean()


@pytest.mark.parametrize("corruption", ["noise", "masking"])
def test_denoises(digits, corruption):
    X, clean, rng = *digits[:2], np.random.default_rng(0)
    spoilt = {
        "noise": clean + rng.normal(0, 0.4, clean.shape),
        "masking": clean * (rng.random(clean.shape) > 0.4) / 0.6,
    }[corruption]
    plain = Autoencoder(48, random_state=0)
    models = plain.fit(X), clone(plain).set_params(**{corruption: 0.4}).fit(X)
    errors = [np.square(model.reconstruct(spoilt) - clean).mean() for model in models]
    assert errors[1] < 0.7 * errors[0]


@pytest.mark.parametrize(
    "form", [np.uint8, np.float64, np.float32, sp.csr_array, lambda X: sp.csr_array(np.uint8(X))]
)
def test_form_and_threads_change_no_bit(form, digits, monkeypatch, eager_threads):
    monkeypatch.setattr(session, "_CONVERTED_VALUES", 5000)
    X, weights = np.float32(digits[0][:300] * 16), np.arange(300) % 4 + 1
    model = Autoencoder(5, noise=0.1, masking=0.1, epochs=2, early_stopping=True, random_state=0)
    expected = clone(model).set_params(n_jobs=1).fit(X, sample_weight=weights)
    model.set_params(n_jobs=3).fit(form(X), sample_weight=weights)
    assert model.validation_loss_curve_ == expected.validation_loss_curve_
    np.testing.assert_array_equal(model.transform(form(X)), expected.transform(X))


def test_partial_fit_goes_on_as_fit_does(digits):
    X, model = digits[0], Autoencoder(noise=0.1, epochs=2, random_state=0)
    stepwise = clone(model).partial_fit(X).partial_fit(X)
    np.testing.assert_array_equal(stepwise.transform(X), model.fit(X).transform(X))


def test_validation_loss_is_the_clean_error(digits):
    model = Autoencoder(noise=0.2, epochs=3).fit(digits[0], X_val=digits[1])
    assert min(model.validation_loss_curve_) == pytest.approx(-64 * model.score(digits[1]), 1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_the_data_is_not_copied(dtype):
    X = np.ones((40_000, 784), dtype)
    model = Autoencoder(encoder=[], epochs=1)
    assert peak_bytes(lambda: model.fit(X).reconstruction_error(X)) < 24e6


def test_reordered_columns(digits):
    frame = pd.DataFrame(digits[1]).add_prefix("pixel")
    model = Autoencoder(epochs=1).fit(frame)
    np.testing.assert_array_equal(model.transform(frame.iloc[:, ::-1]), model.transform(frame))


def test_a_model_of_images_takes_flat_rows(digits):
    X = digits[1]
    model = Autoencoder(epochs=1).fit(X.reshape(-1, 8, 8))
    for rows in X, pd.DataFrame(X):
        np.testing.assert_array_equal(model.transform(rows), model.transform(X.reshape(-1, 8, 8)))


def test_refusals(digits):
    X = digits[1]
    for settings, message in [
        ({"loss": "log_loss"}, r"in \[0, 1\], but there is 2"),
        ({"encoder": [nn.GRU(3)]}, "recurrent"),
        ({"encoder": [], "n_components": None}, "at least one layer"),
        ({"input_shape": (5, 5)}, "samples of shape 64"),
    ]:
        with pytest.raises(ValueError, match=message):
            Autoencoder(**settings).fit(2 * X)
    model = Autoencoder(epochs=1).fit(X)
    with pytest.raises(ValueError, match="a code has 2"):
        model.inverse_transform(np.ones((4, 3)))
    model.network_ = nn.Network([nn.Dense(3), nn.Dense(2), nn.Dense(900)], 64)
    for method in (model.transform, model.reconstruction_error, model.partial_fit):
        with pytest.raises(ValueError, match="not an autoencoder"):
            method(X)


def test_codes_in_a_frame_are_matched_by_name():
    X = np.random.default_rng(0).normal(size=(40, 5))
    model = Autoencoder(3, epochs=1).set_output(transform="pandas").fit(X)
    codes = model.transform(X)
    expected = model.inverse_transform(codes.to_numpy())
    np.testing.assert_array_equal(model.inverse_transform(codes.iloc[:, ::-1]), expected)
