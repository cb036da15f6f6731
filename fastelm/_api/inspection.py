"""What plots and the command line may learn of a model or note in it, beyond its public members."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from fastelm._base import labels
from fastelm._columns.calendar import CalendarCoding
from fastelm._columns.categories import CategoryCoding
from fastelm._columns.encoder import Encoder
from fastelm._columns.table import Coding, TableEncoder
from fastelm._data.columns import Kind
from fastelm._data.date_text import check_format
from fastelm._data.known_classes import match_classes
from fastelm._data.number_text import NumberFormat
from fastelm._data.spelling import Markers, spelling_key, spells_number
from fastelm._data.times import KIND_NAMES
from fastelm._fitted.fitted import AnyFitted, Fitted, Head, Parts
from fastelm._fitted.operating import stale_point_warnings, watched_code
from fastelm._fitted.predictor import Predictor
from .base_model import BaseModel
from .label_model import MultiLabelModel
from .load import AnyModel
from .model import Model
from .regression_model import RegressionModel

Same = TypeVar("Same", bound=AnyModel)


class InputColumn(NamedTuple):
    kind: Kind | Literal["left out"]
    date_format: str | None = None  # how its dates are written in text; None is ISO 8601
    is_long: bool = False  # whole numbers, whose digits a float would lose


def fitted_parts(model: BaseModel[Head]) -> Parts[Head]:
    """For the rest of this folder."""
    return model._fitted


def each_fitted(model: AnyModel) -> tuple[AnyFitted, ...]:
    """A model's parts, or each of its labels'."""
    return model._fitted.each if isinstance(model, MultiLabelModel) else (model._fitted,)


def joint_predictor(model: AnyModel) -> Predictor:
    return model._predictor if isinstance(model, MultiLabelModel) else model._fitted.predictor


def _base(model: AnyModel) -> Encoder:
    return joint_predictor(model).encoding.encoder.base


def input_columns(model: AnyModel) -> dict[str, InputColumn]:
    """How the model takes each column. Empty unless it was fitted on a table."""
    if not isinstance(encoder := _base(model), TableEncoder):
        return {}
    return dict(zip(encoder.names, map(_input_column, encoder.codings), strict=True))


def needed_columns(model: AnyModel) -> dict[str, InputColumn]:
    """Those of `input_columns` that it reads."""
    return {name: own for name, own in input_columns(model).items() if own.kind != "left out"}


def _input_column(coding: Coding) -> InputColumn:
    if isinstance(coding, CategoryCoding):
        return InputColumn("category")
    if isinstance(coding, CalendarCoding):
        return InputColumn(coding.kind, date_format=coding.text_format)
    if isinstance(coding, NumberFormat):
        return InputColumn("number", is_long=bool(coding.offset))
    return InputColumn(coding if isinstance(coding, str) else coding.kind)


def with_date_formats(model: Same, formats: Mapping[str, str | None]) -> Same:
    """A model that remembers how its date columns are written. It predicts as before."""

    def recoded(encoder: TableEncoder) -> TableEncoder:
        codings = {}
        for name, coding in encoder.calendars.items():
            format = formats.get(name, coding.text_format)
            if format and check_format(format) != coding.kind:
                held = KIND_NAMES[coding.kind]
                raise ValueError(
                    f"Column {name!r} holds {held}, which {format!r} is no format for."
                )
            codings[name] = replace(coding, text_format=format)
        return encoder.recoded(codings)

    return _with_table(model, recoded)


def missing_words(model: AnyModel) -> tuple[str, ...]:
    """The user's own ways to write no value, which the model remembers."""
    return encoder.markers.words if isinstance(encoder := _base(model), TableEncoder) else ()


def with_missing_words(model: Same, words: Sequence[str]) -> Same:
    """A model that reads these as missing, from any kind of input. An array's model can't."""
    markers = Markers(tuple(dict.fromkeys(words)))
    return _with_table(model, lambda own: replace(own, markers=markers)) if words else model


def _with_table(model: Any, change: Callable[[TableEncoder], TableEncoder]) -> Any:
    """Labels that share an encoding go on sharing it."""
    if not isinstance(_base(model), TableEncoder):
        return model
    changed: dict[int, Any] = {}
    each = []
    for fitted in each_fitted(model):
        if id(encoding := fitted.predictor.encoding) not in changed:
            base = encoding.encoder.base
            assert isinstance(base, TableEncoder)
            changed[id(encoding)] = encoding.with_base(change(base))
        each.append(fitted.with_encoding(changed[id(encoding)]))
    return model._with(each) if isinstance(model, MultiLabelModel) else type(model)(*each)


def target_columns(model: AnyModel) -> list[str]:
    """The names of what it predicts, if it knows them."""
    if isinstance(model, MultiLabelModel):
        return list(model._fitted.labels.names or ())
    names = model._fitted.decision.targets.names if isinstance(model, RegressionModel) else None
    return list(names or filter(None, [model._fitted.target]))


def with_target_column(model: Any, name: str) -> Any:
    """A model that remembers which column of a file it predicts."""
    return type(model)(model._fitted._replace(target=name))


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


def stale_warnings(model: AnyModel) -> list[Warning]:
    return [note for own in each_fitted(model) for note in stale_point_warnings(own)][:1]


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
