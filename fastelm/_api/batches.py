"""Score one batch that comes a block at a time, as the rows of a file do."""

from typing import Any, NamedTuple

import numpy as np

from fastelm._base.errors import DriftWarning
from fastelm._base.labels import is_missing
from fastelm._columns.profile import NO_PROFILE, Watch
from fastelm._data.arrays import Raw
from fastelm._data.tables import as_features
from fastelm._fitted.heads import ClassHead
from fastelm._fitted.outputs import class_margin
from .explanation import Explanations, show_value
from .inspection import fitted_parts, joint_predictor
from .model import AnyModel, Model, MultiLabelModel


class Answers(NamedTuple):
    codes: np.ndarray  # of the predicted classes: one column, one for each label, or none
    values: np.ndarray  # the probabilities of the classes or of the labels, or the predictions
    merits: np.ndarray  # higher where the positive class is likelier, or the prediction is higher


class Batch:
    def __init__(self, model: AnyModel, prior: str, positive: int, n_jobs: int | None) -> None:
        self._model, self._prior, self._positive, self._n_jobs = model, prior, positive, n_jobs
        self._each, self._predictor = fitted_parts(model), joint_predictor(model)
        self._watch = Watch(self._predictor.encoding.profile)
        self._explanations = Explanations(self._each[0])
        self.notes: list[UserWarning] = []

    def score(self, X: Raw) -> Answers:
        scores = self._predictor.collect(np.asarray, self._n_jobs, as_features(X), self._watch)
        if isinstance(self._model, Model):
            return self._classify(self._each[0].head, scores)
        if isinstance(self._model, MultiLabelModel):
            each = [self._classify(f.head, scores[:, [at]]) for at, f in enumerate(self._each)]
            chances = np.column_stack([own.values[:, 1] for own in each])
            return Answers(np.hstack([own.codes for own in each]), chances, scores[:, 0])
        values = self._each[0].head.values(scores)
        return Answers(np.empty((len(values), 0), int), values, scores[:, 0])

    def _classify(self, head: ClassHead, scores: np.ndarray) -> Answers:
        probabilities = head.probabilities(scores)
        codes = probabilities.argmax(axis=1)[:, None]
        if self._prior == "observed":
            probabilities = head.observed_probabilities(scores)
        if len(head.classes) > 2:
            return Answers(codes, probabilities, probabilities[:, self._positive])
        # The surest rows' probabilities all round to 1, but their margins keep their order.
        return Answers(codes, probabilities, class_margin(scores, self._positive))

    def reasons(self, X: Raw, n: int, code: int | None) -> list[list[Any]]:
        """Three lists for each of the rows' `n` reasons: columns, values as text, and sizes.

        They speak for the class `code`, or else for the predicted one. A regressor's keep their
        signs. A row that has fewer reasons gets None.
        """
        why, _ = self._explanations.explain(X, None, self._n_jobs)
        self.notes = self._explanations.notes
        positive = None if code is None or why.targets else why.classes[code]
        cells = np.full((n, 3, len(why.values)), None)
        for row in range(len(why.values)):
            for rank, (column, value, size) in enumerate(why.reasons(row, n, positive=positive)):
                text = None if is_missing(value) else show_value(value)
                cells[rank, :, row] = str(column), text, size if why.targets else abs(size)
        return list(cells.reshape(3 * n, len(why.values)).tolist())

    def drift(self, refused: bool) -> DriftWarning | None:
        """How all the blocks so far differ from the training rows, if they do."""
        return self._watch.warning("No prediction was written." if refused else None)


def unchecked_note(model: AnyModel) -> str | None:
    return None if joint_predictor(model).encoding.profile.is_measured else NO_PROFILE
