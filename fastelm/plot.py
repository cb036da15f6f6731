"""Matplotlib plots of models and evaluations.

Each function draws on `ax`, or on a new figure, and returns the Axes. None shows or saves it.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from ._api.evaluation import Comparison, Evaluation
from ._api.inspection import Curve, class_curve, confusion_on
from ._api.model import Model
from ._base.extras import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["comparison", "confusion_matrix", "precision_recall", "roc", "selection_scores"]

_LONGEST_LABEL = 20
_MOST_TICKS = 20
_MOST_ANNOTATED_CLASSES = 8
_RATE_LIMITS = (-0.02, 1.02)


def selection_scores(model: Model, *, ax: "Axes | None" = None) -> "Axes":
    """Each network's fold G-means and selection score, with its share of the ensemble."""
    report = _expect(model, Model, "model").report
    ax = _axes(ax)
    n_networks, n_folds = report.fold_scores.shape
    networks, scores, kept = np.arange(n_networks), report.selection_scores, report.shares > 0
    ax.plot(networks.repeat(n_folds), report.fold_scores.ravel(), ".", color="0.7", label="fold")
    ax.plot(networks[kept], scores[kept], "o", color="C0", label="kept")
    if not kept.all():
        ax.plot(networks[~kept], scores[~kept], "o", color="C0", mfc="white", label="dropped")
    ax.plot(report.best, scores[report.best], "*", color="C3", markersize=14, label="best")
    ticks = _ticks(n_networks)
    if report.combine == "weighted" and n_networks <= _MOST_TICKS:
        ax.set_xticks(ticks, [f"{tick}\n{100 * report.shares[tick]:.0f}" for tick in ticks])
        ax.set_xlabel("Network, and its share in %")
    else:
        ax.set(xticks=ticks, xlabel="Network")
    ax.set(ylabel="G-mean", title="Selection scores (not held-out estimates)")
    _legend_row(ax)
    return ax


def precision_recall(
    model: Model, X: Any = None, y: Any = None, *, positive: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """The precision-recall curve of one class against the rest, and the operating point.

    Without X and y, it uses the fit's out-of-fold scores. `positive` defaults to the rarest class.
    """
    curve, name, rows = _curve(model, X, y, positive)
    ax, cuts = _axes(ax), curve.cuts
    (line,) = ax.plot(
        np.append(0, cuts.recall),
        np.append(cuts.precision[0], cuts.precision),
        drawstyle="steps-pre",  # the area under these steps is the average precision
        label=f"{name}: average precision {cuts.average_precision:.3f}",
    )
    ax.axhline(cuts.precision[-1], color="0.7", linestyle=":")
    point = f"recall {curve.recall:.2f}, precision {curve.precision:.2f}"
    point = "flags no rows" if np.isnan(curve.precision) else point
    _mark(ax, curve.recall, curve.precision, line, point)
    ax.set(xlabel="Recall", ylabel="Precision", title=f"Precision and recall, {rows}")
    return ax


def roc(
    model: Model, X: Any = None, y: Any = None, *, positive: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """The ROC curve of one class against the rest, and the operating point.

    Without X and y, it uses the fit's out-of-fold scores. `positive` defaults to the rarest class.
    """
    curve, name, rows = _curve(model, X, y, positive)
    ax, cuts = _axes(ax), curve.cuts
    (line,) = ax.plot(
        np.append(0, cuts.false_positive_rate),
        np.append(0, cuts.recall),
        label=f"{name}: AUC {cuts.roc_auc:.3f}",
    )
    ax.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    point = f"recall {curve.recall:.2f}, false-positive rate {curve.false_positive_rate:.2g}"
    _mark(ax, curve.false_positive_rate, curve.recall, line, point)
    ax.set(xlabel="False-positive rate", ylabel="Recall", title=f"ROC curve, {rows}")
    return ax


def confusion_matrix(
    source: Evaluation | Model, X: Any = None, y: Any = None, *, ax: "Axes | None" = None
) -> "Axes":
    """The confusion matrix of an `Evaluation`, or of a model on X and y.

    A cell's shade is its share of the true class, so that a rare class is as visible as any.
    """
    counts, rows = _confusion(source, X, y)
    ax = _axes(ax)
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    if len(counts) <= _MOST_ANNOTATED_CLASSES:
        size = "medium" if len(counts) <= 4 else "x-small"
        for (true, predicted), count in np.ndenumerate(counts):
            share = shares[true, predicted]
            text = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
            text += f"\n{share:.1%}" if count else ""
            colour = "white" if share > 0.6 else "black"
            ax.text(predicted, true, text, ha="center", va="center", color=colour, size=size)
    ticks = _ticks(len(counts))
    names = [_literal(label) for label in source.classes[ticks]]
    crowded = len(names) * max(map(len, names)) > 30
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(ticks, names, **(slant if crowded else {}))
    ax.set_yticks(ticks, names)
    ax.set(xlabel="Predicted class", ylabel="True class", title=f"Confusion matrix, {rows}")
    ax.grid(False)
    return ax


def comparison(results: Comparison, *, ax: "Axes | None" = None) -> "Axes":
    """Each method's held-out G-mean on every split, with their mean and standard deviation."""
    evaluations = list(_expect(results, Comparison, "results").values())
    ax = _axes(ax)
    rows = np.arange(len(evaluations))
    splits = np.array([result.gmeans for result in evaluations])
    means, spreads = np.array([(result.gmean, result.gmean_std) for result in evaluations]).T
    ax.plot(splits.ravel(), rows.repeat(splits.shape[1]) + 0.15, ".", color="0.6", label="split")
    ax.errorbar(means, rows, xerr=spreads, fmt="o", capsize=3, label="mean ± standard deviation")
    ax.set_yticks(rows, [f"{result.method}\n{result.gmean:.3f}" for result in evaluations])
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel="G-mean", title="Held-out G-mean, same splits")
    _legend_row(ax)
    return ax


def _curve(model: Model, X: Any, y: Any, positive: Any) -> tuple[Curve, str, str]:
    """The curve, its class's name for the legend, and its rows' name for the title."""
    curve = class_curve(_expect(model, Model, "model"), X, y, positive)
    rows = "out-of-fold training rows" if curve.n_rows is None else f"{curve.n_rows:,} given rows"
    return curve, f"class {_literal(curve.label)}", rows


def _confusion(source: Evaluation | Model, X: Any, y: Any) -> tuple[np.ndarray, str]:
    if isinstance(source, Model):
        counts = confusion_on(source, X, y)
        return counts, f"{counts.sum():,.0f} given rows"
    _expect(source, Evaluation, "source", " or a fastelm.Model")
    if X is not None or y is not None:
        raise ValueError("An Evaluation holds its own counts: pass X and y only with a model.")
    return source.confusion_matrix, "held-out rows"


def _expect(value: Any, kind: type, name: str, also: str = "") -> Any:
    if isinstance(value, kind):
        return value
    remedy = ""
    if hasattr(value, "model_"):
        remedy = " Pass the estimator's model_."
    elif isinstance(value, Comparison):
        remedy = f" Pick one method, such as [{next(iter(value))!r}]."
    elif kind is Comparison:
        remedy = " fastelm.evaluate returns one when method is a list."
    raise TypeError(
        f"{name} must be a fastelm.{kind.__name__}{also}, not {type(value).__name__}.{remedy}"
    )


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def _mark(ax: "Axes", x: float, y: float, curve: Any, text: str) -> None:
    ax.plot(x, y, "o", color=curve.get_color(), markeredgecolor="black", zorder=3, label=text)
    ax.set(xlim=_RATE_LIMITS, ylim=_RATE_LIMITS)
    ax.legend(loc="best", fontsize="small")


def _legend_row(ax: "Axes") -> None:
    """Make room under the points, so that the legend hides none."""
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom - 0.12 * (top - bottom), top)
    ax.legend(loc="lower center", ncols=4, fontsize="small", columnspacing=1, handletextpad=0.3)


def _ticks(count: int) -> np.ndarray:
    return np.arange(0, count, -(-count // _MOST_TICKS))


def _literal(label: Any) -> str:
    """One short line, in which Matplotlib finds no mathematics."""
    text = "".join(char if char.isprintable() else " " for char in str(label))
    if len(text) > _LONGEST_LABEL:  # both ends stay, since long labels often share a start
        text = f"{text[: _LONGEST_LABEL - 8]}…{text[-7:]}"
    return text.replace("$", r"\$")
