"""The page of `fastelm report`. It loads nothing and runs nothing."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import fastelm
from fastelm._api.assessment import TITLES, Assessment, measure_rows, remarks, segment_rows
from fastelm._api.check import column_rows, verdicts
from fastelm._api.curves import Curve
from fastelm._api.regression_assessment import OF_TARGETS, error_rows, part_rows
from fastelm._api.review import Review
from fastelm._base.labels import plain
from fastelm.plot import _curves, _results, confusion_matrix, effect
from . import markup
from .markup import Html, figures, paragraph, table, tag
from .rows import Rows

_MOST_IMPORTANCES, _MOST_EFFECTS, _MOST_TABLE_ROWS = 20, 6, 200
_MEANINGS = {
    "gmean": "The geometric mean of the classes' recalls",
    "precision": "The share of alerts that are right",
    "recall": "The share of the positive class that is flagged",
    "false_positive_rate": "The share of the other rows that is flagged",
    "alerts": "Rows flagged",
    "flag_rate": "Alerts as a share of all rows",
    "lift": "Precision over that of flagging at random",
    "average_precision": "Precision, averaged over every threshold",
    "roc_auc": "How often a positive row outranks another",
    "brier": "The probabilities' mean squared error; lower is better",
}
_CURVES = {
    "Precision and recall": _curves.draw_precision_recall,
    "Gains": _curves.draw_gains,
    "ROC curve": _curves.draw_roc,
    "Calibration": _curves.draw_calibration,
}


def render(rows: Rows, model_path: str, by: str | None, review: Review) -> str:
    """Files go by their last names, since the page is for someone else's eyes."""
    model_name, data_name = (os.path.basename(p.rstrip("/")) for p in (model_path, rows.name))
    title = f"{model_name} on {data_name}"
    sections = {
        "Summary": _summary(rows, review),
        "Scores": _scores(review, review.curve, by) if review.curve else _errors(review, by),
        "What drives the scores": _drivers(review),
        "Drift": _drift(review),
    }
    body = [tag("h1", title)]
    body += [tag("section", tag("h2", heading), *parts) for heading, parts in sections.items()]
    return markup.document(title, *body, tag("footer", f"fastelm {fastelm.__version__}"))


def _summary(rows: Rows, review: Review) -> Iterator[Html]:
    report, drifted = rows.model.report, review.check.drifted
    counts = zip(report.classes, report.class_counts, strict=True)
    labels = f"labels in {', '.join(map(repr, rows.targets))}" if rows.targets else "no labels"
    moved = markup.listing([*map(str, drifted[:10]), *["..."] * (len(drifted) > 10)])
    facts = {
        "Model": f"Method {report.method}, {rows.model.n_features:,} columns, seed {report.seed}",
        "Trained on": markup.listing(f"{count:,} rows of {label!r}" for label, count in counts)
        or f"{report.rows_used:,} rows",
        "Updated with": report.rows_updated and f"{report.rows_updated:,} rows",
        "Recalibrated on": report.rows_recalibrated and f"{report.rows_recalibrated:,} rows",
        "Positive class": review.curve and repr(plain(review.curve.label)),
        "Operating point": review.curve and (report.operating_point or "As fitted"),
        "Reviewed on": f"{rows.n_rows:,} rows, with {labels}",
        "Columns that moved": moved or "None",
    }
    pairs = ((tag("dt", name), tag("dd", text)) for name, text in facts.items() if text)
    yield tag("dl", *(part for pair in pairs for part in pair))
    for note in [*report.warnings, *review.notes]:
        yield tag("p", note, class_="note")


def _scores(review: Review, curve: Curve, by: str | None) -> Iterator[Html]:
    result = review.assessment
    plots: dict[str, Any] = {n: partial(draw, curve=curve) for n, draw in _CURVES.items()}
    if result is None:
        yield paragraph(
            "These rows have no labels, so the model can't be scored on them. The curves are of "
            "the rows that set its threshold, and flatter it a little."
        )
    else:
        yield paragraph(
            "At the operating point. The intervals allow for the number of rows. The scores hold "
            "for new rows only if the model was neither fitted nor recalibrated on these."
        )
        yield _measures(result)
        yield from map(paragraph, remarks(result))
        plots["Confusion matrix"] = lambda ax: confusion_matrix(result, ax=ax)
    yield figures(plots)
    if result and result.segments:
        yield tag("h3", f"By {by}")
        yield from _long_table(segment_rows(result.segments), "segments")


def _errors(review: Review, by: str | None) -> Iterator[Html]:
    result, why = review.assessment, review.why
    if result is None or review.truth is None:
        yield paragraph("These rows have no targets, so the model can't be scored on them.")
        return
    yield paragraph(
        "The bias is the mean of prediction less truth. The intervals allow for the number of "
        "rows. The errors hold for new rows only if the model was not fitted on these."
    )
    yield table(error_rows(result))
    if result.targets:
        yield paragraph(OF_TARGETS)
        yield from _long_table(part_rows("target", result.targets), "targets")
    predicted = (why.base + why.values.sum(axis=1)).reshape(review.truth.shape)
    pairs = list(zip(why.targets, review.truth.T, predicted.T, strict=True))[:_MOST_EFFECTS]
    named = len(why.targets) > 1
    yield figures(
        {
            f"Predictions against truth{f' for {key}' * named}": partial(
                _results.draw_predictions, truth=truth, predicted=own, target=key if named else None
            )
            for key, truth, own in pairs
        }
    )
    if result.segments:
        yield tag("h3", f"By {by}")
        yield from _long_table(part_rows("segment", result.segments), "segments")


def _measures(result: Assessment) -> Html:
    rows = measure_rows({name: getattr(result, name) for name in TITLES}, result.intervals)
    meanings = ["meaning", *(_MEANINGS[name] for name in TITLES)]
    return table([[*row, own] for row, own in zip(rows, meanings, strict=True)], ends_in_text=True)


def _drivers(review: Review) -> Iterator[Html]:
    ranked = sorted(review.importances.items(), key=lambda pair: -pair[1])
    yield paragraph(
        "A column's importance is its share of all the contributions to the scores of typical "
        "rows, with any classes equally common. It says what the model relies on, not what causes "
        "the outcome."
    )
    shown, others = ranked[:_MOST_IMPORTANCES], ranked[_MOST_IMPORTANCES:]
    shown += [(f"{len(others):,} other columns", sum(s for _, s in others))] if others else []
    most = max(share for _, share in shown)
    rows = [[str(name), f"{share:.1%}", markup.bar(share / most)] for name, share in shown]
    yield table([["column", "importance", ""], *rows], ends_in_text=True)
    yield paragraph(f"Each dot below is one of {len(review.why.values):,} of the reviewed rows.")
    strongest = [name for name, share in ranked[:_MOST_EFFECTS] if share > 0]
    subject = (
        {"positive": review.curve.label} if review.curve else {"target": review.why.targets[0]}
    )
    draw = partial(effect, review.why, **subject)
    yield figures({f"Effect of {name}": partial(draw, name) for name in strongest})


def _drift(review: Review) -> Iterator[Html]:
    yield paragraph(" ".join(verdicts(review.check)))
    yield paragraph(
        "PSI is the population stability index against the training rows: under 0.1 is steady, and "
        "over 0.25 is a large shift. A column has also moved if it is far more often missing, "
        "unseen or out of range. In brackets are the shares in training."
    )
    yield from _long_table(column_rows(review.check), "steadier columns", len(review.check.drifted))


def _long_table(rows: list[list[str]], kind: str, n_marked: int = 0) -> Iterator[Html]:
    yield table(rows[: 1 + _MOST_TABLE_ROWS], n_marked=n_marked)
    if (more := len(rows) - 1 - _MOST_TABLE_ROWS) > 0:
        yield paragraph(f"{more:,} more {kind} aren't shown.")
