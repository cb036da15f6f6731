"""The `encoder` section of format version 1."""

from collections.abc import Iterator
from itertools import accumulate, islice, pairwise

import numpy as np

from fastelm._columns.categories import CategoryCoding
from fastelm._columns.encoder import Encoder, NumericEncoder
from fastelm._columns.table import Coding, TableEncoder
from fastelm._columns.wide import WideEncoder
from .container import Document
from .fields import Fields, expect

_MOST_SCORED_CLASSES, _MOST_BUCKETS = 16, 512


def write_encoder(encoder: Encoder) -> Document:
    if isinstance(encoder, TableEncoder):
        return _write_table(encoder)
    if isinstance(encoder, NumericEncoder):
        return {"kind": "numeric", "n_features": encoder.n_features}
    assert isinstance(encoder, WideEncoder)
    return {
        "kind": "wide",
        "n_features": encoder.n_features,
        "n_buckets": encoder.n_buckets,
        "known": encoder.known,
        "kept": encoder.kept,
        "scales": encoder.scales,
        "by_presence": encoder.by_presence,
        "by_value": encoder.by_value,
    }


def read_encoder(fields: Fields) -> Encoder:
    kind = fields.choice("kind", "numeric", "table", "wide")
    if kind == "table":
        return _read_table(fields)
    n_features = fields.count("n_features", 1)
    return NumericEncoder(n_features) if kind == "numeric" else _read_wide(fields, n_features)


def _read_wide(fields: Fields, n_features: int) -> WideEncoder:
    known = fields.array("known", "known", "int64", 0, n_features - 1)
    encoder = WideEncoder(
        n_features,
        known,
        fields.array("kept", "kept", "int64", 0, len(known) - 1),
        fields.count("n_buckets", 0, _MOST_BUCKETS),
        fields.array("scales", "known", low=1e-300),
        fields.array("by_presence", "known presence_scores"),
        fields.array("by_value", "known value_scores"),
    )
    ascend = all((np.diff(columns) > 0).all() for columns in (known, encoder.kept))
    expect(ascend, "its known or kept columns are out of order")
    n_scores = max(encoder.by_presence.shape[1], encoder.by_value.shape[1])
    expect(encoder.width > 0 and n_scores <= _MOST_SCORED_CLASSES, "its width is out of range")
    expect(len(known) or not n_scores, "it scores no columns")
    return encoder


def _write_table(encoder: TableEncoder) -> Document:
    """All columns' levels and scores are laid end to end, a missing level with length -1."""
    categories = [coding for coding in encoder.codings if isinstance(coding, CategoryCoding)]
    texts = [
        None if level is None else level.encode("utf-8", "surrogatepass")
        for coding in categories
        for level in coding.levels
    ]
    return {
        "kind": "table",
        "columns": list(map(_write_column, encoder.names, encoder.codings)),
        "level_text": np.frombuffer(b"".join(filter(None, texts)), dtype=np.uint8),
        "level_lengths": np.array([-1 if t is None else len(t) for t in texts], np.int64),
        "level_scores": np.concatenate([np.empty(0), *(c.scores.ravel() for c in categories)]),
    }


def _write_column(name: str, coding: Coding) -> Document:
    if isinstance(coding, str):
        return {"name": name, "kind": {"number": "numeric", "empty": "empty"}[coding]}
    assert isinstance(coding, CategoryCoding)
    return {
        "name": name,
        "kind": "categorical",
        "n_levels": len(coding.levels),
        "n_flags": coding.n_flags,
        "n_scores": coding.scores.shape[1],
        "of_numbers": coding.of_numbers,
        "commonest": coding.commonest,
    } | ({} if coding.unknown_flags is None else {"unknown_flags": coding.unknown_flags.tolist()})


def _read_table(fields: Fields) -> TableEncoder:
    columns = [Fields(column, "a column's ") for column in fields.value("columns", list)]
    names = tuple(column.value("name", str) for column in columns)
    expect(0 < len(names) == len(set(names)), "column names are missing or repeated")
    levels, scores = _read_levels(fields), fields.array("level_scores", "level_scores")
    codings: list[Coding] = []
    for column in columns:
        kind = column.choice("kind", "numeric", "empty", "categorical")
        if kind == "categorical":
            codings.append(category := _read_category(column, levels, scores))
            scores = scores[category.scores.size :]
        else:
            codings.append("number" if kind == "numeric" else "empty")
    expect(not list(levels) and not scores.size, "some levels belong to no column")
    return TableEncoder(len(names), names, tuple(codings))


def _read_levels(fields: Fields) -> Iterator[str | None]:
    text = fields.array("level_text", "level_bytes", "uint8").tobytes()
    lengths = fields.array("level_lengths", "levels", "int64", low=-1).tolist()
    bounds = [0, *accumulate(max(length, 0) for length in lengths)]
    expect(bounds[-1] == len(text), "the levels' text is cut")
    for length, (start, stop) in zip(lengths, pairwise(bounds), strict=True):
        yield None if length < 0 else text[start:stop].decode("utf-8", "surrogatepass")


def _read_category(
    column: Fields, all_levels: Iterator[str | None], all_scores: np.ndarray
) -> CategoryCoding:
    n_levels = column.count("n_levels", 0, 2**31)
    n_flags = column.count("n_flags", 0, n_levels)
    n_scores = column.count("n_scores", 0 if n_flags else 1, 1 + _MOST_SCORED_CLASSES)
    levels, scores = tuple(islice(all_levels, n_levels)), all_scores[: n_levels * n_scores]
    expect(len(set(levels)) == n_levels, "a column's levels are missing or repeated")
    expect(len(scores) == n_levels * n_scores, "a column's scores are missing")
    of_numbers = column.value("of_numbers", bool)
    commonest = column.count("commonest", 0, max(0, n_flags - 1))
    scores = scores.reshape(n_levels, n_scores)
    unknown = None
    if column.has("unknown_flags"):  # from version 3
        unknown = np.array(column.value("unknown_flags", list), np.float64)
        are_shares = unknown.shape == (n_flags,) and ((unknown >= 0) & (unknown <= 1)).all()
        expect(are_shares and not n_scores, "a column's flags for unknown levels are out of range")
    return CategoryCoding(levels, n_flags, scores, of_numbers, commonest, unknown)
