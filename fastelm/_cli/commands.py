"""The commands that make a model, describe it and score rows with it."""

import textwrap
import warnings
from argparse import Namespace
from typing import Any

import fastelm
from fastelm import Model, MultiLabelModel, kernels
from fastelm._api.batches import unchecked_note
from fastelm._api.inspection import (
    input_columns,
    missing_words,
    stale_warnings,
    target_columns,
    with_date_formats,
    with_missing_words,
    with_target_column,
)
from fastelm._api.load import AnyModel
from fastelm._base.labels import plain
from .columns import find_label, open_data
from .exits import UsageError
from .goals import aim, check_positive, moved, operating_point
from .held_out import describe_results, write_held_out
from .model_columns import open_for
from .output import check_file_output, show, shows_progress
from .scoring import score
from .targets import as_json, name_targets
from .training import TrainingData, read_training
from .writers import check_table_output

_PASSED_ON = (
    "n_hidden",
    "n_networks",
    "activation",
    "combine",
    "alpha",
    "random_state",
    "n_jobs",
    "dtype",
    "max_rows",
    "updatable",
)
_SHOWN_IMPORTANCES = 10
_KIND_TITLES = {
    "number": "Numbers",
    "category": "Categories",
    "datetime": "Dates",
    "time": "Times of day",
    "duration": "Durations",
    "empty": "Empty",
    "left out": "Left out",
}


def fit(arguments: Namespace) -> None:
    check_positive(arguments)
    check_file_output(arguments.output, "a model", arguments.data)
    with open_data(arguments) as source:
        data = read_training(source, arguments)
        point = operating_point(arguments, data.classes, len(data.targets))
        train: Any = fastelm.fit_regressor if arguments.task == "regression" else fastelm.fit
        model = train(data.X, data.y, **_fit_options(arguments, data, arguments.method))
    model = with_missing_words(with_date_formats(model, data.date_formats), arguments.missing)
    if len(data.targets) == 1:
        model = with_target_column(model, *data.targets)
    if point:
        model = model.at_operating_point(**point)
    model.save(arguments.output)
    text, document = _describe(model)
    show(
        f"{_heading(source.name, data)}\n{text}\nSaved to {arguments.output}",
        {"model": arguments.output, "target": as_json(data.targets), "rows": data.y.shape[0]}
        | document,
        arguments.json,
    )


def evaluate(arguments: Namespace) -> None:
    check_positive(arguments)
    if arguments.output == "-":
        raise UsageError("a list of held-out predictions needs a file: give its name with -o.")
    if arguments.output is not None:
        check_table_output(arguments.output, [], arguments.data)
    methods = list(dict.fromkeys(arguments.method or [None]))
    with open_data(arguments) as source:
        data = read_training(source, arguments)
        options = _fit_options(arguments, data, methods if len(methods) > 1 else methods[0])
        options["operating_point"] = operating_point(arguments, data.classes, len(data.targets))
        options["task"] = arguments.task
        result = fastelm.evaluate(
            data.X, data.y, arguments.outer_cv, arguments.n_repeats, **options
        )
    if arguments.output is not None:
        write_held_out(arguments.output, result, data.y)
    text, document = describe_results(result)
    show(f"{_heading(source.name, data)}\n{text}", document, arguments.json)


def predict(arguments: Namespace) -> None:
    if not (arguments.top or arguments.only_alerts or arguments.reasons):
        check_positive(arguments)
    to_file = arguments.output not in (None, "-")
    if to_file:
        check_table_output(arguments.output, arguments.id, arguments.data, arguments.model)
    elif arguments.json:
        raise UsageError("--json prints a summary, so the predictions need a file: add -o FILE.")
    model = moved(fastelm.load(arguments.model), arguments)
    for note in [] if aim(arguments) else stale_warnings(model):
        warnings.warn(note, stacklevel=1)
    with open_for(model, arguments) as (model, source):
        n_rows, counts = score(model, source, arguments)
    if to_file and (arguments.json or not arguments.output.startswith("/dev/")):
        tally = ", ".join(f"{count:,} of {label!r}" for label, count in counts.items())
        show(
            f"Wrote {n_rows:,} predictions to {arguments.output}{': ' * bool(tally)}{tally}",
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
    folder = kernels.warm_up(arguments.activation or [])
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
    options.update(groups=data.groups, sample_weight=data.weights, cv=arguments.cv, time=data.times)
    return {name: value for name, value in options.items() if value is not None}


def _heading(name: str, data: TrainingData) -> str:
    order = "" if data.times is None else ", split forward in time"
    return f"{name}: {data.y.shape[0]:,} rows, {name_targets(data.targets)}{order}"


def _describe(model: AnyModel) -> tuple[str, dict[str, Any]]:
    columns = input_columns(model)
    kinds = {name: column.kind for name, column in columns.items()}
    formats = {name: column.date_format for name, column in columns.items() if column.date_format}
    shown = {name: f"{name} ({format})" for name, format in formats.items()}
    text, predicted = _describe_fit(model)
    lines = [str(model), text]
    for kind, title in _KIND_TITLES.items():
        if names := [shown.get(name, name) for name in kinds if kinds[name] == kind]:
            listing = f"{title} ({len(names):,}): {', '.join(names)}"
            lines.append(textwrap.fill(listing, 100, max_lines=4, subsequent_indent="  "))
    if missing := missing_words(model):
        lines.append(f"Read as missing: {', '.join(map(repr, missing))}")
    if note := unchecked_note(model):
        lines.append(note)
    document = {
        "target": as_json(target_columns(model)),
        "n_features": model.n_features,
        "columns": kinds or None,
        "date_formats": formats,
        "missing": list(missing),
        "has_profile": note is None,
    }
    return "\n".join(lines), document | predicted


def _describe_fit(model: AnyModel) -> tuple[str, dict[str, Any]]:
    if isinstance(model, MultiLabelModel):
        text, reports = describe_results({label: own.report for label, own in model.models.items()})
        return text, {"task": "classification", "labels": list(model.labels), "reports": reports}
    document: dict[str, Any] = {"task": "regression"}
    if isinstance(model, Model):
        document = {"task": "classification", "classes": list(map(plain, model.classes))}
    return str(model.report), document | {"report": model.report.to_dict()}
