"""Stream a file's rows through a model, and write its predictions."""

import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastelm import Model
from fastelm._api.batches import Batch, unchecked_note
from fastelm._api.inspection import positive_position
from fastelm._base.labels import plain
from fastelm._data.inputs import as_features, concat
from fastelm._files import Source
from .columns import find_columns
from .exits import UsageError
from .model_columns import model_input, wanted_by
from .output import row_counter
from .writers import open_writer

_LABEL_TYPES = {bool: "bool", int: "int64", float: "float64"}
_REASON_TYPES = {"reason": "string", "value": "string", "contribution": "float64"}


class _Scored(NamedTuple):
    """Some rows of the file, in its order."""

    X: Any  # None unless their reasons are wanted
    numbers: np.ndarray  # from 1
    ids: np.ndarray  # (rows, id columns)
    codes: np.ndarray
    probabilities: np.ndarray
    merits: np.ndarray  # higher where the positive class is likelier

    def take(self, rows: np.ndarray) -> "_Scored":
        X = None if self.X is None else as_features(self.X).take(rows)
        return _Scored(X, *(values[rows] for values in self[1:]))


def score(model: Model, source: Source, arguments: Namespace, positive: Any) -> dict[Any, int]:
    """Write the wanted rows' predictions, and return how many of them each class got."""
    ids = tuple(find_columns(source, arguments.id, "--id"))
    wanted, code = wanted_by(model, source, arguments, ids), positive_position(model, positive)
    labels, label_type = output_labels(model.classes)
    is_numbered = bool(arguments.top or arguments.only_alerts) and not ids
    n_reasons = min(arguments.reasons or 0, model.n_features)
    types = {"prediction": label_type} | {f"probability_{label}": "float64" for label in labels}
    types |= {f"{k}_{n + 1}": kind for n in range(n_reasons) for k, kind in _REASON_TYPES.items()}
    if clash := types.keys() & set(ids):
        raise UsageError(f"--id {min(clash)} has the name of an output column. Rename it.")
    types = ({"row": "int64"} if is_numbered else {n: source.arrow_type(n) for n in ids}) | types

    counts: Counter[int] = Counter()
    batch, strict = Batch(model, arguments.prior, code, arguments.n_jobs), arguments.strict
    output = None if arguments.output == "-" else arguments.output
    explained = code if arguments.top or positive is not None else None

    def blocks() -> Iterator[_Scored]:
        start = 1
        for block in source.blocks(wanted):
            X, size = model_input(model, source, block), len(block.places)
            own_ids = np.empty((size, len(ids)), object)
            for position, name in enumerate(ids):
                own_ids[:, position] = np.fromiter(block.verbatim[name], object, size)
            rows = _Scored(
                X if n_reasons else None, start + np.arange(size), own_ids, *batch.score(X)
            )
            yield rows.take(np.flatnonzero(rows.codes == code)) if arguments.only_alerts else rows
            start += size
            count(size)

    with open_writer(output, types, strict) as write, row_counter("scoring", bool(output)) as count:
        for rows in _highest(blocks(), arguments.top) if arguments.top else blocks():
            codes = rows.codes.tolist()
            columns = [rows.numbers.tolist()] if is_numbered else rows.ids.T.tolist()
            columns += [[labels[own] for own in codes], *rows.probabilities.T.tolist()]
            columns += batch.reasons(rows.X, n_reasons, explained) if n_reasons else []
            if arguments.top:
                order = np.argsort(-rows.merits, kind="stable").tolist()
                columns = [[column[row] for row in order] for column in columns]
            write(columns)
            counts.update(codes)
        drift = batch.drift(refused=strict)
        if drift and strict:
            raise ValueError(str(drift))
    for message in filter(None, [drift or unchecked_note(model), *batch.notes]):
        warnings.warn(message, stacklevel=1)
    return {label: counts[code] for code, label in enumerate(labels)}


def _highest(blocks: Iterator[_Scored], count: int) -> list[_Scored]:
    """The rows with the highest merits, as one block. Of equal ones, the earliest."""

    def best(parts: list[_Scored]) -> _Scored:
        tables, *others = zip(*parts, strict=True)
        X = None if tables[0] is None else concat(list(tables))
        rows = _Scored(X, *map(np.concatenate, others))
        return rows.take(np.sort(np.argsort(-rows.merits, kind="stable")[:count]))

    kept: list[_Scored] = []
    for block in blocks:
        kept.append(block)
        if sum(len(own.codes) for own in kept) > 2 * count:
            kept = [best(kept)]
    return kept and [best(kept)]


def output_labels(classes: np.ndarray) -> tuple[list[Any], str]:
    """The labels as Python values of one type, and that type's Arrow name."""
    labels = [plain(label) for label in classes]
    kinds = set(map(type, labels))
    if len(kinds) == 1 and (name := _LABEL_TYPES.get(kinds.pop())):
        return labels, name
    return list(map(str, labels)), "string"
