"""The `encoder` section of format version 2.

It is version 1's, in which each calendar column stands as a numeric one, and a list `calendars`
that says what those columns really are. `missing` lists the user's words for no value. A model
with crosses also has the fields of `version2_crosses`. Version 3 adds `numbers` and `left_out`,
whose columns stand as numeric ones too, and an array's `offsets`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from fastelm._columns.calendar import PARTS, CalendarCoding
from fastelm._columns.crosses import CrossedEncoder
from fastelm._columns.encoder import Encoder, NumericEncoder
from fastelm._columns.table import Coding, LeftOut, TableEncoder
from fastelm._data.date_text import check_format
from fastelm._data.number_text import UNITS, NumberFormat
from fastelm._data.spelling import Markers
from fastelm._data.times import TimeKind
from fastelm._data.zones import find_zone
from . import version1_encoders
from .container import Document
from .fields import Fields, expect
from .version2_crosses import read_crosses, write_crosses


def exceeds_version1(encoder: Encoder) -> bool:
    return isinstance(encoder, CrossedEncoder) or bool(
        _calendar_columns(encoder) or _words(encoder)
    )


def write_encoder(encoder: Encoder) -> Document:
    crosses = write_crosses(encoder) if isinstance(encoder, CrossedEncoder) else {}
    return _write_base(encoder.base) | crosses


def read_encoder(fields: Fields) -> Encoder:
    base = _read_base(fields)
    return read_crosses(base, fields) if fields.has("crosses") else base


def _calendar_columns(encoder: Encoder) -> dict[str, CalendarCoding]:
    return encoder.calendars if isinstance(encoder, TableEncoder) else {}


def _words(encoder: Encoder) -> list[str]:
    return list(encoder.markers.words) if isinstance(encoder, TableEncoder) else []


def _write_base(encoder: Encoder) -> Document:
    calendars = _calendar_columns(encoder)
    added: Document = {
        "calendars": [_write_calendar(name, coding) for name, coding in calendars.items()],
        "missing": _words(encoder),
    }
    if isinstance(encoder, NumericEncoder) and encoder.offsets:
        added["offsets"] = [{"column": at, "offset": offset} for at, offset in encoder.offsets]
    if isinstance(encoder, TableEncoder):
        named = zip(encoder.names, encoder.codings, strict=True)
        numbers = {name: own for name, own in named if isinstance(own, NumberFormat)}
        if encoder.knows_signs:
            added["numbers"] = [_write_number(name, own) for name, own in numbers.items()]
        if left_out := encoder.left_out:
            added["left_out"] = [{"name": n, "reason": own.reason} for n, own in left_out.items()]
        encoder = encoder.recoded(dict.fromkeys([*calendars, *numbers, *left_out], "number"))
    return version1_encoders.write_encoder(encoder) | added


def _read_base(fields: Fields) -> Encoder:
    encoder = version1_encoders.read_encoder(fields)
    words = tuple(fields.value("missing", list))
    expect(all(type(word) is str for word in words), "a word for missing is not text")
    fields.value("calendars", list)
    readers: dict[str, Callable[[Fields], Coding]]
    readers = {"calendars": _read_calendar, "numbers": _read_number, "left_out": _read_left_out}
    entries = [(own, read) for key, read in readers.items() for own in _entries(fields, key)]
    if offsets := _entries(fields, "offsets"):
        expect(isinstance(encoder, NumericEncoder), "it has offsets, but no array")
        last = encoder.n_features - 1
        by_column = {own.count("column", 0, last): own.number("offset", -1e300) for own in offsets}
        expect(len(by_column) == len(offsets), "an offset is repeated")
        encoder = NumericEncoder(encoder.n_features, tuple(by_column.items()))
    if not isinstance(encoder, TableEncoder):
        expect(not entries and not words, "it has calendars or words for missing, but no table")
        return encoder
    recoded = {own.value("name", str): read(own) for own, read in entries}
    codings = dict(zip(encoder.names, encoder.codings, strict=True))
    expect(len(recoded) == len(entries), "a column's coding is repeated")
    expect(all(codings.get(name) == "number" for name in recoded), "a coding has no column")
    encoder = encoder.recoded(recoded)
    for origin in (own.since for own in encoder.calendars.values() if own.since):
        is_date = origin in encoder.calendars and not encoder.calendars[origin].since
        expect(is_date, "a date counts from a column that is no plain date")
    expect(encoder.width, "every column is left out")
    return replace(encoder, markers=Markers(words), knows_signs=fields.has("numbers"))


def _entries(fields: Fields, key: str) -> list[Fields]:
    listed = fields.value(key, list) if fields.has(key) else []
    return [Fields(entry, f"an entry of {key}: ") for entry in listed]


def _write_number(name: str, own: NumberFormat) -> Document:
    written = dict(sign=own.sign, decimal=own.decimal, bare_limit=own.bare_limit, offset=own.offset)
    return {"name": name} | {key: value for key, value in written.items() if value}


def _read_number(fields: Fields) -> NumberFormat:
    return NumberFormat(
        fields.choice("sign", *UNITS) if fields.has("sign") else "",
        fields.choice("decimal", ".", ",") if fields.has("decimal") else None,
        fields.number("bare_limit") if fields.has("bare_limit") else None,
        fields.number("offset", -1e300) if fields.has("offset") else 0.0,
    )


def _read_left_out(fields: Fields) -> LeftOut:
    return LeftOut(cast(Any, fields.choice("reason", "row number", "id")))


def _write_calendar(name: str, coding: CalendarCoding) -> Document:
    return {
        "name": name,
        "kind": coding.kind,
        "parts": list(coding.parts),
        "zone": coding.zone,
        "format": coding.text_format,
    } | ({"since": coding.since} if coding.since else {})


def _read_calendar(fields: Fields) -> CalendarCoding:
    kind = cast(TimeKind, fields.choice("kind", "datetime", "time", "duration"))
    parts = fields.value("parts", list)
    in_order = [part for part in PARTS[kind] if part in parts]
    expect(parts and parts == in_order, "a calendar's parts are unknown, repeated or out of order")
    expect({"zone", "format"} <= fields.values.keys(), "a calendar's zone or format is missing")
    if (zone := fields.value("zone", str, type(None))) is not None:
        expect(kind == "datetime", "a time of day or a duration has a zone")
        find_zone(zone)
    if (text_format := fields.value("format", str, type(None))) is not None:
        expect(check_format(text_format) == kind, "a calendar's format is for another kind")
    return CalendarCoding(
        kind, tuple(parts), zone, text_format, fields.value("since", str, type(None))
    )
