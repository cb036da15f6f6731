"""Matplotlib plots of models, explanations and evaluations.

Each function draws on `ax`, or on a new figure, and returns the Axes. None shows or saves it.

The four curves are of one class against the rest: `positive`, by default the rarest. Without X and
y they use the fit's out-of-fold scores. Several can share an axis, each under its own `label`.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fastelm import (
    Assessment,
    Comparison,
    Evaluation,
    Explanation,
    Model,
    MultiLabelModel,
    RegressionModel,
)
from fastelm._api.curves import class_curve, confusion_on
from fastelm._api.explanation import check_row, chosen_code, column_position
from fastelm._api.load import AnyModel
from fastelm._base.parameters import check
from fastelm._data.known_classes import class_order
from . import _curves, _reasons, _results
from ._axes import expect, given_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "calibration",
    "comparison",
    "confusion_matrix",
    "effect",
    "gains",
    "importances",
    "precision_recall",
    "reasons",
    "roc",
    "selection_scores",
]


def precision_recall(
    model: Model,
    X: Any = None,
    y: Any = None,
    *,
    positive: Any = None,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The precision-recall curve, and the operating point."""
    curve = class_curve(expect(model, Model, "model"), X, y, positive)
    return _drawn(ax, _curves.draw_precision_recall, curve, label)


def roc(
    model: Model,
    X: Any = None,
    y: Any = None,
    *,
    positive: Any = None,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The ROC curve, and the operating point."""
    curve = class_curve(expect(model, Model, "model"), X, y, positive)
    return _drawn(ax, _curves.draw_roc, curve, label)


def gains(
    model: Model,
    X: Any = None,
    y: Any = None,
    *,
    positive: Any = None,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The share of the class that is found by reviewing each share of the rows, best first."""
    curve = class_curve(expect(model, Model, "model"), X, y, positive)
    return _drawn(ax, _curves.draw_gains, curve, label)


def calibration(
    model: Model,
    X: Any = None,
    y: Any = None,
    *,
    positive: Any = None,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """How common the class is among rows with each "observed" probability of it."""
    curve = class_curve(expect(model, Model, "model"), X, y, positive)
    return _drawn(ax, _curves.draw_calibration, curve, label)


def importances(model: AnyModel, *, top: int = 15, ax: "Axes | None" = None) -> "Axes":
    """The `top` columns of `model.importances`, and the others together."""
    shares = expect(model, Model, "model", others=(RegressionModel, MultiLabelModel)).importances
    return _drawn(ax, _reasons.draw_importances, shares, check("top", top))


def reasons(
    why: Explanation,
    row: int = 0,
    *,
    top: int = 10,
    positive: Any = None,
    target: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """One row's largest contributions, for or against a class: by default its predicted one.

    For a regressor with several targets, or a model of several labels, name the `target`.
    """
    row = check_row(expect(why, Explanation, "why"), row)
    code = chosen_code(why, row, positive, target)
    return _drawn(ax, _reasons.draw_reasons, why, row, code, check("top", top))


def effect(
    why: Explanation,
    column: Any,
    *,
    positive: Any = None,
    target: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """One column's contribution in each row, against its value there.

    It is for the class `positive`: by default the one that the model flags, or else the rarest.
    `target` is as in `reasons`.
    """
    position = column_position(expect(why, Explanation, "why"), column)
    code = chosen_code(
        why, check_row(why, 0), why.positive if positive is None else positive, target
    )
    is_category = why.columns[position] in why.categories
    return _drawn(ax, _reasons.draw_effect, why, position, code, is_category)


def confusion_matrix(
    source: Evaluation | Assessment | Model,
    X: Any = None,
    y: Any = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """The confusion matrix of an `Evaluation` or an `Assessment`, or of a model on X and y.

    A cell's shade is its share of the true class, so that a rare class is as visible as any. The
    classes are sorted, unless y was an ordered category.
    """
    if isinstance(source, Model):
        counts, order = confusion_on(source, X, y), class_order(y, source.classes)
        rows = f"{counts.sum():,.0f} given rows"
        return _drawn(ax, _results.draw_confusion, counts, source.classes, order, rows)
    if not isinstance(source, Assessment):
        expect(source, Evaluation, "source", " or a fastelm.Model")
    if X is not None or y is not None:
        kind = type(source).__name__
        raise ValueError(f"An {kind} holds its own counts: pass X and y only with a model.")
    rows = f"{source.n_rows:,} given rows" if isinstance(source, Assessment) else "held-out rows"
    order = source.class_order or class_order(None, source.classes)
    return _drawn(ax, _results.draw_confusion, source.confusion_matrix, source.classes, order, rows)


def selection_scores(model: Model | RegressionModel, *, ax: "Axes | None" = None) -> "Axes":
    """Each network's fold scores and selection score, with its share of the ensemble."""
    return _drawn(
        ax, _results.draw_selection, expect(model, Model, "model", others=(RegressionModel,)).report
    )


def comparison(results: Comparison, *, ax: "Axes | None" = None) -> "Axes":
    """Each method's G-mean or R² on every split, with their mean and standard deviation."""
    evaluations = list(expect(results, Comparison, "results").values())
    return _drawn(ax, _results.draw_comparison, evaluations)


def _drawn(ax: "Axes | None", draw: Callable[..., None], *arguments: Any) -> "Axes":
    """The arguments are checked by now, so a mistake in them leaves no empty figure behind."""
    draw(ax := given_or_new(ax), *arguments)
    return ax
