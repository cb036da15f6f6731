"""Draw importances and explanations."""

from collections import Counter
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from fastelm._api.explanation import Explanation, show_value, support_for
from fastelm._base.labels import is_missing
from ._axes import column_names, literal, literals, set_x_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LEVELS, _MOST_POINTS = 15, 3_000
_FOR, _AGAINST = "C3", "C0"
_LONG_TAIL = 20  # a column whose top is this many times its median, zeros aside, gets a log axis


def draw_importances(ax: "Axes", importances: dict[Any, float], top: int) -> None:
    ranked = sorted(importances.items(), key=lambda pair: -pair[1])
    names, shares = column_names([column for column, _ in ranked[:top]]), [s for _, s in ranked]
    shares = _with_others(names, shares, top)
    bars = _bars(ax, names, 100 * np.array(shares), "C0", top)
    ax.bar_label(bars, fmt="{:.1f}", padding=2, fontsize="small")
    ax.set(xlabel="Share of all contributions, in %", title="Importances")


def draw_reasons(ax: "Axes", why: Explanation, row: int, code: int, top: int) -> None:
    support = support_for(why, why.values[[row]], code)[0]
    base = support_for(why, np.array([[why.base]]), code).item()
    order = np.argsort(-np.abs(support), kind="stable")
    shown = zip(column_names([why.columns[at] for at in order[:top]]), order, strict=False)
    names = [f"{name} = {literal(show_value(why.data[row, at], 4))}" for name, at in shown]
    values = _with_others(names, support[order].tolist(), top)
    bars = _bars(ax, names, values, [_FOR if value > 0 else _AGAINST for value in values], top)
    ax.bar_label(bars, fmt="{:+.2g}", padding=2, fontsize="small")
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.set_xlabel(_axis_title(why, code))
    total = f"{'output' if why.targets else 'score'} {show_value(base + support.sum(), 3)}"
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


def _axis_title(why: Explanation, code: int) -> str:
    return f"Contribution to the {'output' if why.targets else 'score'}{_subject(why, code)}"


def _subject(why: Explanation, code: int) -> str:
    if not why.targets:
        return f" for class {literal(why.classes[code])}"
    return "" if why.targets == (0,) else f" for {column_names(why.targets)[code]}"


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
    name = column_names(why.columns)[position]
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
    names = [*literals(common), "(others)"]
    set_x_names(ax, range(len(order)), [names[group] for group in order])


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
