import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import mixture, neighbors
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from fastml import GaussianMixture, KernelDensity
from fastml.reference.unsupervised.gaussians import em_step

KINDS = ["full", "tied", "diag", "spherical"]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def blobs(rows=400, columns=4, seed=0):
    """Multiples of 1/64, which float32 holds exactly even far from the origin."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(rows, columns)) @ (np.eye(columns) + rng.random((columns, columns)))
    return np.round(64 * (noise + rng.normal(0, 4, (3, columns))[np.arange(rows) % 3])) / 64


def start(X, kind):
    eye = np.eye(X.shape[1]) / 4 + 0.01
    precisions = {"full": [eye] * 3, "tied": eye, "diag": abs(X[:3]) + 1, "spherical": [1, 2, 3]}
    return {
        "covariance_type": kind,
        "weights_init": [0.2, 0.3, 0.5],
        "means_init": X[:3],
        "precisions_init": np.array(precisions[kind], float),
    }


@pytest.mark.parametrize("model", [GaussianMixture(), KernelDensity()], ids=repr)
def test_check_estimator(model):
    check_estimator(model, on_skip=None)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("beginning", ["given", "random"])
def test_mixture_agrees_with_scikit_learn(kind, beginning):
    X = blobs()
    drawn = {"covariance_type": kind, "init_params": "random", "n_init": 2}
    options = {"random_state": 0, **(start(X, kind) if beginning == "given" else drawn)}
    ours, theirs = (
        GaussianMixture(3, **options).fit(X),
        mixture.GaussianMixture(3, **options).fit(X),
    )
    for name in (name for name in vars(theirs) if name.endswith("_")):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)
    for method in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)
    for found, expected in zip(ours.sample(50), theirs.sample(50), strict=True):
        assert_allclose(found, expected, atol=1e-8)


def test_a_step_agrees_with_its_twin(isa):
    X = blobs(5000, 35)
    options = start(X, "full")
    model = GaussianMixture(3, max_iter=1, **options).fit(X)
    before = options["weights_init"], X[:3], np.linalg.inv(options["precisions_init"])
    found = model.weights_, model.means_, model.covariances_
    for ours, twin in zip(found, em_step(X, *before, 1e-6), strict=True):
        assert_allclose(ours, twin, atol=1e-9)


@given(st.sampled_from(KINDS), st.integers(0, 99), st.sampled_from(["kmeans", "random"]))
def test_em_never_lowers_the_likelihood(kind, seed, method):
    options = {"tol": 0, "reg_covar": 0, "max_iter": 15, "random_state": seed}
    model = GaussianMixture(4, covariance_type=kind, init_params=method, **options)
    assert np.diff(model.fit(blobs(seed=seed)).lower_bounds_).min() > -1e-12


@pytest.mark.parametrize(
    "model",
    [
        *(GaussianMixture(3, covariance_type=kind, random_state=0) for kind in KINDS),
        *(KernelDensity(bandwidth=width) for width in (0.7, "scott", "silverman")),
    ],
    ids=repr,
)
def test_densities_integrate_to_one(model):
    grid = np.mgrid[-25:25:0.25, -25:25:0.25].reshape(2, -1).T
    logs = model.fit(blobs(100, 2)).score_samples(grid)
    assert np.exp(logs).sum() / 16 == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_mixture_of_float32_far_from_the_origin(kind):
    X = blobs()
    far, model = (
        (X + 1e5).astype(np.float32),
        GaussianMixture(3, covariance_type=kind, random_state=0),
    )
    assert_allclose(
        clone(model).fit(far).score_samples(far), model.fit(X).score_samples(X), atol=1e-3
    )


def test_collinear_float32_columns_keep_their_likelihood():
    X = blobs()
    X, model = np.c_[X, X[:, 0] - X[:, 1]] * 64, GaussianMixture(3, random_state=0)
    assert model.fit(X.astype("f4")).score(X) == pytest.approx(model.fit(X).score(X), abs=0.01)


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("count", [2, 7])
def test_threads_change_no_bit(kind, count, eager_threads):
    X, model = (
        blobs(20_000, 33).astype("f4"),
        GaussianMixture(count, covariance_type=kind, max_iter=3, random_state=0),
    )
    assert np.array_equal(*(model.set_params(n_jobs=n).fit(X).covariances_ for n in (1, 3)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
def test_more_components_than_distinct_rows(kind, method):
    X = np.c_[blobs(2).repeat(10, 0), np.full(20, 0.1)]
    model = GaussianMixture(5, covariance_type=kind, init_params=method, random_state=0).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
    assert_allclose(model.predict_proba(X).sum(1), 1)
    with pytest.raises(ValueError, match="Raise reg_covar"):
        model.set_params(reg_covar=0).fit(np.ones_like(X))


def test_warm_starts_add_up():
    X, options = blobs(), {"tol": 0, "random_state": 0}
    warm = GaussianMixture(4, max_iter=3, warm_start=True, **options)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        warm.fit(X).fit(X)
    assert_allclose(warm.means_, GaussianMixture(4, max_iter=6, **options).fit(X).means_)


def test_bic_finds_the_number_of_blobs():
    X = blobs(900)
    assert np.argmin([GaussianMixture(k, random_state=0).fit(X).bic(X) for k in range(1, 6)]) == 2


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (GaussianMixture(500), "at least 500 rows"),
        (GaussianMixture(2, weights_init=[1, 1]), "normalized"),
        (GaussianMixture(2, means_init=[[0, 0]]), "means_init"),
        (GaussianMixture(precisions_init=[-np.eye(4)]), "positive-definite"),
        (KernelDensity(kernel="tophat"), "kernel='tophat'"),
        (KernelDensity(metric="manhattan"), "metric='manhattan'"),
    ],
)
def test_refusals(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(blobs())
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("model", "name"),
    [
        *((GaussianMixture(3), name) for name in ("weights_", "means_", "precisions_cholesky_")),
        *((KernelDensity(bandwidth="scott"), name) for name in ("points_", "bandwidth_")),
    ],
)
def test_assigned_attributes_are_checked(model, name):
    X = blobs()
    expected, fitted = model.fit(X).score_samples(X), getattr(model, name)
    setattr(model, name, np.asfortranarray(fitted, ">f4"))
    assert_allclose(model.score_samples(X), expected, atol=1e-3)
    for bad in (fitted[..., 1:], fitted * np.nan):
        setattr(model, name, bad)
        with pytest.raises(ValueError, match=r"_.* must|points_ contains"):
            model.score_samples(X)


def test_a_mixture_can_be_written_down():
    model, line = GaussianMixture(2, covariance_type="spherical"), np.arange(-3.0, 9)[:, None]
    model.weights_, model.means_ = [0.25, 0.75], [[0], [5]]
    model.covariances_, model.precisions_cholesky_ = [1, 4], [1, 0.5]
    expected = stats.norm([0, 5], [1, 2]).pdf(line) @ model.weights_
    assert_allclose(np.exp(model.score_samples(line)), expected)
    with pytest.raises(ValueError, match="means_ has 1"):
        model.predict(blobs())


@pytest.mark.parametrize("weights", [None, np.linspace(0.1, 2, 400)], ids=["plain", "weighted"])
def test_kernel_density_agrees_with_scikit_learn(weights):
    X = blobs()
    ours = KernelDensity(bandwidth=0.8).fit(X, sample_weight=weights)
    theirs = neighbors.KernelDensity(bandwidth=0.8).fit(X, sample_weight=weights)
    assert_allclose(ours.score_samples(X + 0.3), theirs.score_samples(X + 0.3))
    assert_allclose(ours.sample(20, 0), theirs.sample(20, 0))


def test_rules_follow_each_columns_spread():
    points = np.array([[0.0], [1], [2], [4], [8]])
    model = KernelDensity(bandwidth="scott")
    assert_allclose(model.fit(points).bandwidth_, [2.292], rtol=1e-4)
    assert_allclose(model.fit(points * 100).bandwidth_, [229.2], rtol=1e-4)
    assert_allclose(
        model.fit(points * [1, 100, 0]).bandwidth_, 5 ** (-1 / 7) * np.sqrt([10, 1e5, 1])
    )
    assert np.isfinite(model.fit(points[:1]).score(points))
    with pytest.raises(ValueError, match="column 1 of X is too small"):
        model.fit(points * [1, 1e-170])


@pytest.mark.parametrize("rule", ["scott", "silverman"])
@pytest.mark.parametrize("weights", [None, np.linspace(0.1, 2, 400)], ids=["plain", "weighted"])
def test_rules_agree_with_scipy_on_one_column(rule, weights):
    X = blobs(columns=1)
    found = KernelDensity(bandwidth=rule).fit(X, sample_weight=weights).score_samples(X)
    assert_allclose(found, stats.gaussian_kde(X.T, rule, weights).logpdf(X.T))


@pytest.mark.parametrize(("shift", "scale"), [(1e5, 1), (0, 2.0**-110), (0, 2.0**80)])
def test_kernel_density_of_float32_anywhere(shift, scale):
    X, model = blobs(), KernelDensity(bandwidth="scott")
    moved, expected = (X * scale + shift).astype("f4"), model.fit(X).score_samples(X)
    assert_allclose(model.fit(moved).score_samples(moved) + 4 * np.log(scale), expected, atol=1e-5)


@pytest.mark.parametrize("model", [GaussianMixture(), KernelDensity()])
@pytest.mark.parametrize("count", [-1, 1.5])
def test_sample_takes_a_count(model, count):
    with pytest.raises((TypeError, ValueError), match="n_samples"):
        clone(model).fit(blobs()).sample(count)


@pytest.mark.parametrize("seed", range(4))
def test_a_seed_gives_the_start_that_it_gives_scikit_learn(seed):
    X, options = blobs(), {"random_state": seed, "n_init": 2, "max_iter": 2}
    ours, theirs = (
        kind(6, **options).fit(X) for kind in (GaussianMixture, mixture.GaussianMixture)
    )
    assert_allclose(ours.means_, theirs.means_, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("unit", [1, 1e-300, 1e300])
def test_a_mixture_counts_a_row_as_often_as_its_weight(kind, unit):
    X = blobs()
    times, options = np.random.default_rng(0).integers(4, size=len(X)), start(X, kind)
    ours = GaussianMixture(3, **options).fit(X, sample_weight=unit * times)
    theirs = mixture.GaussianMixture(3, **options).fit(X.repeat(times, 0))
    for name in ("weights_", "means_", "covariances_", "lower_bound_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    assert_allclose(ours.score(X, sample_weight=unit * times), theirs.score(X.repeat(times, 0)))


@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
def test_no_start_of_a_mixture_is_drawn_to_rows_without_weight(method):
    X = np.r_[blobs(), blobs() + 1e3]
    weights = np.arange(len(X)) < len(X) / 2
    model = GaussianMixture(3, init_params=method, random_state=0)
    assert len(model.fit_predict(X, sample_weight=weights)) == len(X)
    assert abs(model.means_).max() < 100
    with pytest.raises(ValueError, match="n_samples=2 have a weight"):
        model.fit(X, sample_weight=np.arange(len(X)) < 2)


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data"])
def test_rows_of_no_weight_may_hold_anything(start):
    X = np.random.default_rng(0).normal(size=(99, 2)).astype("f4")
    model = GaussianMixture(2, init_params=start, random_state=0)
    expected = model.fit(X, sample_weight=np.ones(99)).means_
    model.fit(np.r_[X, np.full((1, 2), 1e30, "f4")], sample_weight=np.arange(100) < 99)
    np.testing.assert_array_equal(model.means_, expected)


def test_the_criteria_take_weights_as_counts():
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(50, 2)), rng.integers(4, size=50)
    model = GaussianMixture(2, random_state=0).fit(X, sample_weight=counts)
    for criterion in model.bic, model.aic:
        assert criterion(X, counts) == pytest.approx(criterion(X.repeat(counts, axis=0)))
