"""The crosses in the `encoder` section of format version 2.

`crosses` describes each one. Their edges, cells and scores are laid end to end in three arrays.
"""

import math

import numpy as np

from fastelm._columns.categories import CategoryCoding
from fastelm._columns.crosses import Base, Cross, CrossedEncoder, Factor, count_cells
from fastelm._columns.encoder import Encoder
from fastelm._columns.table import TableEncoder
from .container import Document
from .fields import Fields, expect

# Each cross is given a dense lookup, so these bound what a small file can make us allocate.
_MOST_CROSSES, _MOST_FACTORS, _MOST_CELLS, _MOST_SCORES = 16, 8, 1 << 17, 17


def write_crosses(encoder: CrossedEncoder) -> Document:
    crosses = encoder.crosses
    edges = [factor.edges for cross in crosses for factor in cross.factors]
    return {
        "crosses": list(map(_write_cross, crosses)),
        "cross_edges": np.concatenate([np.empty(0), *(e for e in edges if e is not None)]),
        "cross_cells": np.concatenate([cross.cells for cross in crosses]).astype(np.int64),
        "cross_scores": np.concatenate([cross.scores.ravel() for cross in crosses]),
    }


def _write_cross(cross: Cross) -> Document:
    factors = [
        {"input": f.input, "part": f.part, "n_edges": None if f.edges is None else len(f.edges)}
        for f in cross.factors
    ]
    return {"factors": factors, "n_cells": len(cross.cells), "n_scores": cross.scores.shape[1]}


class _Cutter:
    """Hands out consecutive pieces of an array."""

    def __init__(self, array: np.ndarray) -> None:
        self.rest = array

    def cut(self, *shape: int) -> np.ndarray:
        size = math.prod(shape)
        expect(size <= len(self.rest), "a cross's edges, cells or scores are missing")
        piece, self.rest = self.rest[:size], self.rest[size:]
        return piece.reshape(shape)


def read_crosses(base: Encoder, fields: Fields) -> CrossedEncoder:
    if not isinstance(base, Base):
        raise ValueError("it has crosses of wide sparse input")
    entries = [Fields(entry, "a cross's ") for entry in fields.value("crosses", list)]
    expect(0 < len(entries) <= _MOST_CROSSES, "its number of crosses is out of range")
    edges = _Cutter(fields.array("cross_edges", "cross_edges"))
    cells = _Cutter(fields.array("cross_cells", "cross_cells", "int64", low=0))
    scores = _Cutter(fields.array("cross_scores", "cross_scores"))
    crosses = []
    for entry in entries:
        listed = [Fields(factor, "a cross's ") for factor in entry.value("factors", list)]
        expect(2 <= len(listed) <= _MOST_FACTORS, "a cross's number of factors is out of range")
        factors = tuple(_read_factor(base, factor, edges) for factor in listed)
        expect(count_cells(factors) <= _MOST_CELLS, "a cross has too many cells")
        own = cells.cut(entry.count("n_cells", 1, _MOST_CELLS))
        ascend = (np.diff(own) > 0).all() and own[-1] < count_cells(factors)
        expect(ascend, "a cross's cells are out of order or out of range")
        n_scores = entry.count("n_scores", 1, _MOST_SCORES)
        crosses.append(Cross(factors, own, scores.cut(len(own), n_scores)))
    left = any(len(cutter.rest) for cutter in (edges, cells, scores))
    expect(not left, "some edges, cells or scores belong to no cross")
    return CrossedEncoder(base, tuple(crosses))


def _read_factor(base: Base, fields: Fields, all_edges: _Cutter) -> Factor:
    column = fields.count("input", 0, base.n_features - 1)
    coding = base.codings[column] if isinstance(base, TableEncoder) else "number"
    if isinstance(coding, CategoryCoding):
        expect(not fields.has("n_edges"), "a cross cuts a category as if it were a number")
        return Factor(column, fields.count("part", 0, 0), len(coding.levels) + 1, None)
    part = fields.count("part", 0, base.starts[column + 1] - base.starts[column] - 1)
    edges = all_edges.cut(fields.count("n_edges", 0, _MOST_CELLS))
    expect((edges[1:] > edges[:-1]).all(), "a cross's edges are out of order")
    return Factor.of_number(column, part, edges)
