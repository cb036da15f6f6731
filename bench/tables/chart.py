"""The chart of mean accuracy against fit time."""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from bench.suite.methods import DEFAULT, OURS
from bench.tables.report import by_table

_LABELS = {name: f'fastelm, "{name}"' for name in OURS} | {
    DEFAULT: "fastelm",
    "effort=10": "fastelm, effort=10",
    "BalancedRandomForest": "Balanced forest",
}
_PANELS = {"average_precision": "average precision", "gmean": "G-mean"}
_OUR_COLOUR, _PEER_COLOUR = "#c2410c", "#475569"
# Where a label may go, best first: its offset in points, and its two alignments.
_PLACES = [
    ((9, 0), "left", "center"),
    ((-9, 0), "right", "center"),
    ((0, 9), "center", "bottom"),
    ((0, -9), "center", "top"),
    ((7, 7), "left", "bottom"),
    ((7, -7), "left", "top"),
    ((-7, -7), "right", "top"),
]


def draw(results: pd.DataFrame, threads: int, path: Path) -> None:
    seconds = by_table(results, "fit_seconds").sum()
    unit = "CPU seconds, one thread" if threads == 1 else f"seconds, {threads} threads"
    figure = Figure(figsize=(10, 4.2), dpi=110, layout="constrained")
    figure.suptitle(
        f"Held-out rows of {results['table'].nunique()} real tables: upper left is best"
    )
    scores = [by_table(results, measure).mean() for measure in _PANELS]
    for ax, means, name in zip(figure.subplots(1, 2), scores, _PANELS.values(), strict=True):
        for method, mean in means.items():
            marker, size = ("*", 260) if method == DEFAULT else ("o", 55)
            ax.scatter(seconds[method], mean, size, _colour(method), marker=marker, zorder=3)
        ax.set(xscale="log", xlim=(seconds.min() / 2.5, seconds.max() * 2.5))
        ax.set(xlabel=f"Fit time in all ({unit}; log scale)", ylabel=f"Mean {name} (%)")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.xaxis.set_major_formatter("{x:,g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
        ax.margins(y=0.14)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25)
    figure.draw_without_rendering()  # labels are placed in pixels, so the layout comes first
    for ax, means in zip(figure.axes, scores, strict=True):
        _label_points(ax, seconds, means)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def _colour(method: str) -> str:
    return _OUR_COLOUR if method in OURS else _PEER_COLOUR


def _label_points(ax: Axes, seconds: pd.Series, means: pd.Series) -> None:
    """Give each label the first place inside the axes that is clear of the marks and labels."""
    points = {method: (seconds[method], mean) for method, mean in means.items()}
    taken = [Bbox([ax.transData.transform(point)] * 2).padded(7) for point in points.values()]
    for method, point in points.items():
        label = ax.annotate(
            f"{_LABELS.get(method, method)} {point[1]:.1f}",
            point,
            (0, 0),
            textcoords="offset points",
            color=_colour(method),
            weight="bold" if method == DEFAULT else "normal",
            in_layout=False,
        )
        for offset, across, up in [*_PLACES, _PLACES[0]]:  # if none is clear, the best
            label.set(position=offset, ha=across, va=up)
            box = label.get_window_extent()
            if ax.bbox.x0 < box.x0 and box.x1 < ax.bbox.x1 and not box.count_overlaps(taken):
                break
        taken.append(box)
