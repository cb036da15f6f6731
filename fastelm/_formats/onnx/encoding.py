"""From the graph's inputs to Z, in double precision: a sharp gate tells close values apart."""

from itertools import chain

import numpy as np

from fastelm._columns.calendar import CalendarCoding
from fastelm._columns.categories import CategoryCoding
from fastelm._columns.crosses import Cross, CrossedEncoder
from fastelm._columns.encoder import Encoder, NumericEncoder
from fastelm._columns.encoding import Encoding
from fastelm._columns.scaling import Scaler
from fastelm._columns.table import LeftOut, TableEncoder
from fastelm._data.number_text import NumberFormat
from fastelm._data.spelling import GAP_WORDS, Markers, spells_number
from fastelm._data.times import KIND_NAMES
from .graph import Graph, Value, check_text, refusal

_BOOLEANS = {"0": "False", "1": "True"}
_TOO_LONG = "its whole numbers are too long for a double. Make them text, and fit again"


def add_encoding(graph: Graph, encoding: Encoding) -> Value:
    encoder, base = encoding.encoder, encoding.encoder.base
    positions: dict[int, Value] = {}
    if isinstance(base, TableEncoder):
        encoded, positions = _add_table(graph, base)
    elif isinstance(base, NumericEncoder):
        for column, _ in base.offsets:
            raise refusal(f"Column {column}", _TOO_LONG)
        graph.inputs({(encoded := "X"): np.float64}, base.n_features)
    else:
        raise refusal("A model of wide sparse input", "ONNX runtimes take only dense rows")
    if isinstance(encoder, CrossedEncoder):
        scores = [_add_cross(graph, cross, base, encoded, positions) for cross in encoder.crosses]
        encoded = graph("Concat", encoded, *scores, axis=1)
    return _add_scaler(graph, encoding.scaler, encoded)


def _add_table(graph: Graph, table: TableEncoder) -> tuple[Value, dict[int, Value]]:
    """The encoded columns, and for each category its rows' positions plus 1."""
    named = dict(zip(table.names, table.codings, strict=True))
    for name, coding in named.items():
        if isinstance(coding, CalendarCoding):
            problem = f"it holds {KIND_NAMES[coding.kind]}, for which ONNX has no type"
            advice = "Fit on its parts as numbers, such as the month and the hour"
            raise refusal(f"Column {name!r}", f"{problem}. {advice}")
        if isinstance(coding, NumberFormat) and coding.offset:
            raise refusal(f"Column {name!r}", _TOO_LONG)
    read = {name: coding for name, coding in named.items() if name not in table.left_out}
    graph.inputs(
        {n: object if isinstance(c, CategoryCoding) else np.float64 for n, c in read.items()}, 1
    )
    parts, positions = [], {}
    for input, (name, coding) in enumerate(named.items()):
        if isinstance(coding, LeftOut):
            continue
        if isinstance(coding, CategoryCoding):
            positions[input] = _add_positions(graph, name, coding, table.markers)
            parts += _add_category(graph, coding, positions[input])
        elif len(marks := table.markers.numbers):
            matches = graph.cast(graph("Equal", name, marks), np.float64)
            is_marked = graph("Greater", graph("ReduceSum", matches, [1]), 0.0)
            parts.append(graph("Where", is_marked, np.nan, name))
        else:
            parts.append(name)
    return graph("Concat", *parts, axis=1), positions


def _add_positions(graph: Graph, name: str, coding: CategoryCoding, markers: Markers) -> Value:
    """A graph can only look text up, so it lists the usual spellings of each level."""
    levels = [level for level in coding.levels if level is not None]
    for level in levels:
        check_text(f"Column {name!r}", level)
    spelt = chain.from_iterable(map(_spellings, [*levels, *markers.words]))
    texts = list(dict.fromkeys([*levels, *sorted(GAP_WORDS), *spelt]))
    found = np.array(coding.index.find(None if markers.covers(text) else text for text in texts))
    unknown = coding.unknown_position
    return graph(
        "LabelEncoder",
        graph("Reshape", name, [-1]),
        domain="ai.onnx.ml",
        keys_strings=texts,
        values_int64s=(np.where(found < 0, unknown, found) + 1).tolist(),
        default_int64=unknown + 1,
    )


def _spellings(level: str) -> list[str]:
    if not spells_number(level):
        return [level, level.strip(), level.lower(), level.upper(), level.title()]
    word = _BOOLEANS.get(level, level)
    return [level, f"{level}.0", level.removesuffix(".0"), word.title(), word.lower(), word.upper()]


def _add_category(graph: Graph, coding: CategoryCoding, positions: Value) -> list[Value]:
    parts = []
    if coding.unknown_flags is not None:
        parts.append(
            graph("Gather", np.vstack([coding.unknown_flags, np.eye(coding.n_flags)]), positions)
        )
    elif coding.n_flags:
        flags = graph("Equal", graph("Unsqueeze", positions, [1]), 1 + np.arange(coding.n_flags))
        parts.append(graph.cast(flags, np.float64))
    if coding.is_scored:
        parts.append(graph("Gather", np.pad(coding.scores, ((1, 0), (0, 0))), positions))
    return parts


def _add_cross(
    graph: Graph, cross: Cross, base: Encoder, encoded: Value, positions: dict[int, Value]
) -> Value:
    cells = graph.constant(0)
    for factor in cross.factors:
        if factor.edges is None:
            bins = positions[factor.input]
        else:
            column = base.starts[factor.input] + factor.part
            values = graph.columns(encoded, column, column + 1)
            # An edge that no number passes keeps the list from being empty. NaN passes them all.
            is_below = graph("Less", values, np.append(factor.edges, np.inf))
            bins = graph("ReduceSum", graph.cast(graph("Not", is_below), np.int64), [1], keepdims=0)
        cells = graph("Add", graph("Mul", cells, factor.size), bins)
    return graph("Gather", cross.padded_scores, graph("Gather", cross.lookup, cells))


def _add_scaler(graph: Graph, scaler: Scaler, encoded: Value) -> Value:
    """As `kernels.scaling.scale_rows`.

    It subtracts by `Sum`, as ONNX Runtime drops a `Sub` of one value that is 0 as a float32.
    """
    is_missing = graph("IsNaN", encoded)
    half = graph("Mul", graph("Where", is_missing, 0.0, encoded), 0.5)
    centre, gain, lowest, highest = scaler.linear
    scaled = graph("Mul", graph("Sum", half, -centre), gain)
    scaled = graph("Where", graph("Or", is_missing, graph("IsNaN", scaled)), 0.0, scaled)
    parts = [graph("Max", graph("Min", scaled, highest), lowest)]
    flags = graph.cast(is_missing, np.float64)
    if len(scaler.flagged):
        parts.append(graph("Gather", flags, scaler.flagged, axis=1))
    if len(scaler.ramps):
        rank = graph.constant(scaler.ramps[:, 3].sum(axis=0))
        for start, width, slope, _ in scaler.ramps:
            run = graph("Min", graph("Max", graph("Sum", half, -start), 0.0), width)
            rank = graph("Add", rank, graph("Mul", run, slope))
        parts.append(graph("Where", is_missing, 0.0, rank))
    ones = graph("Max", graph.columns(flags, 0, 1), 1.0)
    return graph("Concat", *parts, ones, axis=1)
