"""KEEL and ARFF files, which are read whole and don't need PyArrow."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastelm._base.errors import import_extra
from fastelm._data.columns import Kind
from fastelm._data.spelling import Markers
from fastelm.datasets._arff import Attribute, Relation
from fastelm.datasets._keel import one_hot
from .source import FileBlock, ReadOptions, Source, Wanted


class ArffSource(Source):
    format, settled_by = "ARFF", ("encoding",)

    def __init__(self, relation: Relation, options: ReadOptions) -> None:
        self.name, self.columns = relation.path, list(relation.attributes)
        self.inputs, self.target = [*relation.inputs, relation.output], relation.output
        self._relation, self.markers = relation, Markers(options.missing)

    def blocks(self, wanted: Wanted) -> Iterator[FileBlock]:
        attributes, weights = self._relation.attributes, self._relation.row_weights()
        verbatim = {name: attributes[name].texts() for name in wanted.verbatim}
        for attribute in attributes.values() if self.markers.words else ():
            texts = attribute.texts()
            marked = {text for text in set(texts) if text is not None and self.markers.covers(text)}
            attribute.values = np.where(
                [t in marked for t in texts], np.nan, attribute.values
            ).tolist()
        if wanted.weight:
            weights = self._numbers(attributes[wanted.weight]) * (1 if weights is None else weights)
        X = self._array(wanted) if wanted.as_array else self._table(wanted)
        targets = [self._numbers(attributes[name]) for name in wanted.targets]
        yield FileBlock(X, verbatim, weights, np.array(self._relation.lines), targets)

    def scan(self, wanted: Wanted, visit: Callable[[FileBlock], None]) -> Any:
        (block,) = self.blocks(wanted)
        visit(block)
        return block.X

    def undeclared(self, wanted: Wanted) -> list[str]:
        """The categories whose levels the header doesn't fix, so that they vary between files."""
        attributes = self._relation.attributes
        return [
            name
            for name, kind in wanted.features.items()
            if attributes[name].is_open or (kind == "category" and attributes[name].levels is None)
        ]

    def _array(self, wanted: Wanted) -> np.ndarray:
        attributes = self._relation.attributes
        return one_hot(
            attributes[name].as_nominal() if kind == "category" else attributes[name]
            for name, kind in wanted.features.items()
        )[0]

    def _table(self, wanted: Wanted) -> Any:
        pa, attributes = import_extra("pyarrow", "cli"), self._relation.attributes
        from .dates import DateParser

        columns, lines = {}, np.array(self._relation.lines)
        for name, kind in wanted.features.items():
            if name in wanted.dates:
                parser = DateParser(f"{self.name}, line", name, wanted.dates[name])
                columns[name] = parser.parse(pa.array(attributes[name].texts(), pa.string()), lines)
            else:
                columns[name] = self._column(pa, attributes[name], kind)
        return pa.table(columns)

    def _column(self, pa: Any, attribute: Attribute, kind: Kind | None) -> Any:
        if kind == "category" or (kind is None and attribute.levels is not None):
            text = pa.array(attribute.texts(), pa.string())
            return text if kind is None and attribute.is_open else text.dictionary_encode()
        if kind == "empty" and attribute.levels is not None:
            return pa.nulls(len(self._relation.lines), pa.float64())
        return pa.array(self._numbers(attribute))

    def _numbers(self, attribute: Attribute) -> np.ndarray:
        if attribute.levels is None:
            return attribute.numbers()
        try:
            return np.array([np.nan if text is None else float(text) for text in attribute.texts()])
        except ValueError:
            raise ValueError(
                f"{self.name}: {attribute.name!r} must hold numbers, but it is declared nominal."
            ) from None
