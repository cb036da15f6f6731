"""Draw the results of a fit or of an evaluation."""

from typing import TYPE_CHECKING

import numpy as np

from fastelm import Evaluation, RegressionEvaluation, Report
from ._axes import MOST_TICKS, legend_row, literals, set_x_names, ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ANNOTATED_CLASSES = 8
_SMOOTHING_METHODS = "auto", "boosted", "balanced"


def draw_selection(ax: "Axes", report: Report) -> None:
    n_networks, n_folds = report.fold_scores.shape
    networks, scores, kept = np.arange(n_networks), report.selection_scores, report.shares > 0
    ax.plot(networks.repeat(n_folds), report.fold_scores.ravel(), ".", color="0.7", label="fold")
    ax.plot(networks[kept], scores[kept], "o", color="C0", label="kept")
    if not kept.all():
        ax.plot(networks[~kept], scores[~kept], "o", color="C0", mfc="white", label="dropped")
    ax.plot(report.best, scores[report.best], "*", color="C3", markersize=14, label="best")
    places = ticks(n_networks)
    if report.combine == "weighted" and n_networks <= MOST_TICKS:
        ax.set_xticks(places, [f"{at}\n{100 * report.shares[at]:.0f}" for at in places])
        ax.set_xlabel("Network, and its share in %")
    else:
        ax.set(xticks=places, xlabel="Network")
    measure = "G-mean" if report.classes else "R²"
    ax.set(ylabel=measure, title="Selection scores (not held-out estimates)")
    is_smoothed = report.method in _SMOOTHING_METHODS
    large = "a smoothed G-mean, which runs lower" if is_smoothed else "the mean over the folds"
    marks = f"Different measures. Small dots: one fold's G-mean.\nLarge marks: {large}."
    if report.classes:
        legend_row(ax, room=0.35, title=marks)
    else:
        legend_row(ax)


def draw_confusion(
    ax: "Axes", counts: np.ndarray, classes: np.ndarray, order: list[int], rows: str
) -> None:
    counts, classes = counts[np.ix_(order, order)], classes[order]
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
    places = ticks(len(counts))
    names = literals(classes[places])
    set_x_names(ax, places, names)
    ax.set_yticks(places, names)
    ax.set(xlabel="Predicted class", ylabel="True class", title=f"Confusion matrix, {rows}")
    ax.grid(False)


def draw_comparison(ax: "Axes", evaluations: list[Evaluation] | list[RegressionEvaluation]) -> None:
    rows = np.arange(len(evaluations))
    name, title = ("gmean", "G-mean") if isinstance(evaluations[0], Evaluation) else ("r2", "R²")
    splits, means, spreads = (
        np.array([getattr(result, name + ending) for result in evaluations])
        for ending in ("s", "", "_std")
    )
    ax.plot(splits.ravel(), rows.repeat(splits.shape[1]) + 0.15, ".", color="0.6", label="split")
    ax.errorbar(means, rows, xerr=spreads, fmt="o", capsize=3, label="mean ± standard deviation")
    ax.set_yticks(rows, [f"{result.method}\n{getattr(result, name):.3f}" for result in evaluations])
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=title, title=f"Held-out {title}, same splits")
    legend_row(ax)
