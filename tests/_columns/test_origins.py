"""Each column of Z knows its inputs: changing an input changes exactly the columns that name it."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import fastelm

each_method = pytest.mark.parametrize("method", ["balanced", "stratified"])


def encoding_of(X, y, method):
    model = fastelm.fit(X, y, method=method, n_hidden=2, n_networks=1, random_state=0)
    encoding = model._fitted.predictor.encoding
    assert len(encoding.origins()) == encoding.transform(X).shape[1]
    return encoding


def moved_and_named(encoding, X, changed, column):
    before, after = encoding.transform(X), encoding.transform(changed)
    named = np.array([column in inputs for inputs in encoding.origins()])
    return (before != after).any(axis=0), named & (np.ptp(before, axis=0) > 0), named


@each_method
@pytest.mark.parametrize("as_array", [False, True])
def test_tables_and_arrays(method, as_array):
    rng, n = np.random.default_rng(0), 600
    table = pd.DataFrame(
        {
            "few": rng.choice(["a", "b", None], n),
            "amount": rng.normal(size=n),
            "nothing": np.nan,
            "many": rng.integers(100, size=n).astype(str),
            "gappy": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
        }
    )
    table = table.select_dtypes("number") if as_array else table
    form = pd.DataFrame.to_numpy if as_array else pd.DataFrame.copy
    encoding = encoding_of(form(table), rng.random(n) < 0.3, method)
    assert [len(inputs) for inputs in encoding.origins()] == [1] * (encoding.scaler.width - 1) + [0]
    for column, name in enumerate(table):
        changed = table.assign(**{name: table[name].array[rng.permutation(n)]})
        moved, varying, named = moved_and_named(encoding, form(table), form(changed), column)
        np.testing.assert_array_equal(moved, varying)
        assert named.any()


@each_method
def test_wide_sparse_input(method):
    rng = np.random.default_rng(0)
    dense = (rng.random((400, 700)) < 0.01) * rng.normal(size=(400, 700))
    dense[:, 650], dense[:, 699] = rng.normal(size=400), 0
    encoding = encoding_of(sp.csr_array(dense), dense[:, 650] > 1, method)
    assert (650,) in encoding.origins()
    for column in (*range(0, 700, 50), 699):
        changed = dense.copy()
        changed[:, column] += 0.5
        moved, _, named = moved_and_named(encoding, dense, changed, column)
        assert not (moved & ~named).any()
        # Only the sketch reads a column that training never saw.
        assert moved.any() == named.any() == (column != 699 or method == "stratified")
