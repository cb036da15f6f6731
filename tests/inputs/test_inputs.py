"""Bad input is refused by name, and every reasonable form of good input gives one result."""

import copy
import enum
import pickle
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from samples import blobs, small

import fastelm
from fastelm.kernels._compile import Kernel

X, Y = blobs()
SMALL = dict(n_hidden=10, n_networks=2, random_state=0)
METHODS = ["auto", "boosted", "balanced", "stratified"]


def with_cell(array, index, value):
    array = array.astype(type(value) if value is not None else object)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(y=Y[1:]), "y has 199 values for 200 rows"),
        (dict(X=X[:0], y=Y[:0]), "empty"),
        (dict(X=with_cell(X, (3, 2), np.inf)), "infinity.*row 3, column 2"),
        (dict(X=X + 1j), "Complex"),
        (dict(X=X[:, 0]), "2-D"),
        (dict(y=None), "y is None"),
        (dict(y=np.c_[Y, Y][..., None]), "1-D"),
        (dict(y=Y * 0), "only one class"),
        (dict(y=X[:, 0]), "continuous"),
        (dict(y=Y + 1j), "Complex"),
        (dict(y=with_cell(Y, 5, np.nan)), "missing value.*row 5"),
        (dict(y=with_cell(Y, 6, None)), "missing value.*row 6"),
        (dict(y=["a"] * 100 + [np.nan] + ["b"] * 99), "missing value.*row 100"),
        (dict(y=np.ma.masked_equal(Y, 1)), "missing value"),
        (dict(X=np.zeros((1001, 1)), y=np.arange(1001)), "limit is 1,000 classes"),
        (dict(method="best"), "method must be"),
        (dict(combine="sum"), "combine must be"),
        (dict(n_hidden=0), "n_hidden must be from 1 to 20,000"),
        (dict(n_hidden=10**9), "n_hidden must be from"),
        (dict(n_hidden=2.5), "n_hidden must be a whole number"),
        (dict(n_networks=10**5), "n_networks must be from 1 to 10,000"),
        (dict(max_rows=0), "max_rows must be"),
        (dict(max_rows=1e5), "max_rows must be a whole number"),
        (dict(n_jobs=0), "n_jobs can't be 0"),
        (dict(alpha=-1), "alpha must be at least 0"),
        (dict(alpha=[1, np.nan]), "alpha must be"),
        (dict(alpha=[]), "values in alpha"),
        (dict(dtype="int8"), "dtype must be"),
        (dict(random_state=-1), "random_state"),
        (dict(progress="no"), "progress must be True or False"),
        (dict(updatable=True, method="elm"), "alpha above 0"),
        (dict(sample_weight=-np.ones(200)), "sample_weight is -1.0 at row 0"),
        (dict(sample_weight=np.zeros(200)), "zero for every row"),
        (dict(sample_weight=np.where(Y, 1e-200, 1)), "under 1e-100 for class 1"),
        (dict(sample_weight=np.full(200, 1e200)), "at most 1e100"),
        (dict(y=[Decimal(i) / 10 for i in range(200)]), "continuous"),
        (
            dict(y=pa.chunked_array([pa.array(["a", "b", None, "a"] * 50).dictionary_encode()])),
            "missing value.*row 2",
        ),
        (dict(sample_weight=Y), "only one class"),
        (dict(sample_weight=["1"] * 200), "real numbers"),
        (dict(class_weight={"1": 2}), "class_weight names '1'"),
        (dict(class_weight={1: 0}), r"class_weight\[1\] must be above 0"),
        (dict(class_weight="even"), "class_weight must be"),
        (dict(groups=Y[1:]), "groups has 199 values"),
    ],
)
def test_refused_before_any_kernel_runs(arguments, message, monkeypatch):
    monkeypatch.setattr(Kernel, "__call__", lambda *_: pytest.fail("a kernel ran"))
    with pytest.raises((ValueError, TypeError), match=message):
        fastelm.fit(**{"X": X, "y": Y, **arguments})


@pytest.mark.parametrize("method", ["balanced", "stratified"])
def test_a_request_too_large_for_memory_is_refused(method):
    with pytest.raises(ValueError, match="GB of memory"):
        fastelm.fit(X, Y, method=method, n_hidden=20_000, n_networks=10_000, cv=200)


def test_bad_input_at_predict():
    model = fastelm.fit(X, Y, **SMALL)
    with pytest.raises(ValueError, match=r"X has 3 features.*expecting 4"):
        model.predict(X[:, :3])
    with pytest.raises(ValueError, match="X has 3 features"):
        model.predict(X[:0, :3])
    with pytest.raises(ValueError, match=r"infinity.*row 40000, column 1"):
        model.predict(with_cell(np.zeros((50_000, 4)), (40_000, 1), -np.inf))
    with pytest.raises(ValueError, match="prior must be"):
        model.predict_proba(X, prior="flat")
    assert model.predict(X[:0]).shape == (0,)
    assert model.predict_proba(X[:0]).shape == (0, 2)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "convert",
    [
        read_only,
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: a[::-1].copy()[::-1],
        np.asfortranarray,
        lambda a: a.astype(a.dtype.newbyteorder(">")),
        lambda a: a.astype(np.int16),
        lambda a: a.astype(np.float32),
        np.ndarray.tolist,
    ],
)
def test_array_forms_agree_and_are_left_unchanged(convert, method):
    whole, weight = np.round(X * 100), 1.0 + np.arange(200) % 3
    expected = fastelm.fit(whole, Y, sample_weight=weight, **small(method))
    given = [convert(whole), convert(Y), convert(weight)]
    before = copy.deepcopy(given)
    model = fastelm.fit(given[0], given[1], sample_weight=given[2], **small(method))
    np.testing.assert_array_equal(
        model.decision_function(given[0]), expected.decision_function(whole)
    )
    np.testing.assert_equal(given, before)


class Verdict(enum.Enum):
    FINE, FRAUD = 1, 2


@pytest.mark.parametrize(
    "labels",
    [
        (1, 2),
        (-1, 1),
        (False, True),
        (0.0, 1.0),
        ("1", "2"),
        ("zwölf", "fraud!"),
        (b"a", b"b"),
        (1, "1"),
        ((0, 1), (1, 0)),
        (Verdict.FINE, Verdict.FRAUD),
        tuple(enum.StrEnum("Kind", "FRAUD_CARD FRAUD_WIRE")),
        tuple(enum.IntEnum("Kind", "A B")),
        (-1, 2**63 + 1),
    ],
)
def test_labels_come_back_as_they_were(labels):
    data, codes = blobs(separation=12)
    y = [labels[code] for code in codes]
    predicted = fastelm.fit(data, y, class_weight={labels[1]: 4}, **SMALL).predict(data).tolist()
    assert predicted == y
    assert list(map(type, predicted)) == list(map(type, y))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "spoil",
    [
        lambda a: np.c_[a, np.ones(200)],
        lambda a: np.c_[a, a],
        lambda a: np.c_[a, np.full(200, np.nan)],
        lambda a: a * 1e300,
        lambda a: a / np.abs(a).max() * np.finfo(float).max,
        lambda a: a * 1e-300,
        lambda a: a + 1e9,
        lambda a: np.c_[a, a * 1e-322],
    ],
)
def test_awkward_columns_give_a_working_model(spoil, method):
    data, y = blobs(separation=6)
    model = fastelm.fit(spoil(data), y, method=method, random_state=0)
    assert fastelm.gmean(y, model.predict(spoil(data))) > 0.95
    extremes = np.outer([1.7e308, -1.7e308, np.nan], np.ones(model.n_features))
    assert np.isfinite(model.predict_proba(extremes)).all()


@pytest.mark.filterwarnings("ignore:.*folds have no validation rows")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("method", [*METHODS, "kfold"])
@pytest.mark.parametrize(
    ("data", "y"),
    [
        (np.ones((30, 2)), np.arange(30) % 2),
        (np.full((30, 2), np.nan), np.arange(30) % 3),
        (np.repeat(X[:4], 10, axis=0), np.arange(40) % 2),
        (X[:2], [0, 1]),
        (X[:3], [0, 1, 2]),
        (X[:4], [0, 1, 1, 0]),
    ],
)
def test_degenerate_data_gives_a_finite_model(data, y, method):
    model = fastelm.fit(data, y, method=method, random_state=0)
    assert np.isfinite(model.decision_function(data)).all()
    decided = model.predict_proba(data, prior="decision").argmax(axis=1)
    np.testing.assert_array_equal(decided, model.predict(data))
    np.testing.assert_allclose(model.predict_proba(data, prior="observed").sum(axis=1), 1)


def test_a_model_is_immutable_picklable_and_readable():
    model = fastelm.fit(X, Y, n_hidden=10, n_networks=2)
    again = fastelm.fit(X, Y, n_hidden=10, n_networks=2, random_state=model.report.seed)
    for twin in (again, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.decision_function(X), model.decision_function(X))
        for array in (twin.classes, twin.networks[0].weights, twin.report.fold_scores):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
    with pytest.raises(AttributeError):
        model.classes = None
    assert "classes=[0, 1], features=4" in str(model)
    assert f"seed {model.report.seed}" in str(model.report)
    assert "Selection scores" in str(model.report)
    assert model.report.to_dict()["class_counts"] == [160, 40]


def test_progress_is_shown_only_when_asked(capsys):
    fastelm.fit(X, Y, **SMALL)
    assert capsys.readouterr() == ("", "")
    fastelm.fit(X, Y, progress=True, **SMALL)
    fastelm.evaluate(X, Y, progress=True, **SMALL)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "solving" in printed.err
    assert "evaluating" in printed.err
