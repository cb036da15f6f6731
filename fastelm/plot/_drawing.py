"""Draw each plot on given Axes, from arguments that have been checked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise, takewhile
from operator import eq
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from fastelm import Evaluation, Explanation, RegressionEvaluation, Report
from fastelm._api.curves import Curve
from fastelm._api.explanation import show_value, shown_value, support_for
from fastelm._base.labels import is_missing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 20
_MOST_LEVELS, _MOST_POINTS = 15, 3_000
_MOST_CURVE_LEVELS = 20
_FOR, _AGAINST = "C3", "C0"
_LONG_TAIL = 20  # a column whose top is this many times its median, zeros aside, gets a log axis
_MOST_ANNOTATED_CLASSES = 8
_SMOOTHING_METHODS = "auto", "boosted", "balanced"
_RATE_LIMITS = (-0.02, 1.02)
_CHANCE: dict[str, Any] = dict(color="0.7", linestyle=":")
_LONGEST_LABEL = 40
# Of each line, the rows that it was drawn from and its legend without them.
_legends: "WeakKeyDictionary[Any, tuple[str, str]]" = WeakKeyDictionary()


def draw_precision_recall(ax: "Axes", curve: Curve, label: str | None) -> None:
    cuts = curve.cuts
    # The area under these steps is the average precision.
    points = np.append(0, cuts.recall), np.append(cuts.precision[0], cuts.precision)
    (line,) = ax.plot(*points, drawstyle="steps-pre")
    ax.axhline(cuts.precision[-1], **_CHANCE)
    point = f"recall {curve.recall:.2f}, precision {curve.precision:.2f}"
    point = "flags no rows" if np.isnan(curve.precision) else point
    _mark_point(ax, curve.recall, curve.precision, line, point)
    ax.set(xlabel="Recall", ylabel="Precision")
    score = f"average precision {cuts.average_precision:.3f}"
    _name_curve(ax, line, "Precision and recall", curve, label, score)


def draw_roc(ax: "Axes", curve: Curve, label: str | None) -> None:
    cuts = curve.cuts
    (line,) = ax.plot(np.append(0, cuts.false_positive_rate), np.append(0, cuts.recall))
    ax.plot([0, 1], [0, 1], **_CHANCE)
    point = f"recall {curve.recall:.2f}, false-positive rate {curve.false_positive_rate:.2g}"
    _mark_point(ax, curve.false_positive_rate, curve.recall, line, point)
    ax.set(xlabel="False-positive rate", ylabel="Recall")
    _name_curve(ax, line, "ROC curve", curve, label, f"AUC {cuts.roc_auc:.3f}")


def draw_gains(ax: "Axes", curve: Curve, label: str | None) -> None:
    flagged, found = np.append(0, curve.cuts.flag_rate), np.append(0, curve.cuts.recall)
    (line,) = ax.plot(flagged, found)
    ax.plot([0, 1], [0, 1], **_CHANCE)
    point = "flags no rows"
    if curve.flag_rate:
        point = f"flags {100 * curve.flag_rate:.3g}%, lift {curve.recall / curve.flag_rate:.3g}"
    _mark_point(ax, curve.flag_rate, curve.recall, line, point)
    ax.set(xlabel="Share of rows reviewed, highest score first", ylabel="Share of the class found")
    _name_curve(
        ax, line, "Gains", curve, label, f"top tenth has {np.interp(0.1, flagged, found):.0%}"
    )


def draw_calibration(ax: "Axes", curve: Curve, label: str | None) -> None:
    (predicted, found, _), (low, high) = curve.reliability, curve.reliability.interval
    earlier_top = ax.get_xlim()[1] if any(own in _legends for own in ax.lines) else 0
    (line,) = ax.plot(predicted, found, "o-", markersize=4)
    ax.vlines(predicted, low, high, color=line.get_color(), alpha=0.4)
    ax.plot([0, 1], [0, 1], **_CHANCE)
    top = max(earlier_top, 1.02 * min(1, 1.05 * max(predicted.max(), high.max())))
    ax.set(xlim=(-0.02 * top, top), ylim=(-0.02 * top, top))
    ax.set(xlabel="Predicted probability", ylabel="Share found, with its 95% interval")
    score = f"predicted {curve.mean_chance:.3g}, found {curve.cuts.precision[-1]:.3g}"
    _name_curve(ax, line, "Calibration", curve, label, score)


def _mark_point(ax: "Axes", x: float, y: float, line: Any, text: str) -> None:
    if not np.isnan(x):
        ax.plot(x, y, "o", color=line.get_color(), markeredgecolor="black", zorder=3, label=text)
    ax.set(xlim=_RATE_LIMITS, ylim=_RATE_LIMITS)


def _name_curve(
    ax: "Axes", line: Any, title: str, curve: Curve, label: str | None, score: str
) -> None:
    """The title names the rows only while every curve shares them. After that the legend does.

    `score` starts with a word, since a right-to-left name would pull a number to its other side.
    """
    name = f"class {_literal(curve.label)}" if label is None else _literal(label, _LONGEST_LABEL)
    # Matplotlib leaves a label that starts with an underscore out of the legend.
    _legends[line] = curve.rows, f"{' ' * name.startswith('_')}{name}: {score}"
    lines = {own: _legends[own] for own in ax.lines if own in _legends}
    is_shared = len({rows for rows, _ in lines.values()}) == 1
    for own, (rows, text) in lines.items():
        own.set_label(text if is_shared else f"{text} ({rows})")
    ax.set_title(f"{title}, {curve.rows}" if is_shared else title)
    ax.legend(loc="best", fontsize="small")


def draw_importances(ax: "Axes", importances: dict[Any, float], top: int) -> None:
    ranked = sorted(importances.items(), key=lambda pair: -pair[1])
    names, shares = _column_names([column for column, _ in ranked[:top]]), [s for _, s in ranked]
    shares = _with_others(names, shares, top)
    bars = _bars(ax, names, 100 * np.array(shares), "C0", top)
    ax.bar_label(bars, fmt="{:.1f}", padding=2, fontsize="small")
    ax.set(xlabel="Share of all contributions, in %", title="Importances")


def draw_reasons(ax: "Axes", why: Explanation, row: int, code: int, top: int) -> None:
    support = support_for(why, why.values[[row]], code)[0]
    base = support_for(why, np.array([[why.base]]), code).item()
    order = np.argsort(-np.abs(support), kind="stable")
    shown = zip(_column_names([why.columns[at] for at in order[:top]]), order, strict=False)
    names = [
        f"{name} = {_literal(show_value(shown_value(why, row, at, code), 4))}" for name, at in shown
    ]
    values = _with_others(names, support[order].tolist(), top)
    bars = _bars(ax, names, values, [_FOR if value > 0 else _AGAINST for value in values], top)
    ax.bar_label(bars, fmt="{:+.2g}", padding=2, fontsize="small")
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.set_xlabel(_axis_title(why, code))
    total = f"{_scale_name(why)} {show_value(base + support.sum(), 3)}"
    ax.set_title(f"Row {row}: {total}, from a base of {show_value(base, 3)}")


def _with_others(names: list[str], values: list[float], top: int) -> list[float]:
    """Add up the values past `top` as one, whose name joins `names`."""
    if (n_others := len(values) - top) <= 0:
        return values
    names.append(f"{n_others:,} other column{'s' * (n_others > 1)}")
    return [*values[:top], sum(values[top:])]


def _bars(ax: "Axes", names: list[str], values: Any, colour: Any, top: int) -> Any:
    bars = ax.barh(range(len(names)), values, color=colour)
    for bar in bars[top:]:
        bar.set_color("0.7")
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.use_sticky_edges = min(values) >= 0  # so that a label left of 0 has room too
    ax.margins(x=0.18)
    return bars


def _scale_name(why: Explanation) -> str:
    plain = "output" if why.targets else "score"
    return {"log_odds": "log odds", "log": "log of the prediction"}.get(why.scale, plain)


def _axis_title(why: Explanation, code: int) -> str:
    return f"Contribution to the {_scale_name(why)}{_subject(why, code)}"


def draw_curve(ax: "Axes", column: Any, points: dict[Any, float], scale: str) -> None:
    """A line for numbers, on which a gap is a dashed level; or bars for the strongest levels."""
    title = f"Contribution to the {scale}"
    if any(isinstance(value, str) for value in points):
        shown = sorted(points, key=lambda level: -abs(points[level]))[:_MOST_CURVE_LEVELS]
        shown.sort(key=lambda level: -points[level])
        sizes = [points[level] for level in shown]
        colours = [_FOR if size > 0 else _AGAINST for size in sizes]
        _bars(ax, _literals(map(show_value, shown)), sizes, colours, len(shown))
        ax.set_xlabel(title)
    else:
        ax.axhline(points.pop(None), color="0.55", linestyle="--", linewidth=1, label="missing")
        ax.plot([*points], [*points.values()])
        ax.set(xlabel=_column_names([column])[0], ylabel=title)
        ax.legend()
    ax.set_title(f"Curve of {_column_names([column])[0]}")


def _subject(why: Explanation, code: int) -> str:
    if not why.targets:
        return f" for class {_literal(why.classes[code])}"
    return "" if why.targets == (0,) else f" for {_column_names(why.targets)[code]}"


def draw_effect(ax: "Axes", why: Explanation, position: int, code: int, is_category: bool) -> None:
    rows = np.arange(0, len(why.values), -(-len(why.values) // _MOST_POINTS))
    support = support_for(why, why.values[rows][:, [position]], code)[:, 0]
    values = why.data[rows, position].tolist()
    dots: dict[str, Any] = dict(s=8, alpha=0.4, linewidths=0, rasterized=True)
    if is_category or len({value for value in values if not is_missing(value)}) <= 2:
        _draw_levels(ax, list(map(show_value, values)), support, dots)
    else:
        _draw_numbers(ax, values, support, dots)
    ax.axhline(0, color="0.7", linestyle=":")
    name = _column_names(why.columns)[position]
    label = f"Contribution{_subject(why, code)}"
    ax.set(xlabel=name + ax.get_xlabel(), ylabel=label, title=f"Effect of {name}")


def _draw_levels(ax: "Axes", texts: list[str], support: np.ndarray, dots: dict[str, Any]) -> None:
    """The commonest levels, in the order of their mean contributions, and then the others."""
    common = {text: at for at, (text, _) in enumerate(Counter(texts).most_common(_MOST_LEVELS))}
    groups = np.array([common.get(text, len(common)) for text in texts])
    means = np.bincount(groups, support) / np.bincount(groups)
    order = [*np.argsort(means[: len(common)], kind="stable"), *range(len(common), len(means))]
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(groups))
    ax.scatter(np.argsort(order)[groups] + jitter, support, **dots)
    ax.plot(means[order], "_", color="black", markersize=14)
    names = [*_literals(common), "(others)"]
    _set_x_names(ax, range(len(order)), [names[group] for group in order])


def _draw_numbers(ax: "Axes", values: list[Any], support: np.ndarray, dots: dict[str, Any]) -> None:
    missing = np.array([is_missing(value) for value in values])
    present = [value for value in values if not is_missing(value)]
    if isinstance(present[0], timedelta):
        present = [value.total_seconds() / 3600 for value in present]
        ax.set_xlabel(", in hours")
    ax.scatter(present, support[~missing], **dots)
    if isinstance(present[0], datetime):
        ax.tick_params(axis="x", labelrotation=30)
    elif min(present) >= 0:
        low, middle = np.quantile([value for value in present if value], [0.05, 0.5])
        if max(present) > _LONG_TAIL * middle:
            ax.set_xscale("symlog", linthresh=min(present) or low)  # which can show a 0 too
            ax.set_xlim(0.8 * min(present) or -0.2 * low, 1.25 * max(present))
    if missing.any():
        ax.axhline(support[missing].mean(), color="C1", linestyle="--", label="where it is missing")
        ax.legend(fontsize="small")


def draw_selection(ax: "Axes", report: Report) -> None:
    n_networks, n_folds = report.fold_scores.shape
    networks, scores, kept = np.arange(n_networks), report.selection_scores, report.shares > 0
    ax.plot(networks.repeat(n_folds), report.fold_scores.ravel(), ".", color="0.7", label="fold")
    ax.plot(networks[kept], scores[kept], "o", color="C0", label="kept")
    if not kept.all():
        ax.plot(networks[~kept], scores[~kept], "o", color="C0", mfc="white", label="dropped")
    ax.plot(report.best, scores[report.best], "*", color="C3", markersize=14, label="best")
    places = _ticks(n_networks)
    if report.combine == "weighted" and n_networks <= _MOST_TICKS:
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
        _legend_row(ax, room=0.35, title=marks)
    else:
        _legend_row(ax)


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
    places = _ticks(len(counts))
    names = _literals(classes[places])
    _set_x_names(ax, places, names)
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
    _legend_row(ax)


def _legend_row(ax: "Axes", room: float = 0.12, title: str | None = None) -> None:
    """Make room under the points, so that the legend hides none."""
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom - room * (top - bottom), top)
    style: dict[str, Any] = dict(fontsize="small", title_fontsize="small", handletextpad=0.3)
    ax.legend(loc="lower center", ncols=4, columnspacing=1, title=title, **style)


def _ticks(count: int) -> np.ndarray:
    return np.arange(0, count, -(-count // _MOST_TICKS))


def _set_x_names(ax: "Axes", places: Any, names: list[str]) -> None:
    crowded = len(names) * max(map(len, names), default=0) > 30
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places, names, **(slant if crowded else {}))


def _literal(label: Any, longest: int = 20) -> str:
    return _literals([label], longest)[0]


def _literals(labels: Iterable[Any], longest: int = 20) -> list[str]:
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


def _column_names(columns: Sequence[Any]) -> list[str]:
    """A column of an array has only a position."""
    return _literals((own if isinstance(own, str) else f"column {own}" for own in columns), 28)
