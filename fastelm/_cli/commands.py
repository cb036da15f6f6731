"""The commands that make a model, describe it and score rows with it."""

import textwrap
import warnings
from argparse import Namespace
from typing import Any

import fastelm
from fastelm import Model, kernels
from fastelm._api.batches import unchecked_note
from fastelm._api.inspection import (
    input_columns,
    missing_words,
    stale_warnings,
    target_column,
    with_date_formats,
    with_missing_words,
    with_target_column,
)
from fastelm._base.labels import plain
from fastelm._data.forward import ForwardInTime
from .columns import find_label, open_data
from .exits import UsageError
from .goals import aim, check_positive, moved, operating_point, positive_label
from .model_columns import open_for
from .output import check_file_output, check_output, show, shows_progress
from .scoring import output_labels, score
from .training import TrainingData, read_training
from .writers import check_format, open_writer

_PASSED_ON = (
    "n_hidden",
    "n_networks",
    "combine",
    "alpha",
    "random_state",
    "n_jobs",
    "dtype",
    "max_rows",
    "updatable",
)
_FORWARD_SPLITS, _SHOWN_IMPORTANCES, _WRITTEN_ROWS = 5, 10, 1 << 16
_KIND_TITLES = {
    "number": "Numbers",
    "category": "Categories",
    "datetime": "Dates",
    "time": "Times of day",
    "duration": "Durations",
    "empty": "Empty",
}


def fit(arguments: Namespace) -> None:
    check_positive(arguments)
    check_file_output(arguments.output, "a model", arguments.data)
    with open_data(arguments) as source:
        data = read_training(source, arguments)
        point = operating_point(arguments, data.classes)
        model = fastelm.fit(data.X, data.y, **_fit_options(arguments, data, arguments.method))
    model = with_missing_words(with_date_formats(model, data.date_formats), arguments.missing)
    model = with_target_column(model, data.target)
    if point:
        model = model.at_operating_point(**point)
    model.save(arguments.output)
    text, document = _describe(model)
    show(
        f"{_heading(source.name, data)}\n{text}\nSaved to {arguments.output}",
        {"model": arguments.output, "target": data.target, "rows": len(data.y)} | document,
        arguments.json,
    )


def evaluate(arguments: Namespace) -> None:
    check_positive(arguments)
    if arguments.output is not None:
        check_format(arguments.output)
        check_file_output(arguments.output, "a list of held-out predictions", arguments.data)
    methods = list(dict.fromkeys(arguments.method or [None]))
    with open_data(arguments) as source:
        data = read_training(source, arguments)
        options = _fit_options(arguments, data, methods if len(methods) > 1 else methods[0])
        options["operating_point"] = operating_point(arguments, data.classes)
        outer_cv = _splits(arguments.outer_cv, data, is_outer=True)
        result = fastelm.evaluate(data.X, data.y, outer_cv, arguments.n_repeats, **options)
    if arguments.output is not None:
        each = result.values() if isinstance(result, fastelm.Comparison) else [result]
        _write_held_out(arguments.output, list(each), data.y)
    show(f"{_heading(source.name, data)}\n{result}", result.to_dict(), arguments.json)


def predict(arguments: Namespace) -> None:
    if not (arguments.top or arguments.only_alerts or arguments.reasons):
        check_positive(arguments)
    to_file = arguments.output not in (None, "-")
    if to_file:
        check_format(arguments.output)
        check_output(arguments.output, arguments.data, arguments.model)
    elif arguments.json:
        raise UsageError("--json prints a summary, so the predictions need a file: add -o FILE.")
    model = moved(fastelm.load(arguments.model), arguments)
    positive = positive_label(arguments, model.classes.tolist())
    for note in [] if aim(arguments) else stale_warnings(model):
        warnings.warn(note, stacklevel=1)
    with open_for(model, arguments) as (model, source):
        counts = score(model, source, arguments, positive)
    if to_file and (arguments.json or not arguments.output.startswith("/dev/")):
        n_rows = sum(counts.values())
        tally = ", ".join(f"{count:,} of {label!r}" for label, count in counts.items())
        show(
            f"Wrote {n_rows:,} predictions to {arguments.output}: {tally}",
            {"output": arguments.output, "rows": n_rows, "predicted": counts},
            arguments.json,
        )


def inspect(arguments: Namespace) -> None:
    model = fastelm.load(arguments.model)
    text, document = _describe(model)
    if document["has_profile"]:
        document["importances"] = shares = model.importances
        ranked = sorted(shares, key=lambda name: -shares[name])[:_SHOWN_IMPORTANCES]
        listing = ", ".join(f"{name} {shares[name]:.1%}" for name in ranked)
        text += "\n" + textwrap.fill(f"Most important: {listing}", 100, subsequent_indent="  ")
    show(text, document, arguments.json)


def warmup(arguments: Namespace) -> None:
    folder = kernels.warm_up()
    if folder is None:
        raise OSError("no cache folder can be written to. Set NUMBA_CACHE_DIR to one that can.")
    show(f"The kernels are compiled and cached in {folder}", {"cache": folder}, arguments.json)


def _fit_options(arguments: Namespace, data: TrainingData, method: Any) -> dict[str, Any]:
    class_weight = arguments.class_weight
    if isinstance(class_weight, dict):
        class_weight = dict.fromkeys(data.classes, 1.0) | {
            find_label(text, data.classes, "--class-weight"): weight
            for text, weight in class_weight.items()
        }
    options = {name: getattr(arguments, name, None) for name in _PASSED_ON}
    options.update(method=method, class_weight=class_weight, progress=shows_progress())
    options.update(groups=data.groups, sample_weight=data.weights, cv=_splits(arguments.cv, data))
    return {name: value for name, value in options.items() if value is not None}


def _splits(count: int | None, data: TrainingData, is_outer: bool = False) -> Any:
    if data.times is None:
        return count
    return ForwardInTime(data.times, count or _FORWARD_SPLITS, is_outer)


def _write_held_out(path: str, evaluations: list[fastelm.Evaluation], y: Any) -> None:
    labels, label_type = output_labels(classes := evaluations[0].classes)
    written = dict(zip(classes.tolist(), labels, strict=True))
    types = {"method": "string", "split": "int64", "row": "int64"}
    types |= dict.fromkeys(("label", "prediction"), label_type)
    types |= {f"probability_{label}": "float64" for label in labels}
    with open_writer(path, types, all_or_nothing=False) as write:
        for result in evaluations:
            held_out = result.predictions or {}
            for start in range(0, len(held_out["row"]), _WRITTEN_ROWS):
                own = {name: v[start : start + _WRITTEN_ROWS] for name, v in held_out.items()}
                places = [[result.method] * len(own["row"]), own["split"].tolist()]
                places.append((own["row"] + 1).tolist())
                named = (
                    [written[x] for x in v.tolist()] for v in (y[own["row"]], own["predicted"])
                )
                write([*places, *named, *own["probabilities"].T.tolist()])


def _heading(name: str, data: TrainingData) -> str:
    order = "" if data.times is None else ", split forward in time"
    return f"{name}: {len(data.y):,} rows, target {data.target!r}{order}"


def _describe(model: Model) -> tuple[str, dict[str, Any]]:
    columns = input_columns(model)
    kinds = {name: column.kind for name, column in columns.items()}
    formats = {name: column.date_format for name, column in columns.items() if column.date_format}
    shown = {name: f"{name} ({format})" for name, format in formats.items()}
    lines = [str(model), str(model.report)]
    for kind, title in _KIND_TITLES.items():
        if names := [shown.get(name, name) for name in kinds if kinds[name] == kind]:
            listing = f"{title} ({len(names):,}): {', '.join(names)}"
            lines.append(textwrap.fill(listing, 100, max_lines=4, subsequent_indent="  "))
    if missing := missing_words(model):
        lines.append(f"Read as missing: {', '.join(map(repr, missing))}")
    if note := unchecked_note(model):
        lines.append(note)
    document = {
        "classes": [plain(label) for label in model.classes],
        "target": target_column(model),
        "n_features": model.n_features,
        "columns": kinds or None,
        "date_formats": formats,
        "missing": list(missing),
        "has_profile": note is None,
        "report": model.report.to_dict(),
    }
    return "\n".join(lines), document
