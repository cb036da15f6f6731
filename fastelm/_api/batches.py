"""Score one batch that comes a block at a time, as the rows of a file do."""

from typing import Any

import numpy as np

from fastelm._base.errors import DriftWarning
from fastelm._base.labels import is_missing
from fastelm._data.features import Raw
from fastelm._data.inputs import as_features
from fastelm._encoding.drift import NO_PROFILE, Watch
from fastelm._fitted.outputs import class_margin
from .explanation import Explanations, show_value
from .inspection import fitted_parts
from .model import Model, Prior


class Batch:
    def __init__(self, model: Model, prior: Prior, positive: int, n_jobs: int | None) -> None:
        self._fitted, self._prior, self._n_jobs = fitted_parts(model), prior, n_jobs
        self._watch = Watch(self._fitted.predictor.encoding.profile)
        self._positive, self._explanations = positive, Explanations(self._fitted)
        self.notes: list[UserWarning] = []

    def score(self, X: Raw) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's predicted class code, its probabilities, and what ranks it as positive."""
        predictor, decision = self._fitted.predictor, self._fitted.decision
        scores = predictor.collect(np.asarray, self._n_jobs, as_features(X), self._watch)
        probabilities = decision.probabilities(scores)
        codes = probabilities.argmax(axis=1)
        if self._prior == "observed":
            probabilities = decision.observed_probabilities(scores)
        if len(decision.classes) > 2:
            return codes, probabilities, probabilities[:, self._positive]
        return codes, probabilities, class_margin(scores, self._positive)  # which never rounds to 1

    def reasons(self, X: Raw, n: int, code: int | None) -> list[list[Any]]:
        """Three lists for each of the rows' `n` reasons: columns, values as text, and sizes.

        They speak for the class `code`, or else for the predicted one. A row that has fewer
        reasons gets None.
        """
        why, self.notes = (
            self._explanations.explain(X, None, self._n_jobs)[0],
            self._explanations.notes,
        )
        positive = None if code is None else why.classes[code]
        cells = np.full((n, 3, len(why.values)), None)
        for row in range(len(why.values)):
            for rank, (column, value, size) in enumerate(why.reasons(row, n, positive=positive)):
                text = None if is_missing(value) else show_value(value)
                cells[rank, :, row] = str(column), text, abs(size)
        return list(cells.reshape(3 * n, len(why.values)).tolist())

    def drift(self, refused: bool) -> DriftWarning | None:
        """How all the blocks so far differ from the training rows, if they do."""
        return self._watch.warning("No prediction was written." if refused else None)


def unchecked_note(model: Model) -> str | None:
    return None if fitted_parts(model).predictor.encoding.profile.is_measured else NO_PROFILE
