"""KEEL and ARFF files, which are read whole and don't need PyArrow."""

from collections.abc import Callable, Iterator, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np

from fastelm._base.errors import import_extra, missing_extra
from fastelm.datasets._keel import Relation, one_hot
from .source import Block, DateParser, Distinct, Feature, ReadOptions, Source, Wanted


class ArffSource(Source):
    format, settled_by = "ARFF", ("encoding",)

    def __init__(self, relation: Relation, options: ReadOptions) -> None:
        super().__init__(relation.path, list(relation.attributes), options)
        self.inputs, self.target = [*relation.inputs, relation.output], relation.output
        self.weights = relation.row_weights()
        self._attributes, self._lines = relation.attributes, np.array(relation.lines)

    def blocks(self, wanted: Wanted) -> Iterator[Block]:
        verbatim = {name: _distinct(self._attributes[name].texts()) for name in wanted.verbatim}
        for attribute in self._attributes.values() if self.markers.words else ():
            cells = _distinct(attribute.texts())
            marked = np.array(
                [text is not None and self.means_missing(text) for text in cells.values], bool
            )
            attribute.values = np.where(marked[cells.codes], np.nan, attribute.values).tolist()
        X = self._array(wanted.features) if wanted.as_array else self._table(wanted.features)
        yield Block(X, self._lines, verbatim, self._numbers)

    def scan(self, wanted: Wanted, visit: Callable[[Block], None]) -> Any:
        (block,) = self.blocks(wanted)
        visit(block)
        return block.X

    def fits_as_array(self, features: Mapping[str, Feature], is_saved: bool) -> bool:
        """Whether to train on `read_keel`'s array. A saved model keeps the names, if it can."""
        if any(own.is_date for own in features.values()) or (is_saved and find_spec("pyarrow")):
            return False
        for name, feature in features.items() if is_saved else ():
            attribute = self._attributes[name]
            if attribute.is_open or (feature.kind == "category" and attribute.levels is None):
                raise missing_extra(
                    f"{name!r} declares no levels, and so needs pyarrow, which", "cli"
                )
        if is_saved and self.markers.words:
            raise missing_extra("A model can remember --missing only with pyarrow, which", "cli")
        return True

    def array_width(self, columns: list[str]) -> int:
        attributes = [self._attributes[name] for name in columns]
        if undeclared := [own.name for own in attributes if own.is_open]:
            raise ValueError(
                f"{self.name}: {undeclared[0]!r} declares no levels, so it can't be matched to a "
                "model without column names. Leave it out with --ignore, or declare its levels."
            )
        return sum(1 if own.levels is None else len(own.levels) for own in attributes)

    def _array(self, features: Mapping[str, Feature]) -> np.ndarray:
        each = ((self._attributes[name], own.kind) for name, own in features.items())
        return one_hot(own.as_nominal() if kind == "category" else own for own, kind in each)[0]

    def _table(self, features: Mapping[str, Feature]) -> Any:
        pa = import_extra("pyarrow", "cli")
        return pa.table({own.name: self._column(pa, name, own) for name, own in features.items()})

    def _column(self, pa: Any, name: str, feature: Feature) -> Any:
        attribute, kind = self._attributes[name], feature.kind
        if feature.is_date:
            text = pa.array(attribute.texts(), pa.string())
            return DateParser(self, name, feature.date_format)(text, self._lines)
        if kind == "category" or (kind is None and attribute.levels is not None):
            text = pa.array(attribute.texts(), pa.string())
            return text if kind is None and attribute.is_open else text.dictionary_encode()
        if kind == "empty" and attribute.levels is not None:
            return pa.nulls(len(self._lines), pa.float64())
        return pa.array(self._numbers(name))

    def _numbers(self, name: str) -> np.ndarray:
        if (attribute := self._attributes[name]).levels is None:
            return attribute.numbers()
        try:
            return np.array([np.nan if text is None else float(text) for text in attribute.texts()])
        except ValueError:
            problem = "must hold numbers, but it is declared nominal"
            raise ValueError(f"{self.name}: {name!r} {problem}.") from None


def _distinct(texts: list[str | None]) -> Distinct:
    positions: dict[str | None, int] = {}
    codes = [positions.setdefault(text, len(positions)) for text in texts]
    return Distinct(list(positions), np.array(codes, np.intp))
