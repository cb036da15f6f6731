"""What the read-only result classes share: freezing, JSON and text tables."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .labels import plain


def freeze(record: Any) -> None:
    """Make a dataclass's arrays read-only."""
    for value in vars(record).values():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False


def to_json(value: Any) -> Any:
    """Plain lists, dicts and numbers, with None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        return to_json(value.tolist())
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def percent(value: float) -> str:
    return "-" if math.isnan(value) else f"{100 * value:.1f}"


def text_table(rows: Sequence[Sequence[object]]) -> str:
    """The first column is aligned left, and the others right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    )


class Result(ABC):
    """A frozen dataclass, with read-only arrays, that prints as paragraphs of text and tables."""

    def __post_init__(self) -> None:
        freeze(self)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain Python values, so that you can write it as JSON.

        Returns:
            A dict of the result's fields, in which arrays are lists and NaN is None. `segments` and
            `targets` become lists, whose entries have their name under "segment" or "target". An
            evaluation's `predictions` are left out.

        Examples:
            >>> import json
            >>> text = json.dumps(model.assess(X_new, y_new).to_dict())
            >>> json.loads(text)["n_rows"]
            600
        """

        def as_json(name: str, value: Any) -> Any:
            if name in ("segments", "targets") and value is not None:
                return [
                    {name.removesuffix("s"): None if key is None else plain(key), **own.to_dict()}
                    for key, own in value.items()
                ]
            if name == "classes":
                return list(map(plain, value))
            return plain(value) if name == "positive" else to_json(value)

        return {name: as_json(name, v) for name, v in vars(self).items() if name != "predictions"}

    @abstractmethod
    def _paragraphs(self) -> list[str]: ...

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, self._paragraphs()))
