"""Category statistics come from all the rows, in summaries that add up."""

from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from model_files import levels, stored

import fastelm


def merchants(n_rows=30_000, n_levels=1500):
    rng = np.random.default_rng(0)
    merchant = rng.integers(0, n_levels, n_rows)
    y = rng.random(n_rows) < np.where(merchant % 5 == 0, 0.7, 0.02)
    return pd.DataFrame({"merchant": merchant.astype(str), "x": rng.normal(size=n_rows)}), y


def scores_by_level(model):
    column = stored(model)["encoder"]["columns"][0]
    return pd.DataFrame(column["scores"], levels(column)).sort_index()


@pytest.mark.parametrize(
    "options", [{}, dict(method="balanced", n_hidden=32)], ids=["auto", "balanced"]
)
def test_a_level_outside_the_sample_is_known(options):
    table, y = merchants()
    whole, sampled = (fastelm.fit(table, y, max_rows=n, **options) for n in (None, 600))
    assert len(scores_by_level(sampled)) == 1500
    pd.testing.assert_frame_equal(scores_by_level(sampled), scores_by_level(whole))
    new = pd.DataFrame({"merchant": np.arange(1500).astype(str), "x": 0.0})
    assert fastelm.gmean(np.arange(1500) % 5 == 0, sampled.predict(new)) > 0.95


def test_a_levels_scores_are_its_log_frequency_and_smoothed_log_odds():
    table, y = merchants(4000, 100)
    weight = np.arange(4000) % 3
    model = fastelm.fit(table, y, sample_weight=weight, max_rows=1000)
    counts = pd.crosstab(table["merchant"], y, weight, aggfunc="sum").fillna(0).to_numpy()
    smoothed = counts / (counts.sum(axis=0) / counts.sum()) + 10
    expected = np.log(np.c_[counts.sum(axis=1) / 4, smoothed[:, 1] / smoothed[:, 0]])
    np.testing.assert_allclose(scores_by_level(model), expected, atol=1e-6)


@pytest.mark.parametrize("n_partitions", [None, 4])
def test_past_the_quota_the_common_levels_stay_whatever_the_blocks(n_partitions):
    """So small a sample gives the column a quota of some 3,000 levels."""
    table, y = merchants(12_000, 100)
    table.loc[::2, "merchant"] = [f"once {row}" for row in range(6000)]
    fit = partial(fastelm.fit, method="balanced", n_hidden=2, n_networks=1)
    expected = scores_by_level(fit(table, y))
    assert len(expected) == 100
    if n_partitions:
        parts = dd.from_pandas(table.assign(y=y), npartitions=n_partitions)
        table, y = parts[list(table)], parts["y"]
    pd.testing.assert_frame_equal(scores_by_level(fit(table, y, max_rows=300)), expected)


def test_an_updatable_model_of_more_rows_than_its_sample_scores_only_frequencies():
    table, y = merchants(3000, 100)
    model = fastelm.fit(table, y, method="balanced", n_hidden=8, updatable=True, max_rows=600)
    assert scores_by_level(model).shape == (100, 1)
