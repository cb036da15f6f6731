"""The commands and their flags."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from fastelm import __version__
from fastelm._api.fit import check_methods
from fastelm._base.errors import ParameterError
from fastelm._base.parameters import (
    ACTIVATION_NAMES,
    CHECKS,
    COMBINES,
    DTYPES,
    METHOD_NAMES,
    PERIODS,
    PRIORS,
    TASKS,
    check,
)
from fastelm._data.spelling import tidy
from . import flags
from .exits import Exit

_EXAMPLES = """examples:
  fastelm evaluate keel:yeast5
  fastelm fit history.csv --target fraud --ignore note -o fraud.model
  fastelm predict fraud.model today.csv --id payment --flag-rate 0.01 -o scores.csv
  fastelm fit sales.csv --task regression --target price -o price.model
  fastelm report fraud.model june.csv -o report.html

exit codes:
  0 done, 2 wrong flags, 3 unusable data or model, 4 a file can't be opened or written,
  5 an extra is not installed or the kernels can't run, 6 out of memory,
  129 hung up, 130 interrupted, 141 output closed, 143 terminated

Run `fastelm COMMAND --help` for a command's flags."""
_DATA_HELP = (
    "a CSV, TSV, .xlsx, JSON Lines, Parquet, Feather, KEEL or ARFF file; a folder of Parquet "
    "parts; keel:NAME; or - for standard input"
)


class _Once(argparse.Action):
    """Stores a flag's one value. argparse's own action lets a second replace it in silence."""

    is_given = False

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if self.is_given and (earlier := getattr(namespace, self.dest)) != value:
            parser.error(f"{flag} takes one value, but is given both {earlier!r} and {value!r}.")
        self.is_given = True
        setattr(namespace, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation in someone's script would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        self.exit(Exit.USAGE, f"fastelm: error: {message}\nSee `{self.prog} --help`.\n")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="fastelm",
        description="Classification and regression with ensembles of extreme learning machines.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"fastelm {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    words = sys.argv[1:] if argv is None else argv
    for name, summary, add_flags in (
        ("fit", "train a model and save it", _add_fit),
        ("predict", "score rows with a saved model", _add_predict),
        ("evaluate", "measure scores on held-out rows", _add_evaluate),
        ("assess", "measure a saved model on labelled rows", _add_assess),
        ("check", "compare rows with a model's training rows", _add_check),
        ("report", "write a page on a model for a reviewer", _add_report),
        (
            "recalibrate",
            "set a model's probabilities and threshold on recent rows",
            _add_recalibrate,
        ),
        ("update", "teach an updatable model more rows", _add_update),
        ("export", "write a model as an ONNX graph", _add_export),
        ("inspect", "describe a saved model", _add_model),
        ("warmup", "compile the kernels now, so that later runs start quickly", _add_warmup),
    ):
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if name in words:  # the other commands' flags would take 10 ms to build
            add_flags(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    arguments = parser.parse_args(argv)
    try:  # before any file is read. Methods and activations were checked, and may be lists.
        for name, value in vars(arguments).items():
            if name in CHECKS and name not in ("method", "activation") and value is not None:
                check(name, value)
        if hasattr(arguments, "method"):
            methods = arguments.method or "auto"
            names = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
            check_methods(names, {"updatable": False, **vars(arguments)})
    except ParameterError as error:
        commands.choices[arguments.command].error(flags.with_flags(error))
    return arguments


def _add(group: Any, name: str, metavar: str | None, purpose: str, **options: Any) -> None:
    """A flag whose value is stored under `name`, which is the library's parameter if it has one."""
    shown = {} if metavar is None else {"metavar": metavar}
    group.add_argument(flags.flag(name), dest=name, help=purpose, **shown, **options)


def _add_output(command: Any, metavar: str, purpose: str, required: bool = True) -> None:
    command.add_argument("-o", "--output", required=required, metavar=metavar, help=purpose)


def _add_columns(group: Any, name: str, purpose: str) -> None:
    _add(group, name, "COLUMN[,COLUMN]", purpose, action="append", default=[])


def _add_dates(group: Any, purpose: str) -> None:
    purpose += ", in ISO 8601 or in a strptime format such as %%d/%%m/%%Y (may be repeated)"
    _add(group, "date", "COLUMN[=FORMAT]", purpose, action="append", default=[])
    _add(group, "date_format", "FORMAT", "for each --date column that has no format of its own")


def _add_fit(command: argparse.ArgumentParser) -> None:
    command.add_argument("data", metavar="DATA", help=_DATA_HELP)
    _add_output(command, "MODEL", "the file to write")
    purpose = "keep what `fastelm update` needs; the method auto is then balanced"
    _add(command, "updatable", None, purpose, action="store_true")
    _add_training(command, None, "default: auto", choices=METHOD_NAMES)
    _add_operating_point(command)
    _add_running(command)


def _add_evaluate(command: argparse.ArgumentParser) -> None:
    command.add_argument("data", metavar="DATA", help=_DATA_HELP)
    _add(command, "outer_cv", "N", "held-out folds (default: 5)", type=int, default=5)
    _add(command, "n_repeats", "N", "fresh splits (default: 1)", type=int, default=1)
    _add_output(
        command, "FILE", "a .csv, .tsv or .parquet file for the held-out predictions", False
    )
    purpose = f"{', '.join(METHOD_NAMES)} (default: auto); several are compared"
    listing = partial(flags.methods, METHOD_NAMES)
    _add_training(command, "NAME[,NAME]", purpose, type=listing, action="extend")
    _add_operating_point(command)
    _add_running(command)


def _add_model(command: argparse.ArgumentParser) -> None:
    purpose = "a model file, from `fastelm fit` or Model.save"
    command.add_argument("model", metavar="MODEL", help=purpose)


def _add_predict(command: argparse.ArgumentParser) -> None:
    _add_model_and_data(command, "columns to copy into the output")
    purpose = "a .csv, .tsv or .parquet file to write (default: CSV on standard output)"
    _add_output(command, "FILE", purpose, required=False)
    purpose = "observed: probabilities at the real prevalence (default); "
    purpose += "decision: reweighted, so that the likeliest class is the prediction"
    _add(command, "prior", None, purpose, choices=PRIORS)
    purpose = "if the rows differ from the training rows, fail and write nothing"
    _add(command, "strict", None, purpose, action="store_true")
    purpose = "add the N columns that speak most for each prediction; "
    purpose += "with --top or --positive, for the positive class"
    _add(command, "reasons", "N", purpose, type=int)
    _add(command, "top", "N", "write only the N likeliest positive rows, best first", type=int)
    _add(command, "only_alerts", None, "write only the rows that are flagged", action="store_true")
    _add_operating_point(command)
    _add_running(command)


def _add_model_and_data(
    command: argparse.ArgumentParser, of_ids: str = "columns that identify a row"
) -> None:
    _add_model(command)
    command.add_argument("data", metavar="DATA", help=_DATA_HELP)
    _add_columns(command, "id", of_ids)
    _add_columns(command, "ignore", "columns to skip, if the model has no column names")
    _add_dates(command, "a date column that is not written as it was for fit")


def _add_labels(command: argparse.ArgumentParser, optional: bool = False) -> None:
    group = command.add_mutually_exclusive_group()
    purpose = "the labels (default: those of the fit, or else the last column with no other use)"
    _add(group, "target", "COLUMN[,COLUMN]", purpose, action="append")
    if optional:
        _add(group, "unlabelled", None, "use no labels, even if DATA has them", action="store_true")
    _add(command, "weight", "COLUMN", "each row's weight")


def _add_assess(command: argparse.ArgumentParser, optional_labels: bool = False) -> None:
    _add_model_and_data(command)
    _add_labels(command, optional_labels)
    _add(command, "by", "COLUMN", "also measure the rows of each value here")
    _add(command, "period", None, "group the dates of --by", choices=PERIODS)
    _add_operating_point(command)
    _add_running(command)


def _add_check(command: argparse.ArgumentParser) -> None:
    _add_model_and_data(command)
    purpose = "exit with code 3 if a column, the scores or the alerts have moved"
    _add(command, "strict", None, purpose, action="store_true")
    _add_running(command)


def _add_report(command: argparse.ArgumentParser) -> None:
    _add_output(command, "PAGE", "the .html file to write")
    _add_assess(command, optional_labels=True)


def _add_recalibrate(command: argparse.ArgumentParser) -> None:
    _add_model_and_data(command)
    _add_output(command, "MODEL", "the file to write, which may be the model's own")
    _add_labels(command, optional=True)
    _add_operating_point(command)
    _add_running(command)


def _add_update(command: argparse.ArgumentParser) -> None:
    _add_model_and_data(command)
    _add_output(command, "MODEL", "the file to write, which may be the model's own")
    _add_labels(command)
    purpose = "first multiply the weight of all earlier rows by this (default: 1)"
    _add(command, "forgetting", "SHARE", purpose, type=flags.share, default=1.0)
    _add_running(command)


def _add_export(command: argparse.ArgumentParser) -> None:
    _add_model(command)
    _add_output(command, "GRAPH", "the .onnx file to write")
    _add_operating_point(command)


def _add_warmup(command: argparse.ArgumentParser) -> None:
    purpose = "compile for this one too (may be repeated)"
    _add(command, "activation", None, purpose, choices=ACTIVATION_NAMES, action="append")


def _add_training(command: argparse.ArgumentParser, *method: Any, **options: Any) -> None:
    """The arguments after `command` are those of `_add`, for `--method`."""
    group = command.add_argument_group("columns")
    purpose = "what to predict (default: the declared output, or the last column). Several are "
    purpose += "labels of 0 or 1, or numbers for regression"
    _add(group, "target", "COLUMN[,COLUMN]", purpose, action="append")
    splits = group.add_mutually_exclusive_group()
    _add(splits, "group", "COLUMN", "rows with one value here are never split across folds")
    purpose = "dates or numbers: every split then trains on earlier rows than it tests"
    _add(splits, "time", "COLUMN[=FORMAT]", purpose)
    _add(group, "weight", "COLUMN", "each row's weight")
    _add_columns(group, "ignore", "columns that are not features")
    _add_columns(group, "id", "columns that identify a row, and so are not features")
    _add_columns(group, "categorical", "columns to take as categories, whatever they look like")
    _add_dates(group, "a column of dates or times whose format its values don't show")

    add = partial(_add, command.add_argument_group("model (the method sets the other defaults)"))
    add("task", None, "default: classification", choices=TASKS, default=TASKS[0])
    add("method", *method, **options)
    add("n_hidden", "N", "hidden nodes in each network", type=int)
    add("n_networks", "N", "networks to train", type=int)
    add("activation", None, "of flat networks' nodes (default: sigmoid)", choices=ACTIVATION_NAMES)
    add("cv", "N", "folds on which the networks are scored", type=int)
    add("random_state", "N", "repeats a run exactly (default: a fresh one, reported)", type=int)
    add("combine", None, "how the networks make one prediction", choices=COMBINES)
    add(
        "alpha", "A[,A]", "ridge strength, or several to search", type=flags.alphas, action="extend"
    )
    add("class_weight", "WEIGHTS", "balanced, none, or such as fraud=20,ok=1", type=flags.weights)
    add("dtype", None, "default: float64; float32 is faster", choices=DTYPES)
    add(
        "max_rows", "N", "rows to hold in memory (default: as many as about 128 MB holds)", type=int
    )


def _add_operating_point(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("operating point (one share, from 0 to 1)")
    add = partial(_add, group.add_mutually_exclusive_group(), type=flags.share)
    add("recall", "SHARE", "catch at least this share of the positive rows")
    add("precision", "SHARE", "be right about at least this share of the flagged rows")
    add("false_positive_rate", "SHARE", "flag at most this share of the other rows")
    add("flag_rate", "SHARE", "flag at most this share of rows like the training rows")
    _add(group, "positive", "LABEL", "the class to flag (default: the rarest)")


def _add_running(command: argparse.ArgumentParser) -> None:
    _add(command, "n_jobs", "N", "threads (default: the cores that this process may use)", type=int)
    group = command.add_argument_group("reading a file (an error says when one is needed)")
    add = partial(_add, group)
    add("sheet", "NAME", "of a workbook (default: the first that holds anything)")
    add("delimiter", "CHAR", "between cells, or the word tab", type=flags.delimiter)
    add("decimal", "MARK", "the decimal mark: . or ,", choices=[".", ","])
    add("encoding", "NAME", "such as cp1252 (default: UTF-8)", type=flags.encoding)
    purpose = "the line of the column names, or 0 to name the columns 1, 2, ..."
    add("header_line", "N", purpose, type=flags.header_line)
    purpose = "one more way to write no value, which a model remembers (may be repeated)"
    add("missing", "WORD", purpose, type=tidy, action="append", default=[])
