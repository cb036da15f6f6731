"""The commands that take a saved model through its later life."""

import os
import warnings
from argparse import Namespace
from typing import Any

import fastelm
from fastelm import Model, MultiLabelModel
from fastelm._api.inspection import goal_arguments, without_goal
from fastelm._base.errors import import_extra
from fastelm._base.files import atomic_write, write_all
from .exits import UsageError
from .goals import aim, check_positive, moved, positive_label, warn_of_switch
from .held_out import describe_results
from .output import check_file_output, show
from .rows import Rows, read_rows
from .targets import as_json

_NOT_FOR_MODELS = ".csv", ".tsv", ".parquet", ".feather", ".xlsx", ".jsonl", ".onnx", ".html"
_REFIT = "A regressor has no threshold or probabilities to set: update it, or fit it again"


def assess(arguments: Namespace) -> None:
    _check_period(arguments)
    with read_rows(moved(fastelm.load(arguments.model), arguments), arguments, "needed") as rows:
        result = rows.model.assess(rows.X, rows.y, **_assessing(rows, arguments))
    text, document = describe_results(result)
    show(f"{rows.heading}\n{text}", document, arguments.json)


def check(arguments: Namespace) -> None:
    with read_rows(fastelm.load(arguments.model), arguments, "unused") as rows:
        result = rows.model.check(rows.X, n_jobs=arguments.n_jobs)
    show(f"{rows.name}: {result}", result.to_dict(), arguments.json)
    if arguments.strict and result.has_drifted:
        raise ValueError(f"{rows.name} differs from the training rows.")


def recalibrate(arguments: Namespace) -> None:
    check_positive(arguments)
    _check_model_output(arguments)
    if not isinstance(model := fastelm.load(arguments.model), Model):
        advice = "Call its recalibrate in Python" if isinstance(model, MultiLabelModel) else _REFIT
        raise ValueError(f"{arguments.model} doesn't predict one column of classes. {advice}.")
    with read_rows(model, arguments, "optional") as rows:
        goal = aim(arguments) or goal_arguments(model) or {}
        if rows.y is None and "flag_rate" not in goal:
            raise ValueError(
                f"{rows.name} gives no labels, and without them only a flag rate can be set. Name "
                "their column with --target, or pass --flag-rate."
            )
        # The model's own goal may be out of reach on these rows, and is about to be replaced.
        model = without_goal(rows.model) if aim(arguments) else rows.model
        model = model.recalibrate(
            rows.X, rows.y, sample_weight=rows.weights, n_jobs=arguments.n_jobs
        )
    warn_of_switch(rows.model, model := moved(model, arguments), arguments)
    _save(model, rows, arguments)


def update(arguments: Namespace) -> None:
    _check_model_output(arguments)
    if not (model := fastelm.load(arguments.model)).updatable:
        raise ValueError(f"{arguments.model} can't be updated. Fit it with --updatable.")
    with read_rows(model, arguments, "needed") as rows:
        options = dict(forgetting=arguments.forgetting, n_jobs=arguments.n_jobs)
        model = rows.model.update(rows.X, rows.y, sample_weight=rows.weights, **options)
    _save(model, rows, arguments)


def export(arguments: Namespace) -> None:
    check_positive(arguments)
    check_file_output(arguments.output, "a graph", arguments.model, suffixes=(".onnx",))
    moved(fastelm.load(arguments.model), arguments).to_onnx(arguments.output)
    show(f"Wrote {arguments.output}", {"output": arguments.output}, arguments.json)


def report(arguments: Namespace) -> None:
    _check_period(arguments)
    inputs = arguments.data, arguments.model
    check_file_output(arguments.output, "a page", *inputs, suffixes=(".html", ".htm"))
    for library in "jinja2", "matplotlib":
        import_extra(library, "plot")
    from fastelm._api.review import review
    from .page import render

    model = fastelm.load(arguments.model)
    with read_rows(moved(model, arguments), arguments, "optional") as rows:
        if rows.y is None and rows.segments is not None:
            raise ValueError(f"--by needs labels, and {rows.name} gives none.")
        result = review(rows.model, rows.X, rows.y, **_assessing(rows, arguments))
    page = render(rows, arguments.model, arguments.by, result)
    with atomic_write(arguments.output) as file:
        write_all(file, page.encode("utf-8", "backslashreplace"))
    document = {"output": arguments.output, "rows": rows.n_rows, "target": as_json(rows.targets)}
    show(f"{rows.heading}\nWrote {arguments.output}", document, arguments.json)


def _check_period(arguments: Namespace) -> None:
    if arguments.period and arguments.by is None:
        raise UsageError("--period needs --by, to name the column of dates.")


def _check_model_output(arguments: Namespace) -> None:
    if (suffix := os.path.splitext(arguments.output)[1].lower()) in _NOT_FOR_MODELS:
        raise UsageError(f"a model can't be written as {suffix}. Use a name such as fraud.model.")
    check_file_output(arguments.output, "a model", arguments.data)


def _assessing(rows: Rows, arguments: Namespace) -> dict[str, Any]:
    options = dict(by=rows.segments, period=arguments.period, sample_weight=rows.weights)
    if isinstance(rows.model, Model):
        options["positive"] = positive_label(arguments, rows.model.classes.tolist())
    return options | dict(n_jobs=arguments.n_jobs)


def _save(model: Any, rows: Rows, arguments: Namespace) -> None:
    if rows.is_guessed:
        names = as_json(rows.targets)
        guess = f"The model doesn't know its labels' column, and {names!r} is a guess"
        if os.path.isfile(arguments.output) and os.path.samefile(arguments.output, arguments.model):
            raise UsageError(f"{guess}. To replace the model, name the column with --target.")
        warnings.warn(f"{guess}. Name it with --target.", stacklevel=1)
    model.save(arguments.output)
    lines = [rows.heading, f"Saved to {arguments.output}"]
    document = {"model": arguments.output, "target": as_json(rows.targets), "rows": rows.n_rows}
    if isinstance(model, MultiLabelModel):
        reports = {str(label): own.report.to_dict() for label, own in model.models.items()}
        return show("\n".join(lines), document | {"reports": reports}, arguments.json)
    if point := model.report.operating_point:
        lines.insert(1, f"Operating point: {point}")
    show("\n".join(lines), document | {"report": model.report.to_dict()}, arguments.json)
