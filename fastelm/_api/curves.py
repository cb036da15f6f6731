"""The numbers behind the plots of a model on labelled rows."""

from typing import Any, NamedTuple

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import warn
from fastelm._base.parameters import RATES
from fastelm._data.tables import list_names
from fastelm._fitted.heads import ClassHead
from fastelm._fitted.losses import IDENTITY
from fastelm._fitted.metrics import Cuts, cut_scores
from fastelm._fitted.operating import positive_code
from fastelm._fitted.outputs import class_margin
from fastelm._review.classes import ROWS, SQUARES, WEIGHT, ClassMeasures, Scored
from fastelm._review.groups import FEWEST_ROWS, merge_neighbours
from fastelm._review.measures import measure_rows
from .additive import find_curves
from .inspection import fitted_parts
from .model import Model, RegressionModel

_CALIBRATION_BINS = 10
_FEWEST_BIN_ROWS = 20
_COARSE_CUTS = 40


class Reliability(NamedTuple):
    """Each has an entry for each bin of rows."""

    predicted: np.ndarray  # the mean "observed" probability of the class
    found: np.ndarray  # the share of the rows that are of the class
    n_rows: np.ndarray  # as many rows of equal weight would make that share as sure

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """Wilson's 95% interval for `found`, with z² rounded to 4."""
        _, found, n = self
        centre, reach = found * n + 2, 2 * np.sqrt(n * found * (1 - found) + 1)
        return (centre - reach) / (n + 4), (centre + reach) / (n + 4)


class Curve(NamedTuple):
    """One class's cuts against the rest, and the rates at the model's own decision."""

    cuts: Cuts
    label: Any
    rows: str  # what they are, for a title
    recall: float
    precision: float  # NaN if no row is flagged
    false_positive_rate: float
    flag_rate: float
    mean_chance: float  # the mean "observed" probability of the class
    reliability: Reliability


def class_curve(model: Model, X: Any, y: Any, positive: Any) -> Curve:
    head = fitted_parts(model)[0].head
    code = positive_code(head, positive)
    if X is None and y is None:
        rows = "out-of-fold training" if head.recent_counts is None else "recalibration"
        return curve_of(head, Scored.of_rows(head, *head.held_out), code, f"{rows} rows")
    scored = _score(model, X, y, code)
    return curve_of(head, scored, code, f"{scored.sums[:, ROWS].sum():,.0f} given rows")


def curve_of(head: ClassHead, scored: Scored, code: int, rows: str) -> Curve:
    classes, weight = head.classes, scored.sums[:, WEIGHT]
    wanted, flagged = scored.codes(len(classes)) == code, scored.cells % len(classes) == code
    if wanted.all() or not wanted.any():
        raise ValueError(
            f"A curve needs rows of class {labels.show(classes[[code]])} and rows of "
            f"another class, but y has {'no others' if wanted.any() else 'none of that class'}."
        )
    hits, false_alarms = weight[flagged & wanted].sum(), weight[flagged & ~wanted].sum()
    chances = head.observed_probabilities(scored.scores)[:, code]
    curve = Curve(
        cuts=cut_scores(class_margin(head.margins(scored.scores), code), wanted, weight),
        label=classes[code],
        rows=rows,
        recall=hits / weight[wanted].sum(),
        precision=hits / (hits + false_alarms) if flagged.any() else np.nan,
        false_positive_rate=false_alarms / weight[~wanted].sum(),
        flag_rate=(hits + false_alarms) / weight.sum(),
        mean_chance=float(np.average(chances, weights=weight)),
        reliability=_reliability(chances, wanted, scored.sums),
    )
    # A model's stored rows have no costs, so they can't show a decision that differs by row.
    unknown: Any = dict.fromkeys(RATES, np.nan)
    return curve._replace(**unknown) if head.cost_columns and not scored.has_costs else curve


def coarse_curve(head: ClassHead, scored: Scored, code: int) -> Curve | None:
    """With a few cuts that are far apart, since a step of one row would show that row's label.

    They are placed by rank alone. None if the rows lack a side.
    """
    wanted = scored.codes(len(head.classes)) == code
    if wanted.all() or not wanted.any():
        return None
    curve, margins = curve_of(head, scored, code, ""), head.margins(scored.scores)
    by_rows = cut_scores(class_margin(margins, code), wanted, scored.sums[:, ROWS])
    ranks = by_rows.true_positives + by_rows.false_positives
    kept = np.unique(ranks.searchsorted(np.geomspace(FEWEST_ROWS, ranks[-1], _COARSE_CUTS)))
    kept = kept[kept < len(ranks)]
    runs = merge_neighbours(np.diff(ranks[kept], prepend=0))
    kept, cuts = kept[np.diff(runs, append=-1) != 0], curve.cuts
    return curve._replace(
        cuts=Cuts(cuts.scores[kept], cuts.true_positives[kept], cuts.false_positives[kept])
    )


def _reliability(chances: np.ndarray, wanted: np.ndarray, sums: np.ndarray) -> Reliability:
    """The bins expect equally many rows of the class. Bins of equal rows would nearly all lie at 0
    where it is rare. They go by the probabilities alone, which are what is being judged."""
    weight, (levels, places) = sums[:, WEIGHT], np.unique(chances, return_inverse=True)
    expected = np.bincount(places, weight) * levels + np.finfo(float).tiny
    n_bins = min(_CALIBRATION_BINS, max(2, int(sums[:, ROWS].sum()) // _FEWEST_BIN_ROWS))
    bins = np.floor((expected.cumsum() - expected / 2) / expected.sum() * n_bins)
    bins = np.unique(bins.clip(max=n_bins - 1), return_inverse=True)[1][places]
    bins = merge_neighbours(np.bincount(bins, sums[:, ROWS]))[bins]
    total, squares = np.bincount(bins, weight), np.bincount(bins, sums[:, SQUARES])
    predicted, found = (np.bincount(bins, weight * own) / total for own in (chances, wanted))
    return Reliability(predicted, found, total**2 / squares)


def one_curve(model: Model | RegressionModel, column: Any) -> tuple[dict[Any, float], str]:
    """An additive model's contribution for each value of a column, and what they add up to."""
    table, head = find_curves(fitted := fitted_parts(model)[0])[0], fitted.head
    names = list(dict.fromkeys(table["column"][1:]))
    if str(column) not in map(str, names):
        raise ValueError(f"There is no curve of {column!r}. Those are of {list_names(names)}.")
    rows = list(zip(*table.values(), strict=True))[1:]
    points = {value: size for name, value, size in rows if str(name) == str(column)}
    if isinstance(head, ClassHead):
        return points, f"log odds of {table['value'][0]}"
    return points, "prediction" if head.loss.link is IDENTITY else "log of the prediction"


def confusion_on(model: Model, X: Any, y: Any) -> np.ndarray:
    """counts[true, predicted], over all the model's classes."""
    scored, n = _score(model, X, y, 0), len(model.classes)
    return np.bincount(scored.cells, scored.sums[:, WEIGHT], n * n).reshape(n, n)


def _score(model: Model, X: Any, y: Any, code: int) -> Scored:
    if X is None or y is None:
        raise ValueError("Pass both X and y: the rows to score, and their true labels.")
    fitted = fitted_parts(model)[0]
    given = measure_rows(fitted.decider, ClassMeasures(fitted.head, code), X, y)
    for warning in given.watch.notes():
        warn(warning)
    return given.sums.total()
