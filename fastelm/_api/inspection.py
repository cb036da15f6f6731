"""What plots, estimators and the command line may do with a model, beyond its public members."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import DriftWarning
from fastelm._base.labels import is_missing
from fastelm._columns.coding import InputColumn
from fastelm._columns.encoders import Encoder, TableEncoder
from fastelm._columns.encoding import Encoding
from fastelm._columns.profile import NO_PROFILE, Watch
from fastelm._data.arrays import Raw
from fastelm._data.spelling import Markers, match_classes, spelling_key, spells_number
from fastelm._data.tables import as_features
from fastelm._fitted.fitted import AnyFitted, relabelled
from fastelm._fitted.heads import ClassHead
from fastelm._fitted.losses import LOSS_PARAMETERS
from fastelm._fitted.operating import stale_point_warnings, watched_code
from fastelm._fitted.outputs import class_margin
from fastelm._fitted.predictor import Predictor
from fastelm._fitted.spread import WithSpread
from .explanation import Explanations, show_value
from .model import AnyModel, Model, MultiLabelModel, RegressionModel

Same = TypeVar("Same", bound=AnyModel)


def fitted_parts(model: AnyModel) -> tuple[AnyFitted, ...]:
    """For the rest of this folder."""
    return model._fitted.parts


def joint_predictor(model: AnyModel) -> Predictor:
    return model._predictor


def _with_changed(model: Any, change: Callable[[AnyFitted], AnyFitted]) -> Any:
    return model._with(part.changed(change) for part in fitted_parts(model))


def _base(model: AnyModel) -> Encoder:
    return joint_predictor(model).encoding.encoder.base


def input_columns(model: AnyModel) -> dict[str, InputColumn]:
    """How the model takes each column. Empty unless it was fitted on a table."""
    if not isinstance(encoder := _base(model), TableEncoder):
        return {}
    return {name: coding.describe() for name, coding in encoder.codings.items()}


def needed_columns(model: AnyModel) -> dict[str, InputColumn]:
    """Those of `input_columns` that it reads, and any others that hold the costs of its goal."""
    left_out, inputs = _base(model).left_out, input_columns(model)
    needed = {name: own for name, own in inputs.items() if name not in left_out}
    costs = model._head.cost_columns if inputs and isinstance(model, Model) else []
    return needed | {name: InputColumn("number") for name in costs if name not in needed}


def with_date_formats(model: Same, formats: Mapping[str, str | None]) -> Same:
    """A model that remembers how its date columns are written. It predicts as before."""

    def recoded(table: TableEncoder) -> TableEncoder:
        codings = {
            name: own.with_date_format(name, formats[name]) if name in formats else own
            for name, own in table.codings.items()
        }
        return TableEncoder(codings, table.markers)

    return _with_table(model, recoded)


def missing_words(model: AnyModel) -> tuple[str, ...]:
    """The user's own ways to write no value, which the model remembers."""
    return encoder.markers.words if isinstance(encoder := _base(model), TableEncoder) else ()


def with_missing_words(model: Same, words: Sequence[str]) -> Same:
    """A model that reads these as missing, from any kind of input. An array's model can't."""
    markers = Markers(tuple(dict.fromkeys(words)))
    return _with_table(model, lambda own: TableEncoder(own.codings, markers)) if words else model


def _with_table(model: Any, change: Callable[[TableEncoder], TableEncoder]) -> Any:
    """Labels that share an encoding go on sharing it."""
    if not isinstance(_base(model), TableEncoder):
        return model
    changed: dict[int, Encoding] = {}

    def recoded(fitted: AnyFitted) -> AnyFitted:
        if id(encoding := fitted.predictor.encoding) not in changed:
            changed[id(encoding)] = encoding.with_base(change(cast(Any, encoding.encoder.base)))
        return fitted._replace(predictor=replace(fitted.predictor, encoding=changed[id(encoding)]))

    return _with_changed(model, recoded)


def target_columns(model: AnyModel) -> list[str]:
    """The names of what it predicts, if it knows them."""
    first = fitted_parts(model)[0]
    targets = first.head.targets if isinstance(model, RegressionModel) else model._fitted.labels
    return list((targets and targets.names) or filter(None, [first.target]))


def with_target_column(model: Same, name: str) -> Same:
    """A model that remembers which column of a file it predicts."""
    return _with_changed(model, lambda fitted: fitted._replace(target=name))


def has_numbers_as_text(model: Model) -> bool:
    """Whether a text file gave it labels that a table library would read as numbers."""
    classes, is_from_file = model.classes.tolist(), bool(target_columns(model))
    keys = (spelling_key(label) if isinstance(label, str) else "" for label in classes)
    return is_from_file and all(map(spells_number, keys))


def respelt(model: Model, classes: np.ndarray) -> Model:
    """The same model, with these sorted labels for its classes."""
    codes, shown = match_classes(classes, model.classes), labels.show(model.classes)
    if codes.tolist() != list(range(len(model.classes))):
        raise ValueError(
            f"classes is [{labels.show(classes)}], which must spell the model's [{shown}], and "
            "sort as they do. Otherwise convert y to the model's labels."
        )
    return _with_changed(model, lambda fitted: relabelled(fitted, classes))


def stale_warnings(model: AnyModel) -> list[Warning]:
    return [note for own in fitted_parts(model) for note in stale_point_warnings(own)][:1]


def fit_arguments(model: AnyModel) -> dict[str, Any]:
    """Those of its fit that a model remembers."""
    _, head, report, *_ = fitted_parts(model)[0]
    known = dict(
        method=report.method,
        random_state=report.seed,
        monotone_constraints=report.monotone_constraints,
        interaction_constraints=report.interaction_constraints,
    )
    if not isinstance(model, RegressionModel):
        return known
    option = LOSS_PARAMETERS[head.loss.name][0]
    return known | {"loss": head.loss.name} | ({option: head.loss.parameter} if option else {})


def goal_arguments(model: Model) -> dict[str, Any] | None:
    """Those of `at_operating_point` that gave the model its decision."""
    if (goal := model._head.goal) is None:
        return None
    if goal.name == "costs":
        return {"costs": goal.wanted.tolist()}
    wanted = goal.wanted._asdict() if goal.name == "miss_cost" else {goal.name: goal.wanted}
    wanted |= {"confidence": goal.confidence} if goal.confidence else {}
    return {**wanted, "positive": labels.label_at(model.classes, goal.code)}


def without_goal(model: Model) -> Model:
    """For a model that is about to get another: recalibrating it then meets none."""
    return _with_changed(model, lambda own: own._replace(head=replace(own.head, goal=None)))


def positive_position(model: Model, positive: Any) -> int:
    """In `classes`. By default the class that the operating point flags, or else the rarest."""
    return watched_code(model._head, positive)


class Answers(NamedTuple):
    codes: np.ndarray  # of the predicted classes: one column, one for each label, or none
    values: np.ndarray  # the probabilities of the classes or of the labels, or the predictions
    merits: np.ndarray  # higher where an alert is surer or pays more, or the prediction is higher


class Batch:
    """Scores one batch that comes a block at a time, as the rows of a file do."""

    def __init__(
        self,
        model: AnyModel,
        prior: str,
        positive: int,
        n_jobs: int | None,
        confidence: float | None,
    ) -> None:
        """A regressor's `confidence` adds the lower ends of its intervals, and then the upper."""
        self._model, self._prior, self._positive, self._n_jobs = model, prior, positive, n_jobs
        self._each, self._predictor = fitted_parts(model), joint_predictor(model)
        self._reach = None
        if confidence and isinstance(model, RegressionModel):
            spread, own = self._each[0].head.checked_spread(), self._predictor
            self._predictor = WithSpread(own.encoding, own.ensemble, spread)
            self._reach = spread.reach(confidence)
        self._watch = Watch(self._predictor.encoding.profile)
        self._explanations = Explanations(self._each[0])
        self.notes: list[UserWarning] = []

    def score(self, X: Raw, exposure: np.ndarray | None) -> Answers:
        scores = self._predictor.collect(np.asarray, self._n_jobs, as_features(X), self._watch)
        if isinstance(self._model, Model):
            return self._classify(self._each[0].head, scores)
        if isinstance(self._model, MultiLabelModel):
            each = [self._classify(f.head, scores[:, [at]]) for at, f in enumerate(self._each)]
            chances = np.column_stack([own.values[:, 1] for own in each])
            return Answers(np.hstack([own.codes for own in each]), chances, scores[:, 0])
        head, n_rows = self._each[0].head, len(scores)
        if exposure is not None:
            head.check_exposure(exposure)
        parts = [head.predictions(scores[:, : head.targets.width], exposure)]
        if self._reach is not None:
            parts += [*np.moveaxis(head.intervals(self._reach, scores, exposure), -1, 0)]
        merits = scores[:, 0] if exposure is None else parts[0].reshape(n_rows, -1)[:, 0]
        return Answers(np.empty((n_rows, 0), int), np.column_stack(parts), merits)

    def _classify(self, head: ClassHead, scores: np.ndarray) -> Answers:
        probabilities = head.probabilities(scores)
        codes = probabilities.argmax(axis=1)[:, None]
        if self._prior == "observed":
            probabilities = head.observed_probabilities(scores)
        if len(head.classes) > 2:
            return Answers(codes, probabilities, probabilities[:, self._positive])
        if head.cost_columns and head.goal and head.goal.code == self._positive:
            chances = head.observed_probabilities(scores)[:, self._positive]
            return Answers(codes, probabilities, chances * scores[:, 1] - scores[:, 2])
        # The surest rows' probabilities all round to 1, but their margins keep their order.
        return Answers(codes, probabilities, class_margin(scores[:, :1], self._positive))

    def reasons(self, X: Raw, n: int, code: int | None, scale: str) -> list[list[Any]]:
        """Three lists for each of the rows' `n` reasons: columns, values as text, and sizes.

        They speak for the class `code`, or else for the predicted one. A regressor's keep their
        signs. A row that has fewer reasons gets None.
        """
        why, _ = self._explanations.explain(X, scale, None, self._n_jobs)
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
