"""The model behind `ELMTransformer`."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from fastelm._base.parameters import check
from fastelm._base.pool import open_pool
from fastelm._columns.drift import id_warnings
from fastelm._columns.profile import Profile
from fastelm._rows.partitions import UNLABELLED
from fastelm._rows.reading import as_partitions
from fastelm._rows.targets import Targets
from fastelm._training.features import FEATURES
from fastelm._training.regression import train_regressor
from .fit import check_options, fit
from .regression_model import RegressionModel

_LEAST_FLAGGED_SHARE = 0.8  # of a category's rows


def draw_features(
    X: Any, n_hidden: Any, activation: Any, seed: Any, n_jobs: Any
) -> RegressionModel:
    """A regressor of the constant 0, so that it reads rows and is stored as any model is."""
    given = dict(n_hidden=check("n_hidden", n_hidden), activation=check("activation", activation))
    given |= dict(n_networks=1, alpha=1.0, random_state=seed)
    options = replace(check_options({**(fit.__kwdefaults__ or {}), **given}), method=FEATURES)
    with open_pool(check("n_jobs", n_jobs)) as pool:
        data = as_partitions(X, UNLABELLED, None, None)
        data = data.with_y(lambda y: np.zeros((len(y), 1)))
        fitted = train_regressor(data, Targets(1, None, is_flat=True), options, pool)
    profile = fitted.predictor.encoding.profile
    for warning in [*id_warnings(profile)] or _unflagged_warnings(profile):
        warnings.warn(warning, stacklevel=3)
    return RegressionModel(fitted)


def _unflagged_warnings(profile: Profile) -> list[Warning]:
    names = {own.input: own.name for own in profile.watched}
    return [
        UserWarning(
            f"Column {names[input]!r} has too many levels for a flag each, so {1 - share:.0%} "
            "of the rows are told apart only by how common their level is. Encode it first."
        )
        for input, coding in profile.encoder.categories.items()
        if (share := profile.level_shares[input][: coding.n_flags].sum()) < _LEAST_FLAGGED_SHARE
    ]
