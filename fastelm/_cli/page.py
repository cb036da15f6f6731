"""The page of `fastelm report`, from the files in templates/. It loads nothing and runs nothing."""

import os
from functools import cache

import jinja2
import numpy as np

import fastelm
from fastelm._api.check import ranked_columns, show_share
from fastelm._api.review import FEWEST_ROWS, MOST_DRAWN, Review
from fastelm._base.labels import plain
from . import charts, findings
from .rows import Rows


def render(rows: Rows, model_path: str, by: str | None, review: Review) -> str:
    """Files go by their last names, since the page is for someone else's eyes."""
    is_labelled, is_weighted = rows.y is not None, rows.weights is not None
    return _template().render(
        review=review,
        summary=findings.findings(review, is_labelled, is_weighted),
        columns=ranked_columns(review.check),
        model=rows.model,
        model_name=os.path.basename(model_path.rstrip("/")),
        data_name=os.path.basename(rows.name.rstrip("/")),
        targets=rows.targets,
        by=by,
        is_labelled=is_labelled,
        is_weighted=is_weighted,
        is_regressor=isinstance(rows.model, fastelm.RegressionModel),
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
        charts=charts,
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
