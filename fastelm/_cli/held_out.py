"""Show the results of `evaluate`, and write its held-out predictions."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from fastelm import Comparison, Evaluation, RegressionEvaluation
from fastelm._base.labels import encode
from fastelm._rows.targets import NamedColumns
from .scoring import output_labels
from .writers import open_writer

_BLOCK_ROWS = 1 << 16
_Columns = dict[str, tuple[str, np.ndarray]]  # by name: the Arrow type, and the values


def describe_results(result: Any) -> tuple[str, dict[str, Any]]:
    """As text and for JSON. With several labels, `result` is a dict of each one's."""
    if not isinstance(result, dict):
        return str(result), result.to_dict()
    text = "\n\n".join(f"Label {label!r}\n{own}" for label, own in result.items())
    return text, {str(label): own.to_dict() for label, own in result.items()}


def write_held_out(path: str, result: Any, y: Any) -> None:
    """A row for each method and test row; with several labels, for each of those too."""
    blocks = _blocks(result, y)
    first = next(blocks)
    types = {name: kind for name, (kind, _) in first.items()}
    with open_writer(path, types, all_or_nothing=False) as write:
        for block in chain([first], blocks):
            write([values.tolist() for _, values in block.values()])


def _blocks(result: Any, y: Any) -> Iterator[_Columns]:
    by_label = isinstance(result, dict)
    for at, (label, results) in enumerate(result.items() if by_label else [(None, result)]):
        truth = y.values[:, at] if by_label else y
        for own in results.values() if isinstance(results, Comparison) else [results]:
            held_out = own.predictions or {}
            for start in range(0, len(held_out["row"]), _BLOCK_ROWS):
                block = {name: v[start : start + _BLOCK_ROWS] for name, v in held_out.items()}
                yield _columns(own, block, truth, label)


def _columns(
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
    labels, kind = output_labels(result.classes)
    for name, own in ("label", y[rows]), ("prediction", predicted):
        columns[name] = kind, np.array(labels, object)[encode(own, result.classes)]
    chances = zip(labels, held_out["probabilities"].T, strict=True)
    return columns | {f"probability_{own}": ("float64", values) for own, values in chances}
