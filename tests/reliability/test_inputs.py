"""Every public estimator, on bad and unusual input: the right answer or a clear error."""

import traceback
from functools import cache, partial

import numpy as np
import pytest
import scipy.sparse as sp

import fastml
from fastml import mdp, nn, rl
from tests.files import zoo
from tests.reliability.forms import BAD, FORMS, doubled_entries, frame
from tests.reliability.subjects import (
    AGENT,
    BANDIT,
    IMAGES,
    SUBJECTS,
    TABLE,
    answers,
    attempt,
    fitted,
    unfitted,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Their predictions do not depend on the unit of X.
UNIT_FREE = """
    LinearRegression StandardScaler ThermometerEncoder PCA KMeans GaussianNB
    LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis
"""
# What is bad elsewhere, but has a meaning here.
MEANINGFUL = {
    "StandardScaler": {"NaN", "None", "NA"},
    **{name: {"minus infinity"} for name, it in SUBJECTS.items() if it is AGENT},  # no such action
}
SCALES = [2.0**power for power in (-1040, -560, -130, -70, 70, 130, 560, 1016)]


clean_model = cache(fitted)


def outcomes(name, data):
    """The answers of a model fitted to the data, and those of a clean model asked about it."""
    yield attempt(lambda: answers(name, fitted(name, data), data))
    if SUBJECTS[name].ask not in (AGENT.ask, BANDIT.ask):  # which are not asked about an array
        yield attempt(answers, name, clean_model(name), data)


def assert_same(found, expected, tolerance=1e-5):
    for ours, theirs in zip(found, expected, strict=True):
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)


def assert_sound(found):
    for part in found or ():
        assert part.dtype.kind != "f" or not np.isnan(part).any(), "NaN in the answer"


def same_numbers(name, form):
    data = SUBJECTS[name].data
    for found in outcomes(name, FORMS[form](data)):
        if found is not None or data is TABLE:
            assert found is not None, "refused"
            assert_same(found, answers(name, clean_model(name)))


def bad_values(name, fault):
    found = outcomes(name, BAD[fault](SUBJECTS[name].data))
    refused = [parts is None or not parts[0].size for parts in found]  # or none asked, none given
    assert all(refused) or fault in MEANINGFUL.get(name, ()), f"refused: {refused}"


def repeated_entries(name, _):
    if (data := SUBJECTS[name].data) is TABLE:
        doubled, plain = outcomes(name, doubled_entries(data)), outcomes(name, sp.csr_array(data))
        for found, expected in zip(doubled, plain, strict=True):
            assert_same(found or [], expected or [])


def one_row(name, _):
    data = SUBJECTS[name].data
    for found in outcomes(name, data[:1]):
        assert_sound(found)
    if data is TABLE:
        model = fitted(name)
        alone = answers(name, model, data[:1])
        whole = answers(name, model)
        assert_same(alone, [all_[: len(one)] for one, all_ in zip(alone, whole, strict=True)])


def scaled(name, scale):
    anew, *others = outcomes(name, SUBJECTS[name].data * scale)
    for found in (anew, *others):
        assert_sound(found)
    if anew and name in UNIT_FREE.split():
        assert_same(anew[:1], answers(name, clean_model(name))[:1])


def reordered_columns(name, _):
    if (data := SUBJECTS[name].data) is TABLE:
        model, columns = fitted(name, frame(data)), frame(data).iloc[:, ::-1]
        assert_same(answers(name, model, columns), answers(name, clean_model(name)))
        assert attempt(answers, name, model, columns.add_prefix("other")) is None
        assert attempt(answers, name, model, data[:, 1:]) is None


def wrong_parameters(name, value):
    """Nonsense is refused. A value that some parameter may take must then give sound answers."""
    faults = []
    for parameter in unfitted(name).get_params(deep=False):
        try:
            found = attempt(lambda p=parameter: answers(name, fitted(name, **{p: value})))
            assert_sound(found)
            assert found is None or value in (-1, 0, np.inf) or parameter == "reject_label", "taken"
        except Exception as error:
            faults.append(
                f"{parameter}: {error!r:.150} {traceback.extract_tb(error.__traceback__)[-1]}"
            )
    assert not faults, "\n".join(faults)


TRIALS = {
    same_numbers: FORMS,
    bad_values: BAD,
    repeated_entries: [None],
    one_row: [None],
    scaled: SCALES,
    reordered_columns: [None],
    wrong_parameters: [-1, 0, np.inf, np.nan, "nonsense"],
}


@pytest.mark.parametrize("trial", TRIALS, ids=lambda trial: trial.__name__)
@pytest.mark.parametrize("name", SUBJECTS)
def test_right_answer_or_clear_error(name, trial):
    faults = []
    for case in TRIALS[trial]:
        try:
            trial(name, case)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            faults.append(
                f"{case}: {type(error).__name__}: {error!s:.600} ({place.filename}:{place.lineno})"
            )
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV", "BayesianRidge"])
def test_a_row_that_outweighs_the_rest_is_refused(name):
    with pytest.raises(ValueError, match=r"sample_weight is 1e\+40 in row 0"):
        unfitted(name).fit(TABLE, TABLE.sum(1), sample_weight=np.r_[1e40, np.ones(39)])


def test_a_heavy_row_that_leaves_the_rest_felt_is_fitted():
    model = unfitted("LinearRegression").fit(TABLE, TABLE.sum(1), np.r_[1e20, np.ones(39)])
    np.testing.assert_allclose(model.coef_, 1)


def test_a_faint_column_is_not_taken_for_a_constant_one():
    scaler = fastml.StandardScaler()
    assert scaler.fit([[1, 1e-170], [2, 1e-170]]).scale_[1] == 1
    with pytest.raises(ValueError, match="variance of column 1"):
        scaler.fit([[1, 1e-170], [2, -1e-170]])


@pytest.mark.parametrize("layer", [partial(nn.Conv2D, 2, 3), partial(nn.MaxPool2D, 2)])
def test_any_stride_past_the_edge_gives_one_window(layer):
    near, far = (nn.Network([layer(stride=n)], (6, 6), random_state=0) for n in (6, 2**62))
    np.testing.assert_array_equal(far.forward(IMAGES), near.forward(IMAGES))


def test_a_function_names_its_wrong_argument():
    with pytest.raises(ValueError, match=r"^Got tol=-1; it must be a number above 0"):
        mdp.solve(zoo.world(), tol=-1)


def test_every_public_estimator_is_a_subject():
    public = {name: getattr(home, name) for home in (fastml, mdp, nn, rl) for name in home.__all__}
    learners = {name for name, it in public.items() if hasattr(it, "fit") or hasattr(it, "select")}
    assert learners == {*SUBJECTS, "TextEncoder"}  # which takes no numbers
