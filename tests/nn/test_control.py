"""Watching a fit, stopping it, and keeping what it had reached."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import fastml
from fastml import NetClassifier, NetRegressor, nn
from fastml.nn.training.trainer import Trainer
from tests.nn.checks import assert_same_weights

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X, LABELS = rng.normal(size=(60, 4)), np.arange(60) % 3
STEPS, TAGS = list(X.reshape(12, 5, 4)), list(LABELS.reshape(12, 5))
SMALL = [nn.Dense(5), nn.BatchNorm(), nn.Dropout(0.1)]
FITS = {
    "net": (NetClassifier(SMALL), (X, LABELS)),
    "mlp": (fastml.MLPRegressor(hidden_layer_sizes=3), (X, X[:, 0])),
    "lbfgs": (fastml.MLPClassifier(3, solver="lbfgs"), (X, LABELS)),
    "autoencoder": (fastml.Autoencoder(), (X,)),
    "tagger": (fastml.SequenceTagger([nn.GRU(3)]), (STEPS, TAGS)),
    "language": (fastml.LanguageModel([nn.GRU(3)]), ("abracadabra",)),
    "seq2seq": (fastml.Seq2Seq([nn.GRU(3)], [nn.GRU(3)]), (["ab", "bca"], ["ba", "acb"])),
}


def lasting(model, epochs):
    name = "epochs" if hasattr(model, "epochs") else "max_iter"
    return clone(model).set_params(**{name: epochs}, random_state=0)


def interrupt_after(epochs):
    def callback(model):
        if model.n_iter_ == epochs:
            raise KeyboardInterrupt

    return callback


@pytest.mark.parametrize("name", FITS)
def test_a_callback_sees_each_epoch_as_a_whole_model_and_can_stop(name, tmp_path):
    (model, data), seen = FITS[name], []
    stopped = lasting(model, 9).fit(*data, callback=lambda m: seen.append(m) or len(seen) == 3)
    assert [each.n_iter_ for each in seen] == [1, 2, 3]
    assert_same_weights(stopped, lasting(model, 3).fit(*data))
    fastml.save(seen[1], tmp_path / "model")
    loaded, expected = fastml.load(tmp_path / "model"), lasting(model, 2).fit(*data)
    assert_same_weights(loaded, expected)
    assert loaded.score(*data) == expected.score(*data)


def test_only_true_stops():
    model = lasting(FITS["net"][0], 4)
    assert model.fit(X, LABELS, callback=lambda m: m.score(X, LABELS)).n_iter_ == 4
    assert model.fit(X, LABELS, callback=lambda m: np.float64(m.loss_) > 0).n_iter_ == 1


@pytest.mark.parametrize("name", FITS)
def test_recover_adopts_the_last_whole_epoch(name):
    (model, data), expected = FITS[name], lasting(FITS[name][0], 2).fit(*FITS[name][1])
    model = lasting(model, 9)
    before = dict(vars(model))
    with pytest.raises(KeyboardInterrupt, match=r"model.recover\(\) adopts the last of the 2"):
        model.fit(*data, callback=interrupt_after(2))
    assert vars(model) == before
    assert model.recover() is model
    assert_same_weights(model, expected)
    assert (model.n_iter_, model.loss_) == (2, expected.loss_)
    with pytest.raises(ValueError, match="nothing to recover"):
        model.recover()


def test_half_an_epoch_leaves_no_trace_and_training_goes_on_bit_for_bit(monkeypatch):
    epoch = Trainer._epoch

    def failing_in_the_third(trainer, progress):
        loss = epoch(trainer, progress)
        if len(trainer.history.losses) == 3:
            raise MemoryError
        return loss

    model = lasting(FITS["net"][0], 5)
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_epoch", failing_in_the_third)
        with pytest.raises(MemoryError):
            model.fit(X, LABELS)
    model.set_params(warm_start=True, epochs=3).recover().fit(X, LABELS)
    expected = lasting(FITS["net"][0], 5).fit(X, LABELS)
    assert_same_weights(model, expected)
    assert model.loss_curve_ == expected.loss_curve_


def test_a_validated_fit_recovers_its_best_epoch():
    model, seen = NetRegressor(optimizer=nn.Adam(0.01), epochs=9, random_state=0), []

    def callback(current):
        seen.append(current)
        interrupt_after(6)(current)

    with pytest.raises(KeyboardInterrupt, match="the best of the 6"):
        model.fit(X, X[:, 0], X_val=X, y_val=-X[:, 0], callback=callback)
    best = np.argmin(model.recover().validation_loss_curve_)
    assert best < 5
    assert_same_weights(model, seen[best])


def test_a_later_fit_drops_what_could_have_been_recovered():
    model = lasting(FITS["autoencoder"][0], 3)
    with pytest.raises(KeyboardInterrupt):
        model.fit_transform(X, callback=interrupt_after(1))
    assert model.recover().n_iter_ == 1
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, callback=interrupt_after(1))
    with pytest.raises(ValueError, match="nothing to recover"):
        model.fit(X).recover()


LONG_BATCHES = {
    "dense": ([*[nn.Dense(2048, "relu")] * 6, nn.Dense(1)], (20_000, 64)),
    "convolution": ([nn.Conv2D(64, 3), nn.Conv2D(256, 15), nn.GlobalAvgPool()], (100, 64, 64, 1)),
    "recurrent": ([nn.LSTM(2048)], (1, 9000, 2)),
}


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("case", LONG_BATCHES)
def test_ctrl_c_ends_a_batch_that_would_take_many_seconds(case, n_jobs):
    """Judged by CPU time, which a busy machine does not stretch."""
    layers, shape = LONG_BATCHES[case]
    net, sent = nn.Network(layers, shape[1:], n_jobs=n_jobs), []
    data = np.ones(shape, np.float32), np.ones((shape[0], *net.output_shape), np.float32)

    def press(began):
        while time.process_time() < began + 1.5:
            time.sleep(0.01)
        sent.append(time.process_time())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press, args=[time.process_time()]).start()
    with pytest.raises(KeyboardInterrupt):
        net.loss_and_gradients(*data)
    assert time.process_time() - sent[0] < n_jobs


def test_cosine_decay_spans_each_fit():
    def fitted(steps, **options):
        optimizer = nn.Adam(0.01, schedule=nn.CosineDecay(steps, warmup=2))
        return NetClassifier(optimizer=optimizer, epochs=5, random_state=0, **options).fit(
            X, LABELS
        )

    model = fitted(None, warm_start=True)
    assert_same_weights(model, fitted(10))
    before = model.predict_proba(X)
    assert np.abs(model.fit(X, LABELS).predict_proba(X) - before).max() > 0.01
    with pytest.raises(ValueError, match="CosineDecay needs steps"):
        model.partial_fit(X, LABELS)


@pytest.mark.parametrize("name", ["net", "mlp", "tagger"])
def test_the_bar_shows_the_validation_loss_and_score(name, capsys):
    model, (X, y) = FITS[name]
    shown = lasting(model, 1).set_params(verbose=1).fit(X, y, X_val=X, y_val=y)
    bar = capsys.readouterr().err
    assert f"val_loss={shown.validation_loss_curve_[-1]:.3g}" in bar
    assert f"val_score={shown.score(X, y):.3g}" in bar
    assert_array_equal(shown.loss_, lasting(model, 1).fit(X, y, X_val=X, y_val=y).loss_)
