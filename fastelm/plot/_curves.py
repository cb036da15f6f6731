"""Draw the curves of one class against the rest. Several may share an axis."""

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from fastelm._api.curves import Curve
from ._axes import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RATE_LIMITS = (-0.02, 1.02)
_CHANCE: dict[str, Any] = dict(color="0.7", linestyle=":")
_LONGEST_LABEL = 40
# Of each line, the rows that it was drawn from and its legend without them.
_drawn: "WeakKeyDictionary[Any, tuple[str, str]]" = WeakKeyDictionary()


def draw_precision_recall(ax: "Axes", curve: Curve, label: str | None = None) -> None:
    cuts = curve.cuts
    # The area under these steps is the average precision.
    points = np.append(0, cuts.recall), np.append(cuts.precision[0], cuts.precision)
    (line,) = ax.plot(*points, drawstyle="steps-pre")
    ax.axhline(cuts.precision[-1], **_CHANCE)
    point = f"recall {curve.recall:.2f}, precision {curve.precision:.2f}"
    point = "flags no rows" if np.isnan(curve.precision) else point
    _mark(ax, curve.recall, curve.precision, line, point)
    ax.set(xlabel="Recall", ylabel="Precision")
    score = f"average precision {cuts.average_precision:.3f}"
    _name(ax, line, "Precision and recall", curve, label, score)


def draw_roc(ax: "Axes", curve: Curve, label: str | None = None) -> None:
    cuts = curve.cuts
    (line,) = ax.plot(np.append(0, cuts.false_positive_rate), np.append(0, cuts.recall))
    ax.plot([0, 1], [0, 1], **_CHANCE)
    point = f"recall {curve.recall:.2f}, false-positive rate {curve.false_positive_rate:.2g}"
    _mark(ax, curve.false_positive_rate, curve.recall, line, point)
    ax.set(xlabel="False-positive rate", ylabel="Recall")
    _name(ax, line, "ROC curve", curve, label, f"AUC {cuts.roc_auc:.3f}")


def draw_gains(ax: "Axes", curve: Curve, label: str | None = None) -> None:
    flagged, found = np.append(0, curve.cuts.flag_rate), np.append(0, curve.cuts.recall)
    (line,) = ax.plot(flagged, found)
    ax.plot([0, 1], [0, 1], **_CHANCE)
    point = "flags no rows"
    if curve.flag_rate:
        point = f"flags {100 * curve.flag_rate:.3g}%, lift {curve.recall / curve.flag_rate:.3g}"
    _mark(ax, curve.flag_rate, curve.recall, line, point)
    ax.set(xlabel="Share of rows reviewed, highest score first", ylabel="Share of the class found")
    _name(ax, line, "Gains", curve, label, f"top tenth has {np.interp(0.1, flagged, found):.0%}")


def draw_calibration(ax: "Axes", curve: Curve, label: str | None = None) -> None:
    (predicted, found, _), (low, high) = curve.reliability, curve.reliability.interval
    earlier_top = ax.get_xlim()[1] if any(own in _drawn for own in ax.lines) else 0
    (line,) = ax.plot(predicted, found, "o-", markersize=4)
    ax.vlines(predicted, low, high, color=line.get_color(), alpha=0.4)
    ax.plot([0, 1], [0, 1], **_CHANCE)
    top = max(earlier_top, 1.02 * min(1, 1.05 * max(predicted.max(), high.max())))
    ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top))
    ax.set(xlabel="Predicted probability", ylabel="Share found, with its 95% interval")
    score = f"predicted {curve.mean_chance:.3g}, found {curve.cuts.precision[-1]:.3g}"
    _name(ax, line, "Calibration", curve, label, score)


def _mark(ax: "Axes", x: float, y: float, line: Any, text: str) -> None:
    ax.plot(x, y, "o", color=line.get_color(), markeredgecolor="black", zorder=3, label=text)
    ax.set(xlim=_RATE_LIMITS, ylim=_RATE_LIMITS)


def _name(ax: "Axes", line: Any, title: str, curve: Curve, label: str | None, score: str) -> None:
    """The title names the rows only while every curve shares them. After that the legend does.

    `score` starts with a word, since a right-to-left name would pull a number to its other side.
    """
    name = f"class {literal(curve.label)}" if label is None else literal(label, _LONGEST_LABEL)
    # Matplotlib leaves a label that starts with an underscore out of the legend.
    _drawn[line] = curve.rows, f"{' ' * name.startswith('_')}{name}: {score}"
    lines = {own: _drawn[own] for own in ax.lines if own in _drawn}
    is_shared = len({rows for rows, _ in lines.values()}) == 1
    for own, (rows, text) in lines.items():
        own.set_label(text if is_shared else f"{text} ({rows})")
    ax.set_title(f"{title}, {curve.rows}" if is_shared else title)
    ax.legend(loc="best", fontsize="small")
