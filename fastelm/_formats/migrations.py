"""Read the formats that releases have written, by bringing their documents up to the current one.

`tests/data` keeps files of each. Whatever passes through here is checked as any document is.
"""

import json
import re
from dataclasses import replace

import numpy as np

from fastelm._base.fields import Cutter, Document, Fields, expect
from fastelm._base.labels import plain
from fastelm._fitted.fitted import FittedModel
from fastelm._fitted.heads import ClassHead, Goal
from fastelm._fitted.metrics import rarest
from .document import read_document

_SECTION = re.compile(r"((?:label\d{1,3}_)?(?:successor_)?)(encoder|report|readout)")
_RATE = re.compile(r"(recall|precision|false_positive_rate|flag_rate) [<>]= ([\d.e-]+) for class ")
_COSTS = re.compile(r"least expected cost under (\[\[[\d.e+, \[\]-]*\]\])")
_STALE = "stale, since the model has been updated; before that, "


def read_version1(document: Fields) -> FittedModel:
    """It is version 2 with no calendars or words for missing, and with its goal only in words."""
    encoder = document.section("encoder").values | {"calendars": [], "missing": []}
    fitted, *others = read_version2(Fields(document.values | {"encoder": encoder})).parts
    expect(isinstance(fitted.head, ClassHead) and not others, "version 1 holds only a classifier")
    goal = _recover_goal(fitted.report.operating_point, fitted.head)
    return FittedModel((fitted._replace(head=replace(fitted.head, goal=goal)),))


def read_version2(document: Fields) -> FittedModel:
    """It has another layout of encoders, only the squared loss, and at most one boosted network."""
    upgraded = dict(document.values)
    for key, prefix, name in (m.group(0, 1, 2) for m in map(_SECTION.fullmatch, [*upgraded]) if m):
        section = document.section(key)
        if name == "encoder":
            upgraded[key] = _upgrade_encoder(section)
        elif name == "readout":
            upgraded[key] = section.values | dict(
                loss="squared", loss_parameter=0, has_exposure=False
            )
        else:
            counts = dict(n_boosted=0, n_stages=0, n_rules=0, is_capped=False, effort=1)
            if boosted := document.values.get(f"{prefix}boosted"):
                upgraded[f"{prefix}boosted"] = [boosted]
                counts.update(n_boosted=1, n_stages=len(boosted["biases"]))
            upgraded[key] = section.values | counts
    return read_document(Fields(upgraded))


def _upgrade_encoder(fields: Fields) -> Document:
    """Each column gets an entry that holds all of its coding.

    Before, a calendar's column was listed as numeric, and all the categories' levels and scores
    lay end to end.
    """
    entries = fields.entries("calendars")
    if fields.value("kind", str) != "table":
        has_none = not entries and not fields.value("missing", list)
        expect(has_none, "it has calendars or words for missing, but no table")
        return fields.values | {"offsets": []}
    calendars = {own.value("name", str): own.values for own in entries}
    expect(len(calendars) == len(entries), "a calendar is repeated")
    arrays = (
        Cutter(fields.array("level_text", "level_bytes", "uint8")),
        Cutter(fields.array("level_lengths", "levels", "int64", -1, 2**31)),
        Cutter(fields.array("level_scores", "level_scores")),
    )
    columns = []
    for column in fields.entries("columns"):
        name, kind = (
            column.value("name", str),
            column.choice("kind", "numeric", "empty", "categorical"),
        )
        if kind == "categorical":
            columns.append(column.values | _upgrade_category(column, *arrays))
        elif kind == "empty":
            columns.append(column.values)
        elif calendar := calendars.pop(name, None):
            columns.append(calendar | {"kind": "calendar", "holds": calendar.get("kind")})
        else:  # those releases didn't remember a percent or currency sign
            columns.append({"name": name, "kind": "number", "sign": "any"})
    expect(not calendars, "a calendar has no column")
    expect(not any(len(array.rest) for array in arrays), "some levels belong to no column")
    return fields.values | {"columns": columns}


def _upgrade_category(column: Fields, text: Cutter, lengths: Cutter, scores: Cutter) -> Document:
    own = lengths.cut(column.count("n_levels"))
    return {
        "kind": "category",
        "level_lengths": own,
        "level_text": text.cut(int(own.clip(0).sum())),
        "scores": scores.cut(len(own), column.count("n_scores", 0, 2**31)),
    }


def _recover_goal(description: str | None, head: ClassHead) -> Goal | None:
    """From the report's words for the operating point, which never varied."""
    text, classes = (description or "").removeprefix(_STALE), head.classes
    if rate := _RATE.match(text):
        wanted, rest = float(rate[2]), text[rate.end() :]
        expect(0 <= wanted <= 1, "its operating point's rate is out of range")
        codes = [code for code, own in enumerate(classes) if rest.startswith(f"{plain(own)!r};")]
        return Goal(rate[1], wanted, codes[0]) if codes else None
    if costs := _COSTS.match(text):
        matrix = np.array(json.loads(costs[1]), np.float64)
        is_sound = matrix.shape == (len(classes),) * 2 and np.isfinite(matrix).all()
        expect(is_sound, "its operating point's costs don't fit its classes")
        return Goal("costs", matrix, rarest(head.held_out.prevalence))
    return None
