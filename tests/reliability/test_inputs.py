"""Every public estimator, on bad and unusual input: the right answer or a clear error."""

import copy
import ctypes
import dis
import mmap
import traceback
import warnings
from contextlib import suppress
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import fastml
from fastml import mdp, nn, rl
from tests.files import zoo
from tests.reliability import children
from tests.reliability.subjects import (
    AGENT,
    BANDIT,
    IMAGES,
    SUBJECTS,
    TABLE,
    answers,
    fitted,
    unfitted,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLEAR = (ValueError, TypeError, FloatingPointError, MemoryError, NotImplementedError)
# Their predictions do not depend on the unit of X.
UNIT_FREE = """
    LinearRegression StandardScaler ThermometerEncoder PCA KMeans GaussianNB
    LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis
"""


def with_cell(value, dtype=float):
    def change(X):
        X = X.astype(dtype)
        X[(3,) + (0,) * (X.ndim - 1)] = value
        return X

    return change


def frame(X):
    return pd.DataFrame(X).add_prefix("x") if X.ndim == 2 else X


def nullable(X):
    return frame(X).convert_dtypes() if X.ndim == 2 else X


def read_only(X):
    return np.frombuffer(X.tobytes()).reshape(X.shape)


def malformed(part, at, value, layout=sp.csr_array):
    def change(X):
        X = layout(X.reshape(len(X), -1))
        getattr(X, part)[at] = value
        return X

    return change


def short_data(X):
    X = sp.csr_array(X.reshape(len(X), -1))
    X.data = X.data[:2].copy()
    return X


def doubled_entries(X):
    X = sp.csr_array(X.reshape(len(X), -1))
    return sp.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), X.indptr * 2), X.shape)


# The same numbers in another form. A table of features must be taken in each of the first.
FORMS = {
    "read-only": read_only,
    "strided": lambda X: X.repeat(2, -1)[..., ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "Fortran order": np.asfortranarray,
    "unaligned": lambda X: np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape),
    "big-endian": lambda X: X.astype(">f8"),
    "half precision": lambda X: X.astype(np.float16),
    "long double": lambda X: X.astype(np.longdouble),
    "lists": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
    "object columns": lambda X: frame(X).astype(object),
    "nullable columns": nullable,
}
BAD = {
    "NaN": with_cell(np.nan),
    "None": with_cell(None, object),
    "NA": lambda X: nullable(with_cell(np.nan)(X)),
    "masked": lambda X: np.ma.masked_invalid(with_cell(np.nan)(X)),
    "infinity": with_cell(np.inf),
    "minus infinity": with_cell(-np.inf),
    "a word": with_cell("many", object),
    "a dict": with_cell({}, object),
    "complex": with_cell(1j, complex),
    "no rows": lambda X: X[:0],
    "no columns": lambda X: X[..., :0],
    "column too high": malformed("indices", 1, 1 << 30),
    "column negative": malformed("indices", 1, -(1 << 30)),
    "row too high": malformed("indices", 1, 1 << 30, sp.csc_array),
    "coordinate too high": malformed("col", 1, 1 << 30, sp.coo_array),
    "pointer too high": malformed("indptr", 2, 1 << 30),
    "pointer negative": malformed("indptr", 2, -(1 << 30)),
    "too few values": short_data,
}
# What is bad elsewhere, but has a meaning here.
MEANINGFUL = {
    "StandardScaler": {"NaN", "None", "NA"},
    **{name: {"minus infinity"} for name, it in SUBJECTS.items() if it is AGENT},  # no such action
}
SCALES = [2.0**power for power in (-1040, -560, -130, -70, 70, 130, 560, 1016)]


def attempt(function, *arguments, **options):
    """The result, or None after an error that fastml or scikit-learn raised on purpose."""
    try:
        return function(*arguments, **options)
    except CLEAR as error:
        last = error.__traceback__
        while last.tb_next:
            last = last.tb_next
        package = last.tb_frame.f_globals["__name__"].split(".")[0]
        operation = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]
        if package not in ("fastml", "sklearn") or operation != "RAISE_VARARGS":
            raise
        return None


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


def fenced(array):
    """A copy that ends where memory does, so that reading past its end is a crash."""
    if array.dtype.hasobject:
        return array
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + (1 << 20)), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), 1 << 20, 0) == 0
    fence = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    fence[...] = array
    return fence


def replacements(value):
    if isinstance(value, np.ndarray) and value.ndim:
        arrays = [value[:0], value[:1], value[..., :1], value.T, value.ravel(), value[None]]
        arrays += [value.repeat(300, 0), value.repeat(300, -1)]
        if value.dtype.kind in "fiu":
            arrays += [value.astype(kind) for kind in ("f4", "f8", "i1", "O")]
            arrays += [np.full_like(value, number) for number in (-(10**9), 10**9)]
        return [None, *map(fenced, arrays)]
    if isinstance(value, list | tuple):
        return [None, value[:0], value[:1], value[::-1], value * 2]
    if isinstance(value, bool):
        return [not value]
    return [None, -1, 0, 1, 77, 0.5, "nonsense"]


def changed_attributes(name, _):
    """Any error will do, but the interpreter must live, in prediction and in further training."""
    model, subject = fitted(name), SUBJECTS[name]
    warm = {"warm_start": True} if hasattr(model, "warm_start") else {}
    uses = [subject.ask]
    if warm:
        uses.append(subject.fit)
    if hasattr(model, "partial_fit"):
        uses.append(lambda model, data: subject.fit(Continuing(model), data))

    def changes():
        for attribute, value in vars(model).items():
            if not attribute.startswith("_"):
                for other in replacements(value):
                    yield {attribute: other}, subject.data
        for data in (subject.data[:, :1], subject.data.repeat(300, 1)):
            yield {"n_features_in_": data.shape[1]}, fenced(data)

    def try_all():
        warnings.simplefilter("ignore")
        for change, data in changes():
            latest.value = f"{change!r:.200}".encode()
            for use in uses:
                changed = copy.deepcopy(model)
                vars(changed).update(warm | change)
                with suppress(Exception):
                    use(changed, data)

    for use in uses:  # compiled once, in the parent
        attempt(use, copy.deepcopy(model), subject.data)
    latest = children.FORK.RawArray("c", 1024)
    code = children.exit_code(children.start(try_all))
    assert code == 0, f"exit code {code} after {latest.value.decode()}"


class Continuing:
    def __init__(self, model):
        self.fit = model.partial_fit


TRIALS = {
    same_numbers: FORMS,
    bad_values: BAD,
    repeated_entries: [None],
    one_row: [None],
    scaled: SCALES,
    reordered_columns: [None],
    wrong_parameters: [-1, 0, np.inf, np.nan, "nonsense"],
    changed_attributes: [None],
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
    assert learners == set(SUBJECTS)
