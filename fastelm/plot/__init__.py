"""Matplotlib plots of models, explanations and evaluations. They need the `plot` extra.

Each function draws on `ax`, or on a new figure, and returns the Axes. None shows or saves it.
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
from fastelm._api.curves import class_curve, confusion_on, one_curve
from fastelm._api.explanation import check_row, chosen_code, column_position
from fastelm._api.model import AnyModel
from fastelm._base.errors import import_extra
from fastelm._base.parameters import check
from fastelm._data.spelling import class_order
from . import _drawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "calibration",
    "comparison",
    "confusion_matrix",
    "curve",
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
    """Plot precision against recall, to see what catching more of a class costs in false alerts.

    A dot marks the model's operating point, and a dotted line marks chance.

    Args:
        model: A fitted classifier. For a scikit-learn estimator, pass its `model_`.
        X: Rows that the model hasn't seen. Without `X` and `y`, the plot uses the out-of-fold
            scores that the model has stored, which flatter it a little.
        y: The true labels of those rows.
        positive: The class to set against the rest. By default, the rarest.
        label: The curve's name in the legend, for when several share one `ax`.
        ax: The Matplotlib Axes to draw on. By default, those of a new figure.

    Returns:
        The Axes that it drew on.

    Examples:
        >>> ax = fastelm.plot.precision_recall(model, X_new, y_new)
        >>> ax.figure.savefig("precision-recall.png")
    """
    curve = class_curve(_expect(model, "model", Model), X, y, positive)
    return _drawn(ax, _drawing.draw_precision_recall, curve, label)


def roc(
    model: Model,
    X: Any = None,
    y: Any = None,
    *,
    positive: Any = None,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot recall against the false-positive rate, to see how well the model ranks a class.

    A dot marks the model's operating point, and the legend gives the area under the curve.

    Args:
        model: A fitted classifier. For a scikit-learn estimator, pass its `model_`.
        X: Rows that the model hasn't seen. Without `X` and `y`, the plot uses the out-of-fold
            scores that the model has stored, which flatter it a little.
        y: The true labels of those rows.
        positive: The class to set against the rest. By default, the rarest.
        label: The curve's name in the legend, for when several share one `ax`.
        ax: The Matplotlib Axes to draw on. By default, those of a new figure.

    Returns:
        The Axes that it drew on.

    Examples:
        >>> ax = fastelm.plot.roc(model, label="training rows")
        >>> ax = fastelm.plot.roc(model, X_new, y_new, label="new rows", ax=ax)
        >>> ax.figure.savefig("roc.png")
    """
    curve = class_curve(_expect(model, "model", Model), X, y, positive)
    return _drawn(ax, _drawing.draw_roc, curve, label)


def gains(
    model: Model,
    X: Any = None,
    y: Any = None,
    *,
    positive: Any = None,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot how much of a class you find by reviewing each share of the rows, riskiest first.

    Args:
        model: A fitted classifier. For a scikit-learn estimator, pass its `model_`.
        X: Rows that the model hasn't seen. Without `X` and `y`, the plot uses the out-of-fold
            scores that the model has stored, which flatter it a little.
        y: The true labels of those rows.
        positive: The class to set against the rest. By default, the rarest.
        label: The curve's name in the legend, for when several share one `ax`.
        ax: The Matplotlib Axes to draw on. By default, those of a new figure.

    Returns:
        The Axes that it drew on.

    Examples:
        >>> ax = fastelm.plot.gains(model, X_new, y_new)
        >>> ax.figure.savefig("gains.png")
    """
    curve = class_curve(_expect(model, "model", Model), X, y, positive)
    return _drawn(ax, _drawing.draw_gains, curve, label)


def calibration(
    model: Model,
    X: Any = None,
    y: Any = None,
    *,
    positive: Any = None,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot predicted probabilities against how often the class was found, to see if they hold.

    Each point is a group of rows, with a 95% interval. Right probabilities lie on the dotted line.

    Args:
        model: A fitted classifier. For a scikit-learn estimator, pass its `model_`.
        X: Rows that the model hasn't seen. Without `X` and `y`, the plot uses the out-of-fold
            scores that the model has stored, which flatter it a little.
        y: The true labels of those rows.
        positive: The class to set against the rest. By default, the rarest.
        label: The curve's name in the legend, for when several share one `ax`.
        ax: The Matplotlib Axes to draw on. By default, those of a new figure.

    Returns:
        The Axes that it drew on.

    Examples:
        >>> ax = fastelm.plot.calibration(model, X_new, y_new)
        >>> ax.figure.savefig("calibration.png")
    """
    curve = class_curve(_expect(model, "model", Model), X, y, positive)
    return _drawn(ax, _drawing.draw_calibration, curve, label)


def importances(model: AnyModel, *, top: int = 15, ax: "Axes | None" = None) -> "Axes":
    """Plot the columns that the model relies on most, as bars.

    Args:
        model: A fitted model of any kind. The bars are its `importances`.
        top: How many columns get a bar of their own. The others share one.
        ax: The Matplotlib Axes to draw on. By default, those of a new figure.

    Returns:
        The Axes that it drew on.

    Examples:
        >>> ax = fastelm.plot.importances(model, top=2)
        >>> ax.get_yticklabels()[-1].get_text()
        '1 other column'
    """
    shares = _expect(model, "model", Model, RegressionModel, MultiLabelModel).importances
    return _drawn(ax, _drawing.draw_importances, shares, check("top", top))


def reasons(
    why: Explanation,
    row: int = 0,
    *,
    top: int = 10,
    positive: Any = None,
    target: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot why one row got its prediction: how far each column pushed it up or down.

    Args:
        why: The result of `model.explain`.
        row: The row's position among those that were explained.
        top: How many columns get a bar of their own. The others share one.
        positive: The class that the bars speak for or against. By default, the predicted one.
        target: Which target or label to show, if the model predicts several.
        ax: The Matplotlib Axes to draw on. By default, those of a new figure.

    Returns:
        The Axes that it drew on.

    Examples:
        >>> why = model.explain(X_new[:5])
        >>> ax = fastelm.plot.reasons(why, row=3, positive=1)
        >>> ax.figure.savefig("reasons.png")
    """
    row = check_row(_expect(why, "why", Explanation), row)
    code = chosen_code(why, row, positive, target)
    return _drawn(ax, _drawing.draw_reasons, why, row, code, check("top", top))


def effect(
    why: Explanation,
    column: Any,
    *,
    positive: Any = None,
    target: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot how one column moves the score: its contribution in each row, against its value.

    It draws up to 3,000 rows. A category shows its 15 commonest levels.

    Args:
        why: The result of `model.explain`.
        column: The column's name, or its position if the model was fitted on an array.
        positive: The class whose score is shown. By default, the one that the model flags, or
            else the rarest.
        target: Which target or label to show, if the model predicts several.
        ax: The Matplotlib Axes to draw on. By default, those of a new figure.

    Returns:
        The Axes that it drew on.

    Examples:
        >>> ax = fastelm.plot.effect(model.explain(X_new[:100]), "amount")
        >>> ax.get_title()
        'Effect of amount'
    """
    position = column_position(_expect(why, "why", Explanation), column)
    code = chosen_code(
        why, check_row(why, 0), why.positive if positive is None else positive, target
    )
    is_category = why.columns[position] in why.categories
    return _drawn(ax, _drawing.draw_effect, why, position, code, is_category)


def curve(model: Model | RegressionModel, column: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Plot what one column adds to the answer of an additive model, as `model.curves` gives it.

    A category shows the 20 levels that add or take away most.

    Args:
        model: A model whose `interaction_constraints` give each column a group of its own.
        column: The column's name, or its position if the model was fitted on an array.
        ax: The Matplotlib Axes to draw on. By default, those of a new figure.

    Returns:
        The Axes that it drew on.

    Examples:
        >>> alone = [[name] for name in X.columns]
        >>> additive = fastelm.fit(X, y, interaction_constraints=alone, random_state=0)
        >>> fastelm.plot.curve(additive, "amount").get_title()
        'Curve of amount'
    """
    return _drawn(
        ax,
        _drawing.draw_curve,
        column,
        *one_curve(_expect(model, "model", Model, RegressionModel), column),
    )


def confusion_matrix(
    source: Evaluation | Assessment | Model,
    X: Any = None,
    y: Any = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot how many rows of each class were predicted as each class.

    A cell's shade is its share of the true class, so that a rare class is as visible as any. The
    classes are sorted, unless `y` is an ordered category.

    Args:
        source: The result of `fastelm.evaluate` or of `model.assess`, or a fitted classifier.
        X: The rows to predict, if `source` is a classifier.
        y: The true labels of those rows.
        ax: The Matplotlib Axes to draw on. By default, those of a new figure.

    Returns:
        The Axes that it drew on.

    Examples:
        >>> ax = fastelm.plot.confusion_matrix(model, X_new, y_new)
        >>> ax.get_title()
        'Confusion matrix, 600 given rows'
    """
    if isinstance(source, Model):
        counts, order = confusion_on(source, X, y), class_order(y, source.classes)
        rows = f"{counts.sum():,.0f} given rows"
        return _drawn(ax, _drawing.draw_confusion, counts, source.classes, order, rows)
    _expect(source, "source", Evaluation, Assessment, Model)
    if X is not None or y is not None:
        kind = type(source).__name__
        raise ValueError(f"An {kind} holds its own counts: pass X and y only with a model.")
    rows = f"{source.n_rows:,} given rows" if isinstance(source, Assessment) else "held-out rows"
    order = source.class_order or class_order(None, source.classes)
    return _drawn(ax, _drawing.draw_confusion, source.confusion_matrix, source.classes, order, rows)


def selection_scores(model: Model | RegressionModel, *, ax: "Axes | None" = None) -> "Axes":
    """Plot how each of the model's networks scored in cross-validation, and which were kept.

    These scores chose the networks, so they don't estimate how the model does on new rows.

    Args:
        model: A fitted classifier or regressor. The scores are those in its `report`.
        ax: The Matplotlib Axes to draw on. By default, those of a new figure.

    Returns:
        The Axes that it drew on.

    Examples:
        >>> ax = fastelm.plot.selection_scores(model)
        >>> ax.figure.savefig("selection.png")
    """
    report = _expect(model, "model", Model, RegressionModel).report
    return _drawn(ax, _drawing.draw_selection, report)


def comparison(results: Comparison, *, ax: "Axes | None" = None) -> "Axes":
    """Plot several methods' held-out scores side by side, to see whether one really leads.

    Each method shows its G-mean or R² on every split, with their mean and standard deviation.

    Args:
        results: The result of `fastelm.evaluate` with a list of methods.
        ax: The Matplotlib Axes to draw on. By default, those of a new figure.

    Returns:
        The Axes that it drew on.

    Examples:
        >>> results = fastelm.evaluate(X, y, 3, method=["stratified", "elm"], random_state=0)
        >>> ax = fastelm.plot.comparison(results)
        >>> ax.figure.savefig("methods.png")
    """
    evaluations = list(_expect(results, "results", Comparison).values())
    return _drawn(ax, _drawing.draw_comparison, evaluations)


def _drawn(ax: "Axes | None", draw: Callable[..., None], *arguments: Any) -> "Axes":
    """The arguments are checked by now, so a mistake in them leaves no empty figure behind."""
    if ax is None:
        ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    draw(ax, *arguments)
    return ax


def _expect(value: Any, name: str, *kinds: type) -> Any:
    if isinstance(value, kinds):
        return value
    remedy = ""
    if hasattr(value, "model_"):
        remedy = " Pass the estimator's model_."
    elif isinstance(value, MultiLabelModel):
        remedy = f" Pick one label's, such as .models[{value.labels[0]!r}]."
    elif isinstance(value, Comparison):
        remedy = f" Pick one method, such as [{next(iter(value))!r}]."
    elif Comparison in kinds:
        remedy = " fastelm.evaluate returns one when method is a list."
    listing = " or ".join(f"fastelm.{kind.__name__}" for kind in kinds)
    raise TypeError(f"{name} must be a {listing}, not {type(value).__name__}.{remedy}")
