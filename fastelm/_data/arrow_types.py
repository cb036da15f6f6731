"""Turn Arrow's extension types into the plain ones that they stand for, without pandas."""

import json
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# The ways that pandas writes a frequency, now and before its version 2.2, with NumPy's units.
_UNITS = dict(D="D", h="h", min="m", s="s", ms="ms", us="us", ns="ns")
_UNITS |= dict(H="h", T="m", S="s", L="ms", U="us", N="ns")
_MONTHS_LONG = dict(M=1, Q=3, Y=12, A=12)
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
_WEEKDAYS = "SUN MON TUE WED THU FRI SAT"


def plain_column(field: pa.Field, column: pa.Array) -> pa.Array:
    """A period becomes its start, as in Python; a bin or a UUID, its text; bool8, a boolean."""
    if isinstance(kind := column.type, pa.BaseExtensionType):
        name, column = kind.extension_name, column.storage
        details = kind.__arrow_ext_serialize__() if isinstance(kind, pa.ExtensionType) else b""
    else:  # as PyArrow gives a type that no library has registered
        metadata = field.metadata or {}
        name = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
        details = metadata.get(b"ARROW:extension:metadata", b"")
    if pa.types.is_dictionary(column.type):
        values = _plain_values(name, details, column.dictionary)
        return pa.DictionaryArray.from_arrays(column.indices, values, ordered=column.type.ordered)
    return _plain_values(name, details, column)


def plain_chunks(column: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    """The same for a column in memory, which has no field."""
    if not isinstance(column.type, pa.BaseExtensionType):
        return _plain_layout(column)
    field = pa.field("", column.type)
    if isinstance(column, pa.Array):
        return plain_column(field, column)
    return pa.chunked_array([plain_column(field, own) for own in column.chunks], plain_type(field))


def plain_type(field: pa.Field) -> pa.DataType:
    return plain_column(field, pa.nulls(0, field.type)).type


def _plain_values(name: str, details: bytes, values: pa.Array) -> pa.Array:
    match name:
        case "pandas.period":
            return _period_starts(values, json.loads(details)["freq"])
        case "pandas.interval":
            closed = json.loads(details)["closed"]
            first = "[" if closed in ("left", "both") else "("
            last = "]" if closed in ("right", "both") else ")"
            bins = (e and f"{first}{e['left']}, {e['right']}{last}" for e in values.to_pylist())
            return pa.array(bins, pa.string())
        case "arrow.uuid":
            return pa.array((v and str(UUID(bytes=v)) for v in values.to_pylist()), pa.string())
        case "arrow.bool8":
            return pc.not_equal(values, 0)
    return _plain_layout(values)


def _plain_layout(values: pa.Array) -> pa.Array:
    if pa.types.is_run_end_encoded(values.type):
        values = pc.run_end_decode(values)
    return values.cast(pa.large_string()) if pa.types.is_string_view(values.type) else values


def _period_starts(ordinals: pa.Array, frequency: str) -> pa.Array:
    """An ordinal counts periods from 1970. The suffix of Q-MAR or W-SAT is where they end."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    counts = ordinals.fill_null(0).to_numpy()
    if unit in _MONTHS_LONG:
        starts = (_MONTHS_LONG[unit] * counts + _MONTHS.index(end or "DEC") // 4 - 11).view("M8[M]")
    elif unit == "W":
        starts = (7 * counts + _WEEKDAYS.index(end or "SUN") // 4 - 10).view("M8[D]")
    elif unit == "B":
        starts = np.busday_offset(np.datetime64("1970-01-01"), counts)
    elif unit in _UNITS:
        starts = counts.view(f"M8[{_UNITS[unit]}]")
    else:
        raise ValueError(
            f"Periods of the frequency {frequency!r} can't be read. Save them as dates."
        )
    exact = starts.astype(np.promote_types(starts.dtype, "M8[us]"))
    return pa.array(exact, mask=ordinals.is_null().to_numpy(zero_copy_only=False))
