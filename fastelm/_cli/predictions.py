"""Write predictions: a model's for a file's rows, and the held-out ones of `evaluate`."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fastelm import Comparison, Evaluation, Model, MultiLabelModel, RegressionEvaluation
from fastelm._api.inspection import Batch, positive_position, unchecked_note
from fastelm._api.model import AnyModel
from fastelm._base.errors import warn
from fastelm._base.labels import encode, plain
from fastelm._data.tables import as_features, concat
from fastelm._files.source import Source
from fastelm._rows.targets import NamedColumns
from .arguments import refuse_flags
from .exits import UsageError
from .output import open_writer, row_counter
from .rows import exposure_role, find_columns, wanted_by

_LABEL_TYPES = {bool: "bool", int: "int64", float: "float64"}
_REASON_TYPES = {"reason": "string", "value": "string", "contribution": "float64"}

_Columns = dict[str, tuple[str, np.ndarray]]  # by name: the Arrow type, and the values


class _Scored(NamedTuple):
    """Some rows of the file, in its order."""

    X: Any  # None unless their reasons are wanted
    numbers: np.ndarray  # from 1
    ids: np.ndarray  # (rows, id columns)
    codes: np.ndarray  # this and the next two are the fields of `Answers`
    values: np.ndarray
    merits: np.ndarray

    def take(self, rows: np.ndarray) -> "_Scored":
        X = None if self.X is None else as_features(self.X).take(rows)
        return _Scored(X, *(values[rows] for values in self[1:]))


class _Layout(NamedTuple):
    """What is written of a model's `Answers`."""

    types: dict[str, str]  # of the columns for its codes, and then of those for its values
    labels: list[Any]  # for the codes
    positive: int  # the code of an alert
    counted: list[Any]  # what the summary counts: the classes, the labels or nothing


def _lay_out(model: AnyModel, arguments: Namespace, positive: Any) -> _Layout:
    if isinstance(model, Model):
        labels, label_type = _output_labels(model.classes)
        types = {"prediction": label_type} | {f"probability_{label}": "float64" for label in labels}
        return _Layout(types, labels, positive_position(model, positive), labels)
    if isinstance(model, MultiLabelModel):
        refuse_flags(arguments, ("top", "reasons"), "several labels")
        types = {f"prediction_{label}": "int64" for label in model.labels}
        types |= {f"probability_{label}": "float64" for label in model.labels}
        return _Layout(types, [0, 1], 1, list(model.labels))
    refuse_flags(arguments, ("only_alerts", "prior", "scale"), "regression")
    kinds = "prediction", *["lower", "upper"] * bool(arguments.confidence)
    if len(model.targets) == 1:
        return _Layout(dict.fromkeys(kinds, "float64"), [], 0, [])
    refuse_flags(arguments, ("top", "reasons"), "several targets")
    return _Layout(
        {f"{kind}_{own}": "float64" for kind in kinds for own in model.targets}, [], 0, []
    )


def write_predictions(
    model: AnyModel, source: Source, arguments: Namespace, positive: Any
) -> tuple[int, dict[Any, int]]:
    """Write the wanted rows' predictions. Returns their number, and how many got each label."""
    ids = tuple(find_columns(source, arguments, "id"))
    exposure = exposure_role(source, arguments)
    numbers = (exposure.column,) if exposure else ()
    wanted = wanted_by(model, source, arguments, numbers)._replace(verbatim=ids, numbers=numbers)
    types, labels, code, counted = _lay_out(model, arguments, positive)
    is_numbered = bool(arguments.top or arguments.only_alerts) and not ids
    n_reasons = min(arguments.reasons or 0, max(model.n_features, len(wanted.features)))
    types |= {f"{k}_{n + 1}": kind for n in range(n_reasons) for k, kind in _REASON_TYPES.items()}
    if clash := types.keys() & set(ids):
        raise UsageError(f"--id {min(clash)} has the name of an output column. Rename it.")
    types = ({"row": "int64"} if is_numbered else {n: source.arrow_type(n) for n in ids}) | types

    n_written, counts = 0, np.zeros(len(counted), int)
    batch = Batch(
        model, arguments.prior or "observed", code, arguments.n_jobs, arguments.confidence
    )
    strict = bool(arguments.strict)
    output = None if arguments.output == "-" else arguments.output
    explained = code if arguments.top or arguments.positive is not None else None

    def blocks() -> Iterator[_Scored]:
        start = 1
        for block in source.blocks(wanted):
            X, size = block.X, len(block.places)
            own_ids = np.empty((size, len(ids)), object)
            for position, cells in enumerate(block.verbatim.values()):
                own_ids[:, position] = np.fromiter(cells.values, object)[cells.codes]
            answers = batch.score(X, exposure.read(block) if exposure else None)
            rows = _Scored(X if n_reasons else None, start + np.arange(size), own_ids, *answers)
            if arguments.only_alerts:
                rows = rows.take(np.flatnonzero((rows.codes == code).any(axis=1)))
            yield rows
            start += size
            count(size)

    with open_writer(output, types, strict) as write, row_counter("scoring", bool(output)) as count:
        for rows in _highest(blocks(), arguments.top) if arguments.top else blocks():
            columns = [rows.numbers.tolist()] if is_numbered else rows.ids.T.tolist()
            columns += [[labels[own] for own in codes] for codes in rows.codes.T.tolist()]
            columns += rows.values.T.tolist()
            if n_reasons:
                columns += batch.reasons(rows.X, n_reasons, explained, arguments.scale or "score")
            if arguments.top:
                order = np.argsort(-rows.merits, kind="stable").tolist()
                columns = [[column[row] for row in order] for column in columns]
            write(columns)
            n_written += len(rows.codes)
            is_class = rows.codes.shape[1] == 1
            counts += (
                np.bincount(rows.codes[:, 0], None, len(counts)) if is_class else rows.codes.sum(0)
            )
        drift = batch.drift(refused=strict)
        if drift and strict:
            raise ValueError(str(drift))
    for message in filter(None, [drift or unchecked_note(model), *batch.notes]):
        warn(message)
    return n_written, dict(zip(counted, counts.tolist(), strict=True))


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


def write_held_out(path: str, result: Any, y: Any) -> None:
    """A row for each method and test row; with several labels, for each of those too."""
    blocks = _held_out_blocks(result, y)
    first = next(blocks)
    types = {name: kind for name, (kind, _) in first.items()}
    with open_writer(path, types, all_or_nothing=False) as write:
        for block in chain([first], blocks):
            write([values.tolist() for _, values in block.values()])


def _held_out_blocks(result: Any, y: Any) -> Iterator[_Columns]:
    by_label = isinstance(result, dict)
    for at, (label, results) in enumerate(result.items() if by_label else [(None, result)]):
        truth = y.values[:, at] if by_label else y
        for own in results.values() if isinstance(results, Comparison) else [results]:
            held_out, size = own.predictions or {}, Source.block_bytes // 32
            for start in range(0, len(held_out["row"]), size):
                block = {name: v[start : start + size] for name, v in held_out.items()}
                yield _held_out_columns(own, block, truth, label)


def _held_out_columns(
    result: Evaluation | RegressionEvaluation,
    held_out: dict[str, np.ndarray],
    y: Any,
    label: str | None,
) -> _Columns:
    rows, predicted = held_out["row"], held_out["predicted"]
    constants = {"method": result.method} | ({} if label is None else {"target": label})
    columns = {name: ("string", np.broadcast_to(v, len(rows))) for name, v in constants.items()}
    columns |= {"split": ("int64", held_out["split"]), "row": ("int64", rows + 1)}
    if isinstance(y, NamedColumns):
        for at, name in enumerate(y.names):
            columns[f"target_{name}"] = "float64", y.values[rows, at]
            columns[f"prediction_{name}"] = "float64", predicted[:, at]
        return columns
    if isinstance(result, RegressionEvaluation):
        return columns | {"target": ("float64", y[rows]), "prediction": ("float64", predicted)}
    labels, kind = _output_labels(result.classes)
    for name, own in ("label", y[rows]), ("prediction", predicted):
        columns[name] = kind, np.array(labels, object)[encode(own, result.classes)]
    chances = zip(labels, held_out["probabilities"].T, strict=True)
    return columns | {f"probability_{own}": ("float64", values) for own, values in chances}


def _output_labels(classes: np.ndarray) -> tuple[list[Any], str]:
    """The labels as Python values of one type, and that type's Arrow name."""
    labels = [plain(label) for label in classes]
    kinds = set(map(type, labels))
    if len(kinds) == 1 and (name := _LABEL_TYPES.get(kinds.pop())):
        return labels, name
    return list(map(str, labels)), "string"
