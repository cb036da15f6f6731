"""Deal a call's arguments among several labels, and gather what their models say."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastelm._base.errors import DriftWarning, ParameterError, ParameterWarning, named, template_of
from fastelm._base.parameters import check
from fastelm._data.tables import is_dask, list_names
from fastelm._fitted import operating
from fastelm._fitted.decision import Goal
from fastelm._rows.targets import Targets
from .applying import Result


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
    check("operating_point", dict.fromkeys(given, 0))
    ((name, wanted),) = given.items()
    by_label = dict.fromkeys(labels, wanted)
    if isinstance(wanted, Mapping):  # a table's columns are named by their text, so 0 finds "0"
        by_label = {str(key) if str(key) in labels else key: own for key, own in wanted.items()}
    if unknown := [label for label in by_label if label not in labels]:
        problem = f"names {unknown[0]!r}, which is not one of the labels {list_names(labels)}"
        raise ParameterError(f"{named(name)} {problem}.")
    return [
        check("operating_point", {name: by_label[label]}) if label in by_label else None
        for label in labels
    ]


def label_goal(point: dict[str, Any] | None, classes: np.ndarray) -> Goal | None:
    return None if point is None else operating.as_goal(point, classes, 1)


def for_each_label(
    labels: Sequence[Any], calls: Iterable[Callable[[], tuple[Result, list[Warning]]]]
) -> tuple[list[Result], list[Warning]]:
    """Each call's result, and all their warnings. An error says which label it came from."""
    results, notes = [], []
    for label, call in zip(labels, calls, strict=True):
        try:
            result, own = call()
        except ValueError as error:
            raise ParameterError(f"For label {label!r}: {template_of(error)}") from error
        results.append(result)
        notes.append(own)
    return results, gather_notes(labels, notes)


def gather_notes(labels: Sequence[Any], notes: Sequence[Sequence[Warning]]) -> list[Warning]:
    """A warning comes once, and names its labels unless all have it. One drift warning will do."""
    raised: dict[str, tuple[Warning, list[Any]]] = {}
    for label, own in zip(labels, notes, strict=True):
        for note in own:
            key = "drift" if isinstance(note, DriftWarning) else str(note)
            raised.setdefault(key, (note, []))[1].append(label)
    return [
        note
        if key == "drift" or len(named_by) == len(labels)
        else ParameterWarning(f"For label {list_names(named_by)}: {template_of(note)}")
        for key, (note, named_by) in raised.items()
    ]
