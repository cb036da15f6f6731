"""The page of `fastelm report`: the files in templates/, and their charts.

The page loads nothing and runs nothing. Users' names stay out of the charts, in text that a
browser can wrap.
"""

import base64
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from functools import cache
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

import fastelm
from fastelm._api.check import ranked_columns, show_share
from fastelm._api.model import AnyModel
from fastelm._api.review import FEWEST_ROWS, MOST_DRAWN, Review
from fastelm._base.labels import plain
from . import findings
from .rows import Rows

_INCHES = 4.0, 2.7  # so small that its text is legible at a phone's width
_BLUE, _RED = "#1f6fb2", "#b3261e"
_GUIDE: dict[str, Any] = dict(color="0.55", linestyle=":", linewidth=1)
_STYLE: Any = {
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.useoffset": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "fastelm",
}


def render(review: Review, model: AnyModel, model_path: str, rows: Rows, by: str | None) -> str:
    """Files go by their last names, since the page is for someone else's eyes."""
    is_labelled = rows.y is not None
    is_weighted = bool({"sample_weight", "exposure"} & {*rows.options})
    return _template().render(
        review=review,
        summary=findings.findings(review, is_labelled, is_weighted),
        columns=ranked_columns(review.check),
        model=model,
        model_name=os.path.basename(model_path.rstrip("/")),
        data_name=os.path.basename(rows.name.rstrip("/")),
        targets=rows.targets,
        by=by,
        is_labelled=is_labelled,
        is_weighted=is_weighted,
        has_exposure="exposure" in rows.options,
        is_regressor=isinstance(model, fastelm.RegressionModel),
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fastelm._cli"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,.0f}".format,
        share=_show_share,
        rate=show_share,  # as `check` and a drift warning round it
        index=_show_index,
        size=_show_size,
        plain=plain,
        title_of=findings.TITLES.get,
    )
    environment.globals.update(
        charts=dict(curve=_curve_chart, agreement=_agreement_chart, periods=_periods_chart),
        findings=findings,
        most_drawn=MOST_DRAWN,
        fewest_rows=FEWEST_ROWS,
        version=fastelm.__version__,
    )
    return environment.get_template("page.html")


def _show_share(share: float) -> str:
    return "0%" if share == 0 else findings.show("recall", share)


def _show_index(psi: float) -> str:
    return "-" if np.isnan(psi) else f"{psi:.3f}"


def _show_size(value: float, span: float) -> str:
    """To about a hundredth of the `span` of the values beside it."""
    digits = 2 - int(np.floor(np.log10(span)))
    if not -6 <= digits <= 6:
        return f"{value:+.2g}"
    return f"{round(value, digits):+z,.{max(0, digits)}f}"


def _curve_chart(x: Any, y: Any, point: Any, chance: Any, x_title: str, y_title: str) -> str:
    """Of two shares, with the operating `point`, and the two ends of the line of `chance`."""
    with _axes(x_title, y_title, are_shares=True) as ax:
        ax.plot([0, 1], chance, **_GUIDE)
        ax.plot(x, y, color=_BLUE)
        ax.plot(*point, "o", color=_RED)
        ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        return _as_address(ax)


def _agreement_chart(
    x: Any, y: Any, ends: Any, x_title: str, y_title: str, are_shares: bool
) -> str:
    """Means with the `ends` of their intervals, which should lie on the diagonal."""
    with _axes(x_title, y_title, are_shares) as ax:
        ax.axline((x[0], x[0]), slope=1, **_GUIDE)
        ax.vlines(x, *ends, color=_BLUE, alpha=0.4)
        ax.plot(x, y, "o-", color=_BLUE, markersize=4)
        return _as_address(ax)


def _periods_chart(
    results: dict[date, Any], name: str, goal: Any, title: str, are_shares: bool
) -> str:
    """One measure of each period's result, with its interval."""
    starts, y = np.array([*results], "M8[D]"), [getattr(own, name) for own in results.values()]
    ends = np.array([own.intervals[name] for own in results.values()]).T
    with _axes("", title, are_shares) as ax:
        ax.vlines(starts, *ends, color=_BLUE, alpha=0.25, linewidth=2.5)
        ax.plot(starts, y, "o", color=_BLUE, markersize=3.5)
        if goal is not None:
            ax.axhline(goal, color=_RED, linestyle="--", linewidth=1)
        margin = max(np.timedelta64(3, "D"), np.ptp(starts) // 25)
        ax.set_xlim(starts.min() - margin, starts.max() + margin)
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        return _as_address(ax)


@contextmanager
def _axes(x_title: str, y_title: str, are_shares: bool) -> Iterator[Axes]:
    with matplotlib.style.context(["default", _STYLE]):
        ax = Figure(figsize=_INCHES, layout="constrained").subplots()
        ax.set(xlabel=x_title, ylabel=y_title)
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_locator(MaxNLocator(5 if are_shares else 4, steps=[1, 2, 2.5, 5, 10]))
            if are_shares:
                axis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%")
        yield ax


def _as_address(ax: Any) -> str:
    content = io.BytesIO()
    ax.figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
