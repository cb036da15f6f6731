"""What plots and the command line may learn of a model or note in it, beyond its public members."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastelm._base import labels
from fastelm._data.columns import Kind
from fastelm._data.date_text import check_format
from fastelm._data.known_classes import match_classes
from fastelm._data.spelling import Markers, spelling_key, spells_number
from fastelm._data.times import KIND_NAMES
from fastelm._encoding.calendar import CalendarCoding
from fastelm._encoding.categories import CategoryCoding
from fastelm._encoding.table import Coding, TableEncoder
from fastelm._fitted.fitted import Fitted
from fastelm._fitted.operating import stale_point_warnings, watched_code
from .model import Model


class InputColumn(NamedTuple):
    kind: Kind
    date_format: str | None = None  # how its dates are written in text; None is ISO 8601


def fitted_parts(model: Model) -> Fitted:
    """For the rest of this folder."""
    return model._fitted


def input_columns(model: Model) -> dict[str, InputColumn]:
    """How the model takes each column. Empty unless it was fitted on a table."""
    encoder = model._fitted.predictor.encoding.encoder.base
    if not isinstance(encoder, TableEncoder):
        return {}
    return dict(zip(encoder.names, map(_input_column, encoder.codings), strict=True))


def _input_column(coding: Coding) -> InputColumn:
    if isinstance(coding, CategoryCoding):
        return InputColumn("category")
    if isinstance(coding, CalendarCoding):
        return InputColumn(coding.kind, date_format=coding.text_format)
    return InputColumn(coding)


def with_date_formats(model: Model, formats: Mapping[str, str | None]) -> Model:
    """A model that remembers how its date columns are written. It predicts as before."""
    encoder = model._fitted.predictor.encoding.encoder.base
    if not isinstance(encoder, TableEncoder):
        return model
    codings = {}
    for name, coding in encoder.calendars.items():
        if (format := formats.get(name)) and check_format(format) != coding.kind:
            held = KIND_NAMES[coding.kind]
            raise ValueError(f"Column {name!r} holds {held}, which {format!r} is no format for.")
        codings[name] = replace(coding, text_format=format)
    return _with_base(model, encoder.recoded(codings))


def missing_words(model: Model) -> tuple[str, ...]:
    """The user's own ways to write no value, which the model remembers."""
    encoder = model._fitted.predictor.encoding.encoder.base
    return encoder.markers.words if isinstance(encoder, TableEncoder) else ()


def with_missing_words(model: Model, words: Sequence[str]) -> Model:
    """A model that reads these as missing, from any kind of input. An array's model can't."""
    encoder = model._fitted.predictor.encoding.encoder.base
    if not words or not isinstance(encoder, TableEncoder):
        return model
    return _with_base(model, replace(encoder, markers=Markers(tuple(dict.fromkeys(words)))))


def _with_base(model: Model, encoder: TableEncoder) -> Model:
    return Model(model._fitted.with_encoding(model._fitted.predictor.encoding.with_base(encoder)))


def target_column(model: Model) -> str | None:
    return model._fitted.target


def with_target_column(model: Model, name: str) -> Model:
    """A model that remembers which column of a file held its labels."""
    return Model(model._fitted._replace(target=name))


def has_numbers_as_text(model: Model) -> bool:
    """Whether a text file gave it labels that a table library would read as numbers."""
    classes, is_from_file = model.classes.tolist(), model._fitted.target is not None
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

    def renamed(fitted: Fitted) -> Fitted:
        return fitted._replace(
            decision=replace(fitted.decision, classes=classes),
            report=replace(fitted.report, classes=tuple(map(labels.plain, classes))),
            successor=fitted.successor and renamed(fitted.successor),
        )

    return Model(renamed(model._fitted))


def stale_warnings(model: Model) -> list[Warning]:
    return stale_point_warnings(model._fitted)


def goal_arguments(model: Model) -> dict[str, Any] | None:
    """Those of `at_operating_point` that gave the model its decision."""
    if (goal := model._fitted.decision.goal) is None:
        return None
    if goal.name == "costs":
        return {"costs": goal.wanted.tolist()}
    return {goal.name: goal.wanted, "positive": labels.label_at(model.classes, goal.code)}


def without_goal(model: Model) -> Model:
    """For a model that is about to get another: recalibrating it then meets none."""
    return Model(model._fitted._replace(decision=replace(model._fitted.decision, goal=None)))


def positive_position(model: Model, positive: Any) -> int:
    """In `classes`. By default the class that the operating point flags, or else the rarest."""
    return watched_code(model._fitted.decision, positive)
