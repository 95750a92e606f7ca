import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.model_selection import ValidationCurveDisplay

from fastml import BayesianRidge, MLPClassifier, Ridge, mdp, nn, plot, rl

X = np.random.default_rng(0).normal(size=(60, 2))
y = X[:, 0] > 0


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_loss_curves_and_a_label_that_stays_text():
    model, given = MLPClassifier(max_iter=4, early_stopping=True).fit(X, y), plt.subplots()[1]
    assert plot.loss_curves(model, ax=given, label=r"$\nonsense$") is given
    assert_array_equal(given.lines[0].get_ydata(), model.loss_curve_)
    assert_array_equal(given.lines[1].get_ydata(), model.validation_loss_curve_)
    given.figure.canvas.draw()


def test_filters_and_maps_show_the_networks_numbers():
    network = nn.Network([nn.Conv2D(2, (1, 2)), nn.Conv2D(3, 1)], (2, 3))
    network.set_weights({"0.weight": np.reshape([[-1, 2], [1, 3]], (1, 2, 1, 2))})
    shown = plot.filters(network).images[0].get_array()
    assert shown.compressed().tolist() == [-1, 1, 2, 3]
    assert plot.filters(network, layer=1).images[0].get_array().shape == (5, 3)
    maps = plot.feature_maps(network, [[0, 1, 3], [0, 0, 0]]).images[0].get_array()
    assert_array_equal(maps[0].compressed(), [1, 2, 3, 11])
    signal = nn.Network([nn.Conv1D(4, 3)], (9, 2))
    assert plot.feature_maps(signal, np.ones((9, 2))).images[0].get_array().shape == (4, 7)
    assert plot.filters(signal).images[0].get_array().shape == (7, 7)


def test_feature_maps_after_columns_chosen_by_name():
    layers = [nn.Columns(["c", "a"]), nn.Conv1D(4, 3), nn.Flatten()]
    network = nn.Network(layers, (9, 3), columns=["a", "b", "c"], random_state=0)
    sample = np.arange(27.0).reshape(9, 3)
    maps = plot.feature_maps(network, sample).images[0].get_array()
    assert_array_equal(maps, network.forward(sample[None]).reshape(7, 4).T)


def test_a_grid_world_has_its_values_and_arrows_in_place():
    world = mdp.grid_world(["...+", ".#.-", "S..."])
    ax = plot.grid_world(world, mdp.solve(world))
    picture, arrows = ax.images[0].get_array(), ax.collections[0]
    assert_allclose(picture[0], [0.812, 0.868, 0.918, 1], atol=1e-3)
    assert picture.mask[1, 1]
    assert_array_equal(np.sign([arrows.U[:4], arrows.V[:4]]), [[1, 1, 1, 0], [0, 0, 0, -1]])


def test_returns_and_regret():
    assert_allclose(plot.returns([1, 3, 8], window=2).lines[0].get_ydata(), [1, 2, 5.5])
    result = rl.UCB(2, random_state=0).simulate([0.2, 0.8], steps=50, runs=5)
    assert_array_equal(plot.regret(result).lines[0].get_ydata(), result.mean)


def test_the_band_spans_the_deviations():
    model = BayesianRidge().fit(X, X[:, 1] + y)
    mean, std = model.predict(X, return_std=True)
    ax = plot.predictive_band(model, X, column=1, deviations=2)
    assert_array_equal(ax.lines[0].get_xdata(), np.sort(X[:, 1]))
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == (mean + 2 * std).max()


def test_scikit_learns_displays_take_our_estimators():
    model = Ridge().fit(X, y)
    assert DecisionBoundaryDisplay.from_estimator(model, X).response.shape == (100, 100)
    curve = ValidationCurveDisplay.from_estimator(
        model, X, y, param_name="alpha", param_range=[1, 9]
    )
    assert curve.test_scores.shape == (2, 5)


def test_refusals():
    with pytest.raises(NotFittedError):
        plot.loss_curves(MLPClassifier())
    with pytest.raises(ValueError, match="Ridge lacks"):
        plot.loss_curves(Ridge().fit(X, y))
    with pytest.raises(ValueError, match="no convolution"):
        plot.filters(nn.Network([nn.Dense(2)], 3))
    chain = mdp.MDP(np.ones((2, 1, 2)) / 2, [0, 1], 0.9)
    with pytest.raises(ValueError, match="grid's shape"):
        plot.grid_world(chain, mdp.solve(chain), moves=["up"])


@pytest.mark.parametrize(
    ("package", "use", "extra"),
    [
        ("matplotlib", "fastml.plot", "plot"),
        ("onnx", "fastml.to_onnx(None, 'model.onnx')", "onnx"),
    ],
)
def test_a_missing_extra_names_its_command(package, use, extra):
    code = (
        f"import sys; sys.modules[{package!r}] = None; from fastml import *; import fastml; {use}"
    )
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert f'pip install "fastml-engine[{extra}]"' in error


def test_a_band_against_a_named_column():
    frame = pd.DataFrame(X, columns=["a", "b"])
    ax = plot.predictive_band(BayesianRidge().fit(frame, y), frame, column="b")
    assert_array_equal(ax.lines[0].get_xdata(), np.sort(X[:, 1]))


def test_a_finite_horizon_shows_its_first_step():
    world = mdp.grid_world(["S..+"], slip=0)
    ax = plot.grid_world(world, mdp.finite_horizon(world, 3))
    assert_allclose(ax.images[0].get_array()[0], [-0.12, 0.92, 0.96, 1])
    assert (ax.collections[0].U[1:] > 0).all()


def test_the_wrong_object_is_named():
    with pytest.raises(NotFittedError):
        plot.grid_world(mdp.grid_world(["S+"]), rl.QLearning())
    with pytest.raises(TypeError, match="simulate"):
        plot.regret(rl.UCB(2))
    with pytest.raises(ValueError, match="UCB lacks"):
        plot.returns(rl.UCB(2))
    with pytest.raises(ValueError, match="whole number"):
        plot.returns([1, 2, 3], window=1.5)
