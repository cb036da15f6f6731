"""Deal a call's arguments among a model's parts, and gather what they say.

A model of several labels has a part for each, and `keys` are those labels. Any other has one part,
and its `keys` are None.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastelm._base.errors import (
    Answer,
    DriftWarning,
    ParameterError,
    ParameterWarning,
    named,
    template_of,
)
from fastelm._base.parameters import check
from fastelm._data.tables import is_dask, list_names
from fastelm._fitted.heads import Goal
from fastelm._fitted.operating import as_goal
from fastelm._rows.targets import Targets

Keys = Sequence[Any] | None


def label_columns(labels: Targets, y: Any) -> list[Any]:
    """Each label's column of y. Those of Dask stay lazy, and are checked as classes are."""
    if not is_dask(y):
        return list(labels.read_labels(y, None, 0).T)
    given, positions = Targets.of(y), labels.positions_in(Targets.of(y))
    return [y.iloc[:, at] if given.names else y[:, at] for at in positions]


def label_points(goals: Mapping[str, Any], labels: Sequence[Any]) -> list[dict[str, Any] | None]:
    """Each label's checked operating point, or None if the goals leave it out."""
    if not isinstance(goals, Mapping) or goals.get("positive") is not None:
        check("operating_point", goals)
        raise ParameterError(f"{named('positive')} has no meaning here: a label's goal is for 1.")
    given = {name: wanted for name, wanted in goals.items() if wanted is not None}
    if "miss_cost" in given:
        raise ParameterError(f"{named('miss_cost')} is for a model of one label. Use its .models.")
    sure = {"confidence": given.pop("confidence", None)}
    check("operating_point", dict.fromkeys(given, 0) | sure)
    ((name, wanted),) = given.items()
    by_label = dict.fromkeys(labels, wanted)
    if isinstance(wanted, Mapping):  # a table's columns are named by their text, so 0 finds "0"
        by_label = {str(key) if str(key) in labels else key: own for key, own in wanted.items()}
    if unknown := [label for label in by_label if label not in labels]:
        problem = f"names {unknown[0]!r}, which is not one of the labels {list_names(labels)}"
        raise ParameterError(f"{named(name)} {problem}.")
    return [
        check("operating_point", {name: by_label[label]} | sure) if label in by_label else None
        for label in labels
    ]


def label_goals(point: Any, keys: Sequence[Any], classes: np.ndarray) -> list[Goal | None]:
    points = [None] * len(keys) if point is None else label_points(point, keys)
    return [None if own is None else as_goal(own, classes, 1) for own in points]


def by_label(keys: Keys, answers: Sequence[Any]) -> Any:
    return answers[0] if keys is None else dict(zip(keys, answers, strict=True))


def for_each_label(
    keys: Keys, calls: Iterable[Callable[[], tuple[Answer, list[Warning]]]]
) -> tuple[list[Answer], list[Warning]]:
    """Each call's answer, and all their warnings. An error says which label it came from."""
    answers, notes = [], []
    for at, call in enumerate(calls):
        try:
            answer, own = call()
        except ValueError as error:
            if keys is None:
                raise
            raise ParameterError(f"For label {keys[at]!r}: {template_of(error)}") from error
        answers.append(answer)
        notes.append(own)
    return answers, gather_notes(keys, notes)


def gather_notes(keys: Keys, notes: Sequence[Sequence[Warning]]) -> list[Warning]:
    """A warning comes once, and names its labels unless all have it. One drift warning will do."""
    if keys is None:
        return [*notes[0]]
    raised: dict[str, tuple[Warning, list[Any]]] = {}
    for label, own in zip(keys, notes, strict=True):
        for note in own:
            key = "drift" if isinstance(note, DriftWarning) else str(note)
            raised.setdefault(key, (note, []))[1].append(label)
    return [
        note
        if key == "drift" or len(named_by) == len(keys)
        else ParameterWarning(f"For label {list_names(named_by)}: {template_of(note)}")
        for key, (note, named_by) in raised.items()
    ]
