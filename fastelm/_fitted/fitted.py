"""All that a model holds, and so all that a model file stores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fastelm._base.labels import plain
from fastelm._base.records import Result, percent, text_table
from fastelm._data.constraints import constrained_code
from fastelm._data.tables import list_names
from fastelm._rows.targets import Targets
from .money import Priced
from .predictor import Predictor

_PRINTED_FOLDS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Report(Result):
    """The record of a fit, which you get from `model.report`. It prints as a table.

    `fold_scores`, `selection_scores`, `alphas` and `shares` have an entry for each network that was
    tried, whether or not it was kept. Boosted networks come last, and of several only those that
    were kept. The two kinds of score here measure a network's quality. They guided the fit, so they
    are optimistic. Use `fastelm.evaluate` for a fair estimate.

    Attributes:
        method: The method that was used.
        combine: How the flat networks were combined.
        seed: The `random_state` that repeats this fit.
        effort: The `effort` that repeats this fit, even if `time_limit` ended it.
        dtype: The precision in which the flat networks were solved.
        classes: The classes, sorted. It is empty for a regressor.
        class_counts: The number of rows of each class that the fit was given.
        rows_used: The number of rows that the networks were trained on. It is lower than the number
            given if the data was sampled, or if repeated rows were merged.
        n_hidden: The number of nodes in each flat network, or in the first boosted network if
            there are no flat ones.
        n_boosted: The number of boosted networks. Each has its own settings, and is the mean of a
            model for each fold. With the default effort there is at most one.
        n_stages: The number of boosting stages, summed over all those models. It is 0 if the fit
            did no boosting.
        n_rules: The number of rules that boosting then learnt from all the rows. Only large data
            gets any.
        is_capped: Whether boosting stopped at a limit while the held-out loss was still falling.
            Small data, and a fit with `max_rows`, are limited to 320 stages for each fold at the
            default effort.
        fold_scores: Each network's G-mean on each fold, before any threshold is tuned, with the
            shape (networks, folds). For a regressor it is R², or the share of another loss that is
            explained. It is NaN for a fold that wasn't used.
        selection_scores: The value by which each network was ranked. For a classifier this is a
            smoothed G-mean, in which a row near the threshold counts as only partly right. It is
            usually below the plain G-mean. The published methods use the plain one.
        alphas: Each network's ridge strength.
        shares: Each network's share of the model's output. It is 0 if the network was dropped.
        best: The position of the network with the highest selection score.
        timings: The seconds that each step of the fit took.
        warnings: The text of the fit's warnings.
        operating_point: A description of the model's goal and what to expect from it, or None if
            the model has no goal.
        rows_updated: The number of rows that `update` has added.
        intervals: A 95% interval for the "recall", "precision", "false_positive_rate" and
            "flag_rate" of new rows. It is None without a goal, with costs that are columns, and
            after `update` until you call `recalibrate`.
        rows_recalibrated: The number of rows that `recalibrate` was last given.
        activation: The activation function of the flat networks.
        loss: A regressor's loss, with any power or quantile in brackets. It is None for a
            classifier.
        text: The names of the columns that were read as free text.
        monotone_constraints: A dict from each constrained column to its sign, or None.
        interaction_constraints: The groups of columns that may act together, or None.

    Examples:
        >>> model.report.classes, int(model.report.class_counts.sum())
        ((0, 1), 600)
    """

    __module__ = "fastelm"

    method: str
    combine: str
    seed: int
    dtype: str
    classes: tuple[Any, ...]
    class_counts: np.ndarray
    rows_used: int
    n_hidden: int
    fold_scores: np.ndarray
    selection_scores: np.ndarray
    alphas: np.ndarray
    shares: np.ndarray
    best: int
    timings: dict[str, float]
    warnings: tuple[str, ...]
    operating_point: str | None = None
    rows_updated: int = 0
    intervals: dict[str, tuple[float, float]] | None = None  # of each rate at the operating point
    rows_recalibrated: int = 0
    activation: str = "sigmoid"
    effort: float = 1.0
    n_boosted: int = 0
    n_stages: int = 0
    n_rules: int = 0
    is_capped: bool = False
    loss: str | None = None
    text: tuple[str, ...] = ()
    monotone_constraints: dict[Any, int] | None = None
    interaction_constraints: tuple[tuple[Any, ...], ...] | None = None

    def _paragraphs(self) -> list[str]:
        counts = zip(self.classes, self.class_counts, strict=True)
        given = ", ".join(f"{count:,} of {label!r}" for label, count in counts)
        n_networks, n_folds = self.fold_scores.shape
        n_flat = n_networks - self.n_boosted
        measure = {None: "G-means", "squared": "R²"}.get(self.loss, "shares of the loss explained")
        more = " ..." if n_folds > _PRINTED_FOLDS else ""
        rows: list[list[object]] = [["network", "score", "share", "alpha", f"fold {measure}"]]
        for network in range(n_networks):
            folds = (percent(s).rjust(5) for s in self.fold_scores[network, :_PRINTED_FOLDS])
            name, alpha = str(network), f"{self.alphas[network]:.2g}"
            if network >= n_flat:
                name, alpha = "boosted", "-"
            name += " best" * (network == self.best)
            score, share = percent(self.selection_scores[network]), percent(self.shares[network])
            rows.append([name, score, share, alpha, " ".join(folds) + more])
        stages = ", ".join(f"{stage} {seconds:.3f}" for stage, seconds in self.timings.items())
        kind = "" if self.activation == "sigmoid" else f"{self.activation} "
        flat = f"{n_flat} × {self.n_hidden} {kind}nodes, combine={self.combine}, {self.dtype}"
        boosted = f"{self.n_stages:,} boosted stages"
        boosted += f" and {self.n_rules:,} rules" * bool(self.n_rules)
        parts = [flat] * bool(n_flat) + [boosted] * bool(self.n_stages)
        splits = f"{n_folds} folds" if n_folds > 1 else "one held-out part"
        effort = f", effort {self.effort:.10g}" * (self.effort != 1)
        lines = [
            f"Method {self.method}: {'; '.join(parts)}; {splits}, seed {self.seed}{effort}",
            f"Rows: {given} ({self.rows_used:,} used)"
            if given
            else f"Rows: {self.rows_used:,} used",
            "Selection scores in % (they chose the model; use evaluate for held-out scores):",
            text_table(rows),
            f"Time: {sum(self.timings.values()):.3f} s ({stages})",
        ]
        lines[2:2] = (f"{title}: {text}" for title, text in describe_terms(self).items())
        if self.is_capped:
            lines.append("Boosting reached its limit while the held-out loss was still falling")
        if self.operating_point:
            lines.append(f"Operating point: {self.operating_point}")
        if self.rows_updated:
            lines.append(f"Updated with {self.rows_updated:,} more rows")
        if self.rows_recalibrated:
            lines.append(f"Recalibrated on {self.rows_recalibrated:,} rows")
        return ["\n".join(lines + [f"Warning: {warning}" for warning in self.warnings])]


def describe_terms(report: Report) -> dict[str, str]:
    """By their titles: the loss, the columns of text and the constraints, if there are any."""
    terms = {"Loss": report.loss != "squared" and report.loss, "Free text": list_names(report.text)}
    if signs := report.monotone_constraints:
        subject = "the prediction"
        if report.classes:
            label = report.classes[constrained_code(report.classes, report.class_counts)]
            subject = f"the probability of class {label!r}"
        each = {"rises": 1, "falls": -1}.items()
        sides = {verb: [own for own in signs if signs[own] == sign] for verb, sign in each}
        moves = (f"only {verb} with {list_names(own, 100)}" for verb, own in sides.items() if own)
        terms["Monotone"] = f"{subject} {', and '.join(moves)}"
    if groups := report.interaction_constraints:
        joint = "; ".join(list_names(own, 100) for own in groups if len(own) > 1)
        terms["Interactions"] = f"only among {joint}" if joint else "none, so the model is additive"
    return {title: text for title, text in terms.items() if text}


Head = TypeVar("Head")


class UpdateState(NamedTuple):
    """All that a ridge solve needs of the rows learnt from. Its size doesn't grow with them.

    `grams`, `penalties` and `shares` have an entry for each network. A network's Gram matrices of
    [H | T], one for each class, are weighted means, so forgetting can't make a class underflow.
    """

    grams: list[np.ndarray]
    penalties: list[np.ndarray]  # the ridge on each column of H
    shares: np.ndarray
    class_totals: np.ndarray
    class_factors: np.ndarray | None  # None: balance the classes


class Fitted(NamedTuple, Generic[Head]):
    """A predictor with its head: a whole model, or its part for one of several labels."""

    predictor: Predictor
    head: Head  # from the predictor's scores to the answers
    report: Report
    update_state: UpdateState | None
    # Boosted stages can't be updated. An update then carries on from this model of flat networks.
    successor: "Fitted[Head] | None" = None
    target: str | None = None  # the column to predict, for the command line
    is_weighted: bool = False  # by the caller of the fit

    @property
    def decider(self) -> Predictor:
        """The predictor of all that the head needs for a decision."""
        if (money := getattr(self.head, "money", None)) is None:
            return self.predictor
        return Priced(self.predictor.encoding, self.predictor.ensemble, money)

    @property
    def to_update(self) -> "Fitted[Head]":
        return self.successor or self

    def changed(self, change: "Callable[[Fitted[Head]], Fitted[Head]]") -> "Fitted[Head]":
        """The change is made to any successor too, so that an update doesn't undo it."""
        return change(self)._replace(successor=self.successor and change(self.successor))


AnyFitted = Fitted[Any]


class FittedModel(NamedTuple):
    """One part, or one for each of several labels. Those may share an encoding and layers."""

    parts: tuple[AnyFitted, ...]
    labels: Targets | None = None

    @property
    def keys(self) -> tuple[Any, ...] | None:
        return self.labels.keys if self.labels else None


def relabelled(fitted: Fitted, classes: np.ndarray) -> Fitted:
    report = replace(fitted.report, classes=tuple(map(plain, classes)))
    return fitted._replace(head=replace(fitted.head, classes=classes), report=report)
