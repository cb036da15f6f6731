"""`Model.explain` and `Model.importances`, and their results."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError, named
from fastelm._base.forking import cached_property, no_fork
from fastelm._base.parameters import CHECKS, check, check_count
from fastelm._base.pool import open_pool
from fastelm._base.records import freeze
from fastelm._base.resources import check_result_size
from fastelm._columns.coding import ColumnCoding
from fastelm._columns.encoders import Encoder
from fastelm._columns.profile import Watch
from fastelm._columns.scaling import InfiniteInput
from fastelm._data.arrays import Features, block_rows
from fastelm._data.numbers import LONG
from fastelm._data.spelling import find_known_class
from fastelm._data.tables import as_features, is_dask, list_names
from fastelm._fitted.fitted import AnyFitted
from fastelm._fitted.heads import ClassHead, TargetHead
from fastelm._fitted.operating import watched_code
from fastelm._fitted.outputs import winners
from fastelm._review.explainer import Explainer, given_typical, guessed_typical, through

NO_TYPICAL_ROWS = (
    "This model has no profile of its training rows, so its explanations and importances compare "
    "with rows that are guessed from its scaling. Fit it again, or give explain a background."
)
_MOST_PHRASES = 3
_MOST_LISTED = 1 << 21  # inputs, past which `importances` leaves out those that have none


class Reason(NamedTuple):
    """One column's part in one row's score, as `Explanation.reasons` lists it.

    Attributes:
        column: The column's name, or its position if the model was fitted on an array.
        value: The row's value in that column. For free text, it is the words that counted most,
            with " | " between separate phrases.
        contribution: What that value adds to the score. It has the same sign as in
            `Explanation.values`, so with two classes a reason for `classes[0]` is negative.

    Examples:
        >>> why = model.explain([{"amount": 150, "age": 40, "shop": "web"}])
        >>> column, value, contribution = why.reasons(0)[0]
        >>> column, value, contribution > 0
        ('amount', 150, True)
    """

    column: Any
    value: Any
    contribution: float


Reason.__module__ = "fastelm"


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """How much each column contributed to each row's score, as `model.explain` gives it.

    `base + values.sum(axis=1)` equals the row's answer, on the explanation's `scale`. A date, a
    category or a text counts as one column, and a column that the model doesn't use contributes 0.

    If the costs of the model's goal are columns, each row has its own threshold. On the scale
    "score", the first such column is also credited with moving it, even if it is no feature.

    Attributes:
        base: The mean score of typical rows. It is one number, or one for each class, label or
            target if `values` has a third axis. It moves when the threshold does.
        values: The contributions, with the shape (rows, columns). With two classes, a contribution
            above 0 favours `classes[1]`. There is a third axis for three or more classes, and for
            the labels or targets if `y` had columns.
        columns: The names of the columns, or their positions if the model was fitted on an array.
        data: The rows' own values, with the shape (rows, columns). Text that the model reads as a
            number or a date is given as that number or date.
        categories: The names of the categorical columns.
        classes: The model's classes. It is empty for a regressor or a multi-label model.
        positive: The class of the model's goal, or else the rarest class. It is None if `classes`
            is empty.
        targets: A regressor's targets, or a multi-label model's labels. It is empty for other
            models.
        scale: "score" for a classifier's `decision_function`, or "log_odds" for the log odds of its
            `predict_proba`. "prediction" for a regressor's prediction before it is clipped, or
            "log" for the logarithm of that.

    Examples:
        >>> why = model.explain(X_new[:10])
        >>> scores = why.base + why.values.sum(axis=1)
        >>> np.allclose(scores, model.decision_function(X_new[:10]), atol=1e-4)
        True
    """

    __module__ = "fastelm"

    base: Any
    values: np.ndarray
    columns: tuple[Any, ...]
    data: np.ndarray
    categories: tuple[Any, ...]
    classes: np.ndarray
    positive: Any
    targets: tuple[Any, ...] = ()
    scale: str = "score"
    # These are for `reasons`: each row's predicted class, and each label's codings of free text.
    _predicted: np.ndarray | None = None
    _texts: tuple[dict[int, ColumnCoding], ...] = ({},)

    def reasons(
        self, row: int, n: int = 3, *, positive: Any = None, target: Any = None
    ) -> list[Reason]:
        """List the columns that did most to give one row its prediction.

        Args:
            row: The row's position among the rows that were explained.
            n: The most reasons to list.
            positive: The class to give reasons for. Unlike elsewhere, the default is the row's
                predicted class, and not the model's positive class.
            target: The target or label to give reasons for, if the model predicts several.

        Returns:
            A list of `Reason`, with the strongest first. For a classifier it holds only columns
            that favour the class, so it may be shorter than `n`, or empty. For a target or a label
            it holds the largest contributions in either direction.

        Examples:
            >>> why = model.explain([{"amount": 150, "age": 40, "shop": "web"}])
            >>> [(reason.column, reason.value) for reason in why.reasons(0, n=1)]
            [('amount', 150)]
        """
        n = CHECKS["reasons"](named("n"), n)
        own = self.values[row := check_row(self, row)]
        support = support_for(self, own[None], code := chosen_code(self, row, positive, target))[0]
        signed = own if own.ndim == 1 else support
        support = np.abs(support) if self.targets else support
        strongest = np.argsort(-support, kind="stable")[:n]
        return [
            Reason(self.columns[at], shown_value(self, row, at, code), float(signed[at]))
            for at in strongest[support[strongest] > 0].tolist()
        ]

    def to_shap(self, *, positive: Any = None, target: Any = None) -> Any:
        """Convert the contributions, so that you can draw them with the plots of `shap`.

        It needs the `shap` package.

        Args:
            positive: The class that contributions above 0 should favour. The default is this
                explanation's `positive`.
            target: The target or label to convert, if the model predicts several.

        Returns:
            A `shap.Explanation`. Levels and dates become text in it, and a missing one becomes
            "missing".

        Examples:
            >>> import shap
            >>> values = model.explain(X_new[:50]).to_shap()
            >>> ax = shap.plots.waterfall(values[0], show=False)
        """
        with no_fork:
            import shap

        code = chosen_code(self, 0, self.positive if positive is None else positive, target)
        base = support_for(self, np.array([[self.base]]), code).item()
        data = self.data.copy()
        for at in range(data.shape[1]) if data.dtype == object else ():
            # SHAP sorts a column's values, so they must all be floats or all be text.
            if not all(isinstance(value, float) for value in data[:, at]):
                data[:, at] = list(map(show_value, data[:, at]))
        return shap.Explanation(
            support_for(self, self.values, code),
            base_values=np.full(len(data), base),
            data=data,
            feature_names=list(map(str, self.columns)),
        )

    def __repr__(self) -> str:
        sizes = f"rows={len(self.values)}, columns={len(self.columns)}"
        if self.targets:
            return f"Explanation({sizes}, targets=[{list_names(self.targets)}])"
        return f"Explanation({sizes}, classes=[{labels.show(self.classes)}])"


def shown_value(why: Explanation, row: int, at: int, code: int) -> Any:
    """A number as it is written; or a text's words that went the way of its contribution."""
    value, output = why.data[row, at : at + 1].item(), code if why.values.ndim == 3 else 0
    texts = why._texts[code % len(why._texts)]
    if at in texts and not labels.is_missing(value):
        sign = np.sign(why.values[row, at].ravel()[output])
        return " | ".join(texts[at].phrases(value, output, sign)[:_MOST_PHRASES]) or "(other words)"
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < LONG
    return int(value) if is_whole else value


def check_row(why: Explanation, row: Any) -> int:
    if not len(why.values):
        raise ValueError("The explanation has no rows.")
    return check_count(named("row"), row, -len(why.values), len(why.values) - 1)


def column_position(why: Explanation, column: Any) -> int:
    """A table's columns are named by their text, so 0 finds "0"."""
    for name in column, str(column):
        if name in why.columns:
            return why.columns.index(name)
    raise ValueError(f"There is no column {column!r}. The columns are {list_names(why.columns)}.")


def chosen_code(why: Explanation, row: int, positive: Any, target: Any) -> int:
    """The position of a class, or of a target."""
    if (positive if why.targets else target) is not None:
        wrong, kind = ("positive", "targets") if why.targets else ("target", "classes")
        raise ValueError(f"{wrong} has no meaning for this explanation, which is of {kind}.")
    if why.targets:
        target = str(target) if str(target) in why.targets else target
        if target not in why.targets and (target is not None or len(why.targets) > 1):
            raise ValueError(f"target must be one of {list_names(why.targets)}, not {target!r}.")
        return 0 if target is None else why.targets.index(target)
    if positive is not None:
        return find_known_class(positive, why.classes, "positive")
    assert why._predicted is not None
    return int(why._predicted[row])


def support_for(why: Explanation, values: np.ndarray, code: int) -> np.ndarray:
    """Some rows of `values`, as (rows, columns), signed so that more speaks for this class."""
    return values[:, :, code] if values.ndim == 3 else values if code or why.targets else -values


def show_value(value: Any, digits: int = 15) -> str:
    if labels.is_missing(value):
        return "missing"
    if isinstance(value, float):
        return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


class Explanations:
    """What a model prepares once, on its first explanation."""

    def __init__(self, fitted: AnyFitted) -> None:
        self._fitted, self._encoding = fitted, fitted.predictor.encoding
        self._base = self._encoding.encoder.base
        self.notes = [] if self._encoding.profile.is_measured else [UserWarning(NO_TYPICAL_ROWS)]

    def explain(
        self, X: Any, scale: Any, background: Any, n_jobs: Any
    ) -> tuple[Explanation, list[Warning]]:
        head, scale = self._fitted.head, check("scale", scale)
        if scale != "score" and isinstance(head, TargetHead):
            raise ParameterError(
                f"{named('scale')} {scale!r} needs classes, and regression has none."
            )
        if is_dask(X) or is_dask(background):
            raise TypeError("explain doesn't take Dask input. Give it one partition at a time.")
        features, watch = as_features(X), Watch(self._encoding.profile)
        values = self.empty_values(features.n_rows, self._fitted.predictor.n_outputs)
        with open_pool(check("n_jobs", n_jobs)) as pool:
            explainer, start = self._explainer_for(background), 0
            try:
                blocks = explainer.of_row(X) or explainer.stream(features, pool, watch)
                for inputs, block in blocks:
                    values[start : start + len(block), inputs] = block
                    start += len(block)
            except InfiniteInput:
                features.check()  # names the row and the column
                raise
        base, is_flat, predicted = explainer.base, values.shape[2] == 1, None
        columns, data = tuple(self._columns), _own_values(self._base, features)
        if isinstance(head, TargetHead):
            values *= head.units.scale
            base, is_flat = head.units.restore(base), head.targets.is_flat
            scale = head.loss.link.scale
        else:
            costs = self._costs(features)
            scores = base + values.sum(axis=1)
            predicted = winners(head.margins(np.hstack([scores, costs])))
            if scale == "log_odds":
                base, values = head.log_odds(base[None])[0], through(head.log_odds, base, values)
            elif head.costs is not None:
                base, values = head.margins(base[None])[0], through(head.margins, base, values)
            else:
                base = base - head.offsets
            if scale == "score" and head.cost_columns:
                columns, data, values = _with_thresholds(head, costs, columns, data, values)
        why = Explanation(
            base=float(base[0]) if is_flat else base,
            values=values[:, :, 0] if is_flat else values,
            columns=columns,
            data=data,
            scale=scale,
            _predicted=predicted,
            **self._fixed_fields,
        )
        freeze(why)
        return why, [*watch.notes(), *(self.notes if background is None else [])]

    def _costs(self, features: Features) -> np.ndarray:
        """As `Money.read`, if they differ by row."""
        head = self._fitted.head
        costs = np.empty((features.n_rows, 2 * bool(head.cost_columns)))
        for span, raw in features.placed_blocks(block_rows(2)) if head.cost_columns else ():
            costs[span] = head.money.read(raw, self._base)
        return costs

    @cached_property
    def importances(self) -> dict[Any, float]:
        with open_pool(1) as pool:
            inputs, sizes = self._explainer.importances(pool)
        names, n_inputs = self._columns, self._base.n_features
        if not sizes.any():  # a model that ignores every column prefers none
            inputs = np.arange(min(n_inputs, _MOST_LISTED))
            sizes = np.ones(len(inputs))
        found = zip(inputs.tolist(), (sizes / sizes.sum()).tolist(), strict=True)
        every = dict.fromkeys(names if n_inputs <= _MOST_LISTED else (), 0.0)
        return every | {names[input]: share for input, share in found}

    @property
    def _columns(self) -> Any:
        return self._base.names or range(self._base.n_features)

    @cached_property
    def _fixed_fields(self) -> dict[str, Any]:
        """Those of an `Explanation` that don't depend on the rows."""
        inputs, text = self._base.inputs, self._base.text
        return _subjects(self._fitted.head) | dict(
            categories=tuple(own.name for own in inputs if not own.coding.is_ordered),
            _texts=({own.position: own.coding for own in inputs if own.name in text},),
        )

    @cached_property
    def _explainer(self) -> Explainer:
        typical = self._encoding.profile.typical or guessed_typical(self._encoding)
        return Explainer(self._fitted, typical)

    def _explainer_for(self, background: Any) -> Explainer:
        if background is None:
            return self._explainer
        try:
            typical = given_typical(self._encoding, as_features(background))
        except (ValueError, TypeError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"In background: {error}") from None
        return Explainer(self._fitted, typical)

    def empty_values(self, n_rows: int, n_outputs: int) -> np.ndarray:
        shape = n_rows, self._base.n_features, n_outputs
        n_bytes = 8 * shape[1] * (n_rows * (shape[2] + 1) + 5)  # with `data` and `columns`
        result = f"An explanation of {n_rows:,} rows and {shape[1]:,} columns"
        check_result_size(n_bytes, result, "Explain fewer rows at a time.")
        return np.zeros(shape)


def _with_thresholds(
    head: ClassHead,
    costs: np.ndarray,
    columns: tuple[Any, ...],
    data: np.ndarray,
    values: np.ndarray,
) -> tuple[tuple[Any, ...], np.ndarray, np.ndarray]:
    """The first column of costs gets each row's change of threshold, and is added if need be."""
    assert head.money is not None
    if (name := head.cost_columns[0]) not in (names := list(map(str, columns))):
        columns, data = (*columns, name), np.column_stack([data, costs[:, head.money.index(name)]])
        values = np.pad(values, ((0, 0), (0, 1), (0, 0)))
    values[:, [*names, name].index(name)] += head.offsets - head.thresholds(costs)
    return columns, data, values


def _subjects(head: ClassHead | TargetHead) -> dict[str, Any]:
    if isinstance(head, TargetHead):
        return dict(classes=np.empty(0), positive=None, targets=head.targets.keys)
    positive = labels.label_at(head.classes, watched_code(head, None))
    return dict(classes=head.classes, positive=positive)


def explain_parts(
    each: list[Explanations], keys: tuple[Any, ...] | None, X: Any, *options: Any
) -> tuple[Explanation, list[Warning]]:
    """`options` are those of `Explanations.explain`."""
    first, notes = each[0].explain(X, *options)
    if keys is None:
        return first, notes
    values, base = each[0].empty_values(len(first.values), len(each)), np.empty(len(each))
    texts: tuple[dict[int, ColumnCoding], ...] = ()
    for label, own in enumerate(each):
        why = own.explain(X, *options)[0] if label else first
        values[..., label], base[label] = why.values, why.base
        texts += why._texts
    why = replace(
        first,
        base=base,
        values=values,
        classes=np.empty(0),
        positive=None,
        targets=keys,
        _texts=texts,
    )
    freeze(why)
    return why, notes


def _own_values(base: Encoder, features: Features) -> np.ndarray:
    """Floats if the model reads only numbers, and otherwise objects. Text gives what it means."""
    data: np.ndarray = np.empty((features.n_rows, base.n_features), base.value_type)
    for span, raw in features.placed_blocks(block_rows(base.n_features)):
        data[span] = base.values(raw)
    return data
