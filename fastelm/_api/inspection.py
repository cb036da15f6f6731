"""What plots and the command line may learn of a model or note in it, beyond its public members."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from fastelm._base import labels
from fastelm._columns.coding import InputColumn
from fastelm._columns.encoders import Encoder, TableEncoder
from fastelm._columns.encoding import Encoding
from fastelm._data.spelling import Markers, match_classes, spelling_key, spells_number
from fastelm._fitted.fitted import AnyFitted, relabelled
from fastelm._fitted.operating import stale_point_warnings, watched_code
from fastelm._fitted.predictor import Predictor
from .model import AnyModel, Model, RegressionModel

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
    """Those of `input_columns` that it reads."""
    left_out = _base(model).left_out
    return {name: own for name, own in input_columns(model).items() if name not in left_out}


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


def goal_arguments(model: Model) -> dict[str, Any] | None:
    """Those of `at_operating_point` that gave the model its decision."""
    if (goal := model._head.goal) is None:
        return None
    if goal.name == "costs":
        return {"costs": goal.wanted.tolist()}
    return {goal.name: goal.wanted, "positive": labels.label_at(model.classes, goal.code)}


def without_goal(model: Model) -> Model:
    """For a model that is about to get another: recalibrating it then meets none."""
    return _with_changed(model, lambda own: own._replace(head=replace(own.head, goal=None)))


def positive_position(model: Model, positive: Any) -> int:
    """In `classes`. By default the class that the operating point flags, or else the rarest."""
    return watched_code(model._head, positive)
