"""What each command does: read its files, call the library, and show or save the result."""

import os
import textwrap
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import fastelm
from fastelm import Model, MultiLabelModel, RegressionModel, kernels
from fastelm._api import inspection
from fastelm._api.explanation import show_value
from fastelm._api.inspection import unchecked_note
from fastelm._api.model import AnyModel
from fastelm._base import labels
from fastelm._base.errors import import_extra, warn
from fastelm._base.files import atomic_write, write_all
from fastelm._base.parameters import COSTS, RATES
from fastelm._data.spelling import tidy
from .arguments import FIT_OPTIONS, GOALS, given, refuse_flags
from .exits import UsageError
from .output import check_file_output, check_table_output, open_writer, show, shows_progress
from .predictions import write_held_out, write_predictions
from .rows import LabelUse, Rows, name_targets, open_data, read_for_fit, read_for_model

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
_CURVE_TYPES = {"column": "string", "value": "string", "contribution": "float64"}
_NOT_FOR_MODELS = ".csv", ".tsv", ".parquet", ".feather", ".xlsx", ".jsonl", ".onnx", ".html"
_REFIT = "A regressor has no threshold or probabilities to set: update it, or fit it again"


def fit(arguments: Namespace) -> None:
    check_file_output(arguments.output, "a model", arguments.data)
    rows = read_for_fit(arguments)
    point = _operating_point(arguments, rows.classes, len(rows.targets) > 1)
    train: Any = fastelm.fit_regressor if arguments.task == "regression" else fastelm.fit
    model = train(rows.X, rows.y, **_fit_options(arguments, rows))
    model = inspection.with_date_formats(model, rows.date_formats)
    model = inspection.with_missing_words(model, arguments.missing or ())
    if len(rows.targets) == 1:
        model = inspection.with_target_column(model, *rows.targets)
    if point:
        model = model.at_operating_point(**point)
    model.save(arguments.output)
    text, document = _describe(model)
    summary = {"model": arguments.output, "target": _as_json(rows.targets), "rows": rows.n_rows}
    show(f"{rows.heading}\n{text}\nSaved to {arguments.output}", summary | document, arguments.json)


def evaluate(arguments: Namespace) -> None:
    if arguments.output == "-":
        raise UsageError("a list of held-out predictions needs a file: give its name with -o.")
    if arguments.output is not None:
        check_table_output(arguments.output, [], arguments.data)
    rows = read_for_fit(arguments)
    options = _fit_options(arguments, rows) | given(arguments, ("task", "outer_cv", "n_repeats"))
    if methods := list(dict.fromkeys(arguments.method or [])):
        options["method"] = methods if len(methods) > 1 else methods[0]
    options["operating_point"] = _operating_point(arguments, rows.classes, len(rows.targets) > 1)
    result = fastelm.evaluate(rows.X, rows.y, **options)
    if arguments.output is not None:
        write_held_out(arguments.output, result, rows.y)
    text, document = _describe_results(result)
    show(f"{rows.heading}\n{text}", document, arguments.json)


def predict(arguments: Namespace) -> None:
    if to_file := arguments.output not in (None, "-"):
        check_table_output(arguments.output, arguments.id or [], arguments.data, arguments.model)
    elif arguments.json:
        raise UsageError("--json prints a summary, so the predictions need a file: add -o FILE.")
    model = _moved(_load(arguments), arguments)
    for note in [] if given(arguments, GOALS) else inspection.stale_warnings(model):
        warn(note)
    with open_data(arguments, model) as source:
        n_rows, counts = write_predictions(model, source, arguments, _positive(model, arguments))
    if to_file and (arguments.json or not arguments.output.startswith("/dev/")):
        tally = ", ".join(f"{count:,} of {label!r}" for label, count in counts.items())
        show(
            f"Wrote {n_rows:,} predictions to {arguments.output}{': ' * bool(tally)}{tally}",
            {"output": arguments.output, "rows": n_rows, "predicted": counts},
            arguments.json,
        )


def assess(arguments: Namespace) -> None:
    model, rows, options = _prepare_to_measure(arguments, "needed")
    text, document = _describe_results(model.assess(rows.X, rows.y, **options))
    show(f"{rows.heading}\n{text}", document, arguments.json)


def check(arguments: Namespace) -> None:
    rows = read_for_model(model := _load(arguments), arguments, "unused")
    result = model.check(rows.X, n_jobs=arguments.n_jobs)
    show(f"{rows.name}: {result}", result.to_dict(), arguments.json)
    if arguments.strict and result.has_drifted:
        raise ValueError(f"{rows.name} differs from the training rows.")


def report(arguments: Namespace) -> None:
    inputs = arguments.data, arguments.model
    check_file_output(arguments.output, "a page", *inputs, suffixes=(".html", ".htm"))
    for library in "jinja2", "matplotlib":
        import_extra(library, "plot")
    from fastelm._api.review import review
    from .report import render

    model, rows, options = _prepare_to_measure(arguments, "optional")
    if rows.y is None and arguments.by is not None:
        raise ValueError(f"--by needs labels, and {rows.name} gives none.")
    result = review(model, rows.X, rows.y, **options)
    page = render(result, model, arguments.model, rows, arguments.by)
    with atomic_write(arguments.output) as file:
        write_all(file, page.encode("utf-8", "backslashreplace"))
    document = {"output": arguments.output, "rows": rows.n_rows, "target": _as_json(rows.targets)}
    show(f"{rows.heading}\nWrote {arguments.output}", document, arguments.json)


def recalibrate(arguments: Namespace) -> None:
    _check_model_output(arguments)
    if not isinstance(old := _load(arguments), Model):
        advice = "Call its recalibrate in Python" if isinstance(old, MultiLabelModel) else _REFIT
        raise ValueError(f"{arguments.model} doesn't predict one column of classes. {advice}.")
    rows, rate = read_for_model(old, arguments, "optional"), given(arguments, GOALS)
    if rows.y is None and "flag_rate" not in (rate or inspection.goal_arguments(old) or {}):
        raise ValueError(
            f"{rows.name} gives no labels, and without them only a flag rate can be set. Name "
            "their column with --target, or pass --flag-rate."
        )
    # The model's own goal may be out of reach on these rows, and is about to be replaced.
    model = inspection.without_goal(old) if rate else old
    model = model.recalibrate(rows.X, rows.y, n_jobs=arguments.n_jobs, **rows.options)
    _warn_of_switch(old, model := _moved(model, arguments), arguments)
    _save(model, rows, arguments)


def update(arguments: Namespace) -> None:
    _check_model_output(arguments)
    if not (model := _load(arguments)).updatable:
        raise ValueError(f"{arguments.model} can't be updated. Fit it with --updatable.")
    rows = read_for_model(model, arguments, "needed")
    options = rows.options | given(arguments, ("forgetting", "n_jobs"))
    _save(model.update(rows.X, rows.y, **options), rows, arguments)


def export(arguments: Namespace) -> None:
    check_file_output(arguments.output, "a graph", arguments.model, suffixes=(".onnx",))
    model = _moved(fastelm.load(arguments.model), arguments)
    model.to_onnx(
        arguments.output,
        confidence=arguments.confidence if isinstance(model, RegressionModel) else None,
    )
    show(f"Wrote {arguments.output}", {"output": arguments.output}, arguments.json)


def curves(arguments: Namespace) -> None:
    if (path := None if arguments.output == "-" else arguments.output) is not None:
        check_table_output(path, [], arguments.model, own_names=list(_CURVE_TYPES))
    elif arguments.json:
        raise UsageError("--json prints a summary, so the curves need a file: add -o FILE.")
    if isinstance(model := fastelm.load(arguments.model), MultiLabelModel):
        raise ValueError(f"{arguments.model} has several labels. Call each one's curves in Python.")
    names, values, sizes = model.curves().values()
    names = ["(base)", *map(str, names[1:])]
    values = ["(missing)" if own is None else show_value(own) for own in values]
    values[0] = values[0] if isinstance(model, Model) else None
    with open_writer(path, _CURVE_TYPES, all_or_nothing=False) as write:
        write([names, values, sizes])
    if path:
        show(f"Wrote {path}", {"output": path}, arguments.json)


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


def _fit_options(arguments: Namespace, rows: Rows) -> dict[str, Any]:
    options = given(arguments, (*FIT_OPTIONS, "method", "updatable", "n_jobs"))
    if isinstance(weights := arguments.class_weight, dict):
        options["class_weight"] = dict.fromkeys(rows.classes, 1.0) | {
            _find_class(text, rows.classes, "--class-weight"): own for text, own in weights.items()
        }
    return options | rows.options | {"progress": shows_progress()}


def _load(arguments: Namespace) -> Any:
    """The saved model, with any further words of --missing."""
    model = fastelm.load(arguments.model)
    words = [*inspection.missing_words(model), *(arguments.missing or ())]
    return inspection.with_missing_words(model, words)


def _prepare_to_measure(arguments: Namespace, use: LabelUse) -> tuple[Any, Rows, dict[str, Any]]:
    """The model, the rows, and the other arguments of `assess`."""
    model = _moved(_load(arguments), arguments)
    rows = read_for_model(model, arguments, use)
    options = dict.fromkeys(("by", "sample_weight")) | rows.options
    options |= dict(period=arguments.period, n_jobs=arguments.n_jobs)
    if isinstance(model, Model):
        options["positive"] = _positive(model, arguments)
    elif rows.is_guessed:  # a wrong guess at classes fails, but any numbers pass
        guess = f"The model doesn't know its columns of y, so the {name_targets(rows.targets)}"
        warn(f"{guess} is a guess. Give --target.")
    return model, rows, options


def _operating_point(
    arguments: Namespace, classes: Sequence[Any], has_labels: bool
) -> dict[str, Any] | None:
    """The arguments of `at_operating_point`, or None. For regression, `classes` is empty."""
    if not classes:
        refuse_flags(arguments, (*GOALS, "positive"), "regression")
        if arguments.command not in ("predict", "export"):
            refuse_flags(arguments, ["confidence"], "regression, except in predict and export")
        return None
    refuse_flags(arguments, ["exposure"], "classes")
    if has_labels:
        refuse_flags(arguments, ("positive", *COSTS), "several labels")
    if not given(arguments, RATES):
        refuse_flags(arguments, ["confidence"], "classes, unless you also give the goal")
    point = given(arguments, (*RATES, *COSTS, "confidence"))
    if point and arguments.positive is not None:
        point["positive"] = _find_class(arguments.positive, classes, "--positive")
    return point or None


def _moved(model: Any, arguments: Namespace) -> Any:
    """The model at the operating point of the flags, or as it is if they give none."""
    has_labels = isinstance(model, MultiLabelModel)
    classes = model.classes.tolist() if isinstance(model, Model) else [0, 1] if has_labels else []
    if not (point := _operating_point(arguments, classes, has_labels)):
        return model
    moved = model.at_operating_point(**point)
    if not has_labels:
        _warn_of_switch(model, moved, arguments)
    return moved


def _warn_of_switch(before: Model, after: Model, arguments: Namespace) -> None:
    old, new = (
        labels.show(own.classes[[inspection.positive_position(own, None)]])
        for own in (before, after)
    )
    if arguments.positive is None and old != new:
        message = f"The model flags class {old}, but this rate is for the rarest, {new}."
        warn(f"{message} Name the class with --positive.")


def _positive(model: Any, arguments: Namespace) -> Any:
    """The class of --positive, which `_moved` has refused for any other kind of model."""
    text = arguments.positive
    return None if text is None else _find_class(text, model.classes.tolist(), "--positive")


def _find_class(text: str, classes: Sequence[Any], flag: str) -> Any:
    """The class that is written as `text`: a model's labels may be numbers or booleans."""
    for label in classes:
        spellings = (str(label), str(label).lower(), f"{label:.0f}" if type(label) is float else "")
        if tidy(text) in ([tidy(label)] if isinstance(label, str) else spellings):
            return label
    listing = ", ".join(map(str, classes[:20]))
    raise ValueError(f"{flag} names {text!r}, which is not one of the classes: {listing}.")


def _check_model_output(arguments: Namespace) -> None:
    if (suffix := os.path.splitext(arguments.output)[1].lower()) in _NOT_FOR_MODELS:
        raise UsageError(f"a model can't be written as {suffix}. Use a name such as fraud.model.")
    check_file_output(arguments.output, "a model", arguments.data)


def _save(model: Any, rows: Rows, arguments: Namespace) -> None:
    """For a model that has learnt from further rows."""
    targets = _as_json(rows.targets)
    if rows.is_guessed:
        guess = f"The model doesn't know its labels' column, and {targets!r} is a guess"
        if os.path.isfile(arguments.output) and os.path.samefile(arguments.output, arguments.model):
            raise UsageError(f"{guess}. To replace the model, name the column with --target.")
        warn(f"{guess}. Name it with --target.")
    model.save(arguments.output)
    lines = [rows.heading, f"Saved to {arguments.output}"]
    if not isinstance(model, MultiLabelModel) and (point := model.report.operating_point):
        lines.insert(1, f"Operating point: {point}")
    summary = {"model": arguments.output, "target": targets, "rows": rows.n_rows}
    show("\n".join(lines), summary | _describe_reports(model)[1], arguments.json)


def _describe(model: AnyModel) -> tuple[str, dict[str, Any]]:
    """As text, and for JSON."""
    columns = inspection.input_columns(model)
    kinds = {name: column.kind for name, column in columns.items()}
    formats = {name: column.date_format for name, column in columns.items() if column.date_format}
    shown = {name: f"{name} ({format})" for name, format in formats.items()}
    text, reports = _describe_reports(model)
    lines = [str(model), text]
    for kind, title in _KIND_TITLES.items():
        if names := [shown.get(name, name) for name in kinds if kinds[name] == kind]:
            listing = f"{title} ({len(names):,}): {', '.join(names)}"
            lines.append(textwrap.fill(listing, 100, max_lines=4, subsequent_indent="  "))
    if missing := inspection.missing_words(model):
        lines.append(f"Read as missing: {', '.join(map(repr, missing))}")
    if note := unchecked_note(model):
        lines.append(note)
    document = {
        "target": _as_json(inspection.target_columns(model)),
        "n_features": model.n_features,
        "columns": kinds or None,
        "date_formats": formats,
        "missing": list(missing),
        "has_profile": note is None,
        "task": "classification" if isinstance(model, Model | MultiLabelModel) else "regression",
    }
    if isinstance(model, Model):
        document["classes"] = list(map(labels.plain, model.classes))
    elif isinstance(model, MultiLabelModel):
        document["labels"] = list(model.labels)
    return "\n".join(lines), document | reports


def _describe_reports(model: AnyModel) -> tuple[str, dict[str, Any]]:
    if isinstance(model, MultiLabelModel):
        text, reports = _describe_results(
            {label: own.report for label, own in model.models.items()}
        )
        return text, {"reports": reports}
    return str(model.report), {"report": model.report.to_dict()}


def _describe_results(result: Any) -> tuple[str, dict[str, Any]]:
    """With several labels, `result` is a dict of each one's."""
    if not isinstance(result, dict):
        return str(result), result.to_dict()
    text = "\n\n".join(f"Label {label!r}\n{own}" for label, own in result.items())
    return text, {str(label): own.to_dict() for label, own in result.items()}


def _as_json(columns: list[str]) -> Any:
    """One name, a list of several, or null."""
    return columns[0] if len(columns) == 1 else columns or None
