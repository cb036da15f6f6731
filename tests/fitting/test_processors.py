"""A seed gives the same model, whichever vector instructions NumPy and BLAS use."""

import platform
from pathlib import Path

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__
from numpy.testing import assert_allclose
from processes import run

FITS = f"""
    sys.path.insert(0, {str(Path(__file__).parents[1])!r})
    import pytest, samples, tuning

    table, labels = samples.shop_table()
    crossed = fastelm.fit(table, labels, effort=3, random_state=0)
    counts = rng.poisson(np.exp(X[:, 0] * X[:, 1] / 3 + X[:, 2] + 2))
    priced = fastelm.fit_regressor(X, counts, loss="poisson", random_state=0)
    blended = fastelm.fit(X[:150], y[:150], random_state=0)
    tuning.with_rules(pytest.MonkeyPatch())
    rows, codes = samples.pockets(3000, n_classes=3)
    ruled = fastelm.fit(rows, codes, method="boosted", random_state=0)
    assert ruled.report.n_rules
    np.savez(
        os.environ["RESULTS"],
        scores=crossed.at_operating_point(flag_rate=0.1, confidence=0.9).decision_function(table),
        reasons=crossed.explain(table[:20]).values,
        intervals=priced.predict_interval(X),
        blended=blended.predict_proba(X),
        ruled=ruled.predict_proba(rows),
    )
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names a kind of x86 processor")
def test_an_older_processor_fits_the_same_models(tmp_path):
    older = dict(OPENBLAS_CORETYPE="Nehalem", NPY_DISABLE_CPU_FEATURES=" ".join(__cpu_dispatch__))
    for name, env in dict(own=dict.fromkeys(older), older=older).items():
        run(tmp_path, FITS, env | dict(RESULTS=name))
    with np.load(tmp_path / "own.npz") as first, np.load(tmp_path / "older.npz") as second:
        for name in first:
            assert_allclose(first[name], second[name], rtol=1e-4, atol=1e-5, err_msg=name)
        # A slight difference in the rules' weights would grow over a large fit's many rounds.
        assert_allclose(first["ruled"], second["ruled"], rtol=1e-9)
