"""What every plot needs: its axes, checks of its arguments, and users' text kept as text."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile
from operator import eq
from typing import TYPE_CHECKING, Any

import numpy as np

from fastelm import Comparison, MultiLabelModel
from fastelm._base.errors import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TICKS = 20


def expect(value: Any, kind: type, name: str, also: str = "", others: tuple[type, ...] = ()) -> Any:
    """`others` are accepted too."""
    if isinstance(value, (kind, *others)):
        return value
    remedy = ""
    if hasattr(value, "model_"):
        remedy = " Pass the estimator's model_."
    elif isinstance(value, MultiLabelModel):
        remedy = f" Pick one label's, such as .models[{value.labels[0]!r}]."
    elif isinstance(value, Comparison):
        remedy = f" Pick one method, such as [{next(iter(value))!r}]."
    elif kind is Comparison:
        remedy = " fastelm.evaluate returns one when method is a list."
    raise TypeError(
        f"{name} must be a fastelm.{kind.__name__}{also}, not {type(value).__name__}.{remedy}"
    )


def given_or_new(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def legend_row(ax: "Axes", room: float = 0.12, title: str | None = None) -> None:
    """Make room under the points, so that the legend hides none."""
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom - room * (top - bottom), top)
    style: dict[str, Any] = dict(fontsize="small", title_fontsize="small", handletextpad=0.3)
    ax.legend(loc="lower center", ncols=4, columnspacing=1, title=title, **style)


def ticks(count: int) -> np.ndarray:
    return np.arange(0, count, -(-count // MOST_TICKS))


def set_x_names(ax: "Axes", places: Any, names: list[str]) -> None:
    crowded = len(names) * max(map(len, names), default=0) > 30
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places, names, **(slant if crowded else {}))


def literal(label: Any, longest: int = 20) -> str:
    return literals([label], longest)[0]


def literals(labels: Iterable[Any], longest: int = 20) -> list[str]:
    """A short line for each, in which Matplotlib finds no mathematics.

    A long one keeps both its ends or, where that would make two alike, the part that differs.
    """
    texts = ["".join(char if char.isprintable() else " " for char in str(own)) for own in labels]
    short = {text: f"{text[: longest - 8]}…{text[-7:]}" for text in texts if len(text) > longest}
    shared: dict[str, int] = {}  # the characters that each has in common with its likest
    for first, second in pairwise(sorted(short, key=lambda text: (short[text], text))):
        if short[first] == short[second]:
            shared[second] = len(list(takewhile(bool, map(eq, first, second))))
            shared[first] = max(shared[second], shared.get(first, 0))
    for text, length in shared.items():
        short[text] = f"{text[:5]}…{text[length - 4 :][: longest - 7]}…"
    return [short.get(text, text).replace("$", r"\$") for text in texts]


def column_names(columns: Sequence[Any]) -> list[str]:
    """A column of an array has only a position."""
    return literals((own if isinstance(own, str) else f"column {own}" for own in columns), 28)
