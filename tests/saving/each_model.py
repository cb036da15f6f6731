"""A small model of each kind that a file can hold. Each comes with its X and y."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from samples import blobs, bursts, curves, notes, pockets, shop_table, small, tags
from tuning import with_rules

import fastelm
from fastelm.sklearn import EnsembleELMClassifier

_X, _Y = blobs((80, 40, 30))
_WHEN = pd.to_datetime(1.7e9 + _X[:, 0] * 1e7, unit="s", utc=True).tz_convert("Europe/Paris")
_EVERY_KIND = pd.DataFrame(
    {
        "shop": list("xyz") * 50,
        "when": _WHEN.where(_X[:, 1] < 1),
        "amount": np.where(_X[:, 0] > 1, np.nan, _X[:, 1]),
        "clock": _WHEN.time,
        "wait": pd.to_timedelta(_X[:, 1], unit="h"),
        "price": [f"${value:.2f}" for value in _X[:, 2]],
        "card": [f"c{row % 70}" for row in range(150)],
        "email": [f"u{row}" for row in range(150)],
        "day": _WHEN.strftime("%d/%m/%Y"),
    }
)
(_ROWS, _LABELS), _SHOPS = tags(200), shop_table(200)[0]
_FLAT = small("balanced") | dict(updatable=True)
_GAMMA = small("auto") | dict(loss="gamma", monotone_constraints={0: 1})
_ADDITIVE = small("auto") | dict(
    monotone_constraints={"age": 1}, interaction_constraints=[[name] for name in _SHOPS]
)


def _estimator(X, y):
    return EnsembleELMClassifier(random_state=0).fit(X, y).model_


def _with_rules(X, y):
    with pytest.MonkeyPatch.context() as patch:
        with_rules(patch)
        model = fastelm.fit(X, y, **small("boosted"))
    assert model.report.n_rules
    return model


_CASES = {
    "columns": (fastelm.fit, _EVERY_KIND, _Y, _FLAT),
    "crossed": (fastelm.fit, *shop_table(), small("auto")),
    "boosted": (fastelm.fit, _X, _Y, small("boosted")),
    "blended": (fastelm.fit, _X, _Y, small("auto")),
    "searched": (fastelm.fit, _X, _Y, small("auto") | dict(effort=2.3)),
    "fine crosses": (fastelm.fit, *bursts(3000), small("boosted")),
    "rules": (_with_rules, *pockets(3000, n_classes=3), {}),
    "successor": (_estimator, _X, _Y, {}),
    "text": (fastelm.fit, *notes(200), small("boosted")),
    "additive": (fastelm.fit, _SHOPS, _LABELS[:, 0], _ADDITIVE),
    "log link": (fastelm.fit_regressor, _ROWS, np.exp(_ROWS[:, :2]), _GAMMA),
    "regressor": (fastelm.fit_regressor, *curves(150), small("auto")),
    "flat regressor": (fastelm.fit_regressor, _SHOPS, _ROWS[:, 0] + 9 * _SHOPS["amount"], _FLAT),
    "shared labels": (fastelm.fit, _SHOPS, pd.DataFrame(_LABELS > 0, columns=[*"abc"]), _FLAT),
    "labels": (fastelm.fit, _ROWS, _LABELS[:, ::2], small("boosted")),
}
NAMES = list(_CASES)
OF_TARGETS = NAMES[-5:]  # regressors, and models of several labels


@cache
def example(name):
    fit, X, y, options = _CASES[name]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of the id
        return fit(X, y, **options), X, y
