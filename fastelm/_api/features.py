"""The model behind `ELMTransformer`."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastelm._base.parameters import check
from fastelm._base.pool import open_pool
from fastelm._columns.profile import Profile, id_warnings
from fastelm._rows.partitions import UNLABELLED
from fastelm._rows.reading import as_partitions
from fastelm._rows.targets import Targets
from fastelm._training.balanced import RandomFeatures
from fastelm._training.learner import Options
from fastelm._training.objectives import SquaredError
from fastelm._training.train import train
from .fit import check_options
from .regression_model import RegressionModel


def draw_features(
    X: Any, n_hidden: Any, activation: Any, seed: Any, n_jobs: Any
) -> RegressionModel:
    """A regressor of the constant 0, so that it reads rows and is stored as any model is."""
    given = dict(n_hidden=check("n_hidden", n_hidden), activation=check("activation", activation))
    objective = SquaredError(Targets(1, None, is_flat=True))
    options = Options(**given, n_networks=1, alpha=1.0, random_state=seed)
    options = check_options(options, has_classes=False)
    with open_pool(check("n_jobs", n_jobs)) as pool:
        data = as_partitions(X, UNLABELLED, None, None)
        data = data.with_y(lambda y: np.zeros((len(y), 1)))
        fitted = train(data, objective, RandomFeatures("balanced"), options, pool)
    profile = fitted.predictor.encoding.profile
    for warning in [*id_warnings(profile)] or _caveats(profile):
        warnings.warn(warning, stacklevel=3)
    return RegressionModel(fitted)


def _caveats(profile: Profile) -> Iterator[Warning]:
    for input, drift in profile.drifts.values():
        if caveat := input.coding.unlabelled_caveat(drift.training.level_shares):
            yield UserWarning(f"Column {input.name!r} {caveat}.")
