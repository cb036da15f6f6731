"""What format version 2 adds to a decision: its goal and intervals, and any recent rows."""

from dataclasses import replace

import numpy as np

from fastelm._fitted.decision import Goal, Unlabelled
from fastelm._fitted.fitted import Fitted
from .container import Document
from .fields import Fields, expect

_RATES = "recall", "precision", "false_positive_rate", "flag_rate"


def write_decision(fitted: Fitted) -> Document:
    decision, intervals = fitted.decision, fitted.report.intervals
    goal, unlabelled, unknown = decision.goal, decision.unlabelled, (np.nan, np.nan)
    fields: Document = {
        "averaged_away": decision.averaged_away,
        "intervals": intervals and np.array([intervals.get(rate, unknown) for rate in _RATES]),
        "positive": decision.positive,
        "doubt": decision.doubt or None,
        "periods": decision.periods,
        "goal": goal and {"name": goal.name, "wanted": goal.wanted, "class": goal.code},
    }
    if fitted.report.rows_recalibrated:
        fields["recent"] = {
            "rows": fitted.report.rows_recalibrated,
            "is_stale": decision.is_stale,
            "class_counts": decision.recent_counts,
            "scores": unlabelled and unlabelled.scores,
            "weight": unlabelled and unlabelled.weight,
        }
    return {key: value for key, value in fields.items() if value is not None}


def read_decision(fitted: Fitted, document: Fields) -> Fitted:
    decision, report = fitted.decision, fitted.report
    if document.has("averaged_away"):
        decision = replace(decision, averaged_away=document.number("averaged_away", 0, 0.99))
    if document.has("intervals"):
        document.sizes.update(rates=len(_RATES), ends=2)
        ends = document.array("intervals", "rates ends", low=0, high=1, gaps=True)
        known = zip(_RATES, ends.tolist(), ~np.isnan(ends).any(axis=1), strict=True)
        report = replace(report, intervals={rate: tuple(own) for rate, own, kept in known if kept})
    if document.has("positive"):
        last = len(decision.classes) - 1
        decision = replace(decision, positive=document.count("positive", 0, last))
    if document.has("doubt"):
        decision = replace(decision, doubt=document.number("doubt", 0, 100))
    if document.has("periods"):
        document.sizes["periods"] = len(decision.held_out.codes)
        decision = replace(
            decision, periods=document.array("periods", "periods", "int16", -1, 10_000)
        )
    if document.has("goal"):
        decision = replace(decision, goal=_read_goal(document.section("goal")))
    fitted = fitted._replace(decision=decision, report=report)
    return _with_recent(fitted, document.section("recent")) if document.has("recent") else fitted


def _read_goal(fields: Fields) -> Goal:
    name = fields.choice("name", *_RATES, "costs")
    code = fields.count("class", 0, fields.sizes["classes"] - 1)
    if name == "costs":
        return Goal(name, fields.array("wanted", "classes classes"), code)
    return Goal(name, fields.number("wanted", 0, 1), code)


def _with_recent(fitted: Fitted, fields: Fields) -> Fitted:
    n_rows, decision, unlabelled = fields.count("rows", 1), fitted.decision, None
    if fields.has("class_counts"):
        counts = fields.array("class_counts", "classes", "int64", low=1)
        decision = replace(decision, recent_counts=counts)
    if fields.has("scores"):
        scores = fields.array("scores", "unlabelled outputs")
        weight = fields.array("weight", "unlabelled", low=0, high=1)
        expect(weight.any(), "its recent rows have no weight")
        unlabelled = Unlabelled(scores, weight, n_rows)
    decision = replace(decision, unlabelled=unlabelled, is_stale=fields.value("is_stale", bool))
    return fitted._replace(
        decision=decision, report=replace(fitted.report, rows_recalibrated=n_rows)
    )
