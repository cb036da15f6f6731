"""The commands and their flags, as tables. The library checks each value's bounds.

A flag is stored under the name of the library's parameter, if it has one, and is None unless given.
"""

import argparse
import io
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from fastelm import __version__
from fastelm._api.fit import LOSS_OPTIONS, check_loss, check_methods, options_among
from fastelm._base import parameters
from fastelm._base.errors import ParameterError
from fastelm._base.parameters import RATES
from fastelm._data.spelling import tidy
from fastelm._data.times import check_format
from .exits import UsageError, flag, with_flags

_LAST_HEADER_LINE = 100_000
_EXAMPLES = """examples:
  fastelm evaluate keel:yeast5
  fastelm fit history.csv --target fraud --ignore note -o fraud.model
  fastelm predict fraud.model today.csv --id payment --flag-rate 0.01 -o scores.csv
  fastelm fit sales.csv --task regression --target price -o price.model
  fastelm report fraud.model june.csv -o report.html

exit codes:
  0 done, 2 wrong options, 3 unusable data or model, 4 a file can't be opened or written,
  5 an extra is not installed or the kernels can't run, 6 out of memory,
  129 hung up, 130 interrupted, 141 output closed, 143 terminated

Run `fastelm COMMAND --help` for a command's options."""

Flags = dict[str, dict[str, Any]]  # by name, the options of `add_argument`


def _value(metavar: str, help: str, type: Any = str, **options: Any) -> dict[str, Any]:
    return dict(metavar=metavar, help=help, type=type, **options)


def _choice(choices: Sequence[str], help: str, **options: Any) -> dict[str, Any]:
    return dict(choices=choices, help=help, **options)


def _switch(help: str) -> dict[str, Any]:
    return dict(action="store_true", default=None, help=help)


def _columns(help: str) -> dict[str, Any]:
    return _value("COLUMN[,COLUMN]", help, action="append")


def _output(metavar: str, help: str, required: bool = True) -> Flags:
    return {"output": _value(metavar, help, required=required)}


def _dates(help: str) -> Flags:
    help += ", in ISO 8601 or in a strptime format such as %%d/%%m/%%Y (may be repeated)"
    return {
        "date": _value("COLUMN[=FORMAT]", help, action="append"),
        "date_format": _value(
            "FORMAT", "for each --date column that has no format of its own", date_format
        ),
    }


def _number(text: str, expected: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ArgumentTypeError(f"expected {expected}, not {text!r}") from None


def _share(text: str) -> float:
    return _number(text, "a share, such as 0.05")


def _numbers(text: str) -> list[float]:
    return [_number(item, "numbers, such as 0.1 or 0.1,10") for item in text.split(",")]


def _methods(text: str) -> list[str]:
    if not set(names := _names(text)) <= set(parameters.METHOD_NAMES):
        raise ArgumentTypeError(f"choose from {', '.join(parameters.METHOD_NAMES)}, not {text!r}")
    return names


def _class_weights(text: str) -> str | dict[str, float]:
    if text in ("balanced", "none"):
        return {} if text == "none" else text
    pairs = [item.rpartition("=") for item in text.split(",")]
    if not all(label.strip() for label, _, _ in pairs):
        raise ArgumentTypeError(f"expected balanced, none or such as fraud=20,ok=1, not {text!r}")
    by_label = {label.strip(): _number(weight, "a weight") for label, _, weight in pairs}
    if len(by_label) < len(pairs):
        raise ArgumentTypeError(f"a class has two weights in {text!r}")
    return by_label


def _signs(text: str) -> dict[str, float]:
    pairs = [item.rpartition("=") for item in text.split(",")]
    signs = {name.strip(): _number(sign, "such as income=-1,debt=1") for name, _, sign in pairs}
    if len(signs) < len(pairs) or not all(signs):
        raise ArgumentTypeError(f"expected each column once, as in income=-1,debt=1, not {text!r}")
    return signs


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _cost(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _delimiter(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise ArgumentTypeError(f"expected one ASCII character, or the word tab, not {text!r}")
    return character


def _encoding(text: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), text)
    except LookupError:
        raise ArgumentTypeError(f"{text!r} is unknown; try utf-8, cp1252 or utf-16") from None
    return text


def date_format(text: str) -> str:
    try:
        check_format(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    return text


def _efforts(text: str) -> float | list[float]:
    """One, or one for each label."""
    return efforts if len(efforts := _numbers(text)) > 1 else efforts[0]


def _header_line(text: str) -> int:
    if not text.isdecimal() or int(text) > _LAST_HEADER_LINE:
        raise ArgumentTypeError(f"expected a whole number from 0 to {_LAST_HEADER_LINE:,}")
    return int(text)


# `fit` and `evaluate` pass each of these on to the library, so a new option is one more line.
FIT_OPTIONS: Flags = {
    "n_hidden": _value("N", "hidden nodes in each network", int),
    "n_networks": _value("N", "networks to train", int),
    "activation": _choice(parameters.ACTIVATION_NAMES, "of flat networks (default: sigmoid)"),
    "cv": _value("N", "folds on which the networks are scored", int),
    "random_state": _value("N", "repeats a run exactly (default: a fresh one, reported)", int),
    "combine": _choice(parameters.COMBINES, "how the networks make one prediction"),
    "alpha": _value("A[,A]", "ridge strength, or several to search", _numbers, action="extend"),
    "class_weight": _value("WEIGHTS", "balanced, none, or such as fraud=20,ok=1", _class_weights),
    "dtype": _choice(parameters.DTYPES, "default: float64; float32 is faster"),
    "max_rows": _value("N", "for a quick fit, learn from a sample of this many rows", int),
    "effort": _value("N", "spend about N times the default's work on other settings", _efforts),
    "time_limit": _value("SECONDS", "spend about this long on each fit", float),
    "monotone_constraints": _value(
        "COLUMN=SIGN[,...]",
        "1: the risk or prediction only rises with the column; -1: only falls",
        _signs,
    ),
    "interaction_constraints": _value(
        "COLUMN[,COLUMN]",
        "columns that may act together (repeat it for each group; a column in none isn't used)",
        _names,
        action="append",
    ),
    "loss": _choice(parameters.LOSSES, "for regression (default: squared)"),
    "tweedie_power": _value("P", "between 1 and 2 (default: 1.5)", float),
    "quantile": _value("SHARE", "for --loss quantile (default: 0.5)", _share),
}
GOALS = *RATES, "miss_cost"
READ_OPTIONS: Flags = {
    "sheet": _value("NAME", "of a workbook (default: the first that holds anything)"),
    "delimiter": _value("CHAR", "between cells, or the word tab", _delimiter),
    "decimal": _value("MARK", "the decimal mark: . or ,", choices=[".", ","]),
    "encoding": _value("NAME", "such as cp1252 (default: UTF-8)", _encoding),
    "header_line": _value(
        "N", "the line of the column names, or 0 to name the columns 1, 2, ...", _header_line
    ),
    "missing": _value(
        "WORD",
        "one more way to write no value, which a model remembers (may be repeated)",
        tidy,
        action="append",
    ),
}
_OPERATING_POINT: Flags = {
    "recall": _value("SHARE", "catch at least this share of the positive rows", _share),
    "precision": _value("SHARE", "be right about at least this share of the flagged rows", _share),
    "false_positive_rate": _value("SHARE", "flag at most this share of the other rows", _share),
    "flag_rate": _value("SHARE", "flag at most this share of rows like the training rows", _share),
    "confidence": _value(
        "SHARE",
        "the chance that such a share holds on new rows; for a regressor, what its intervals cover",
        _share,
    ),
    "miss_cost": _value(
        "COST|COLUMN", "flag a row if this times its risk is above --alert-cost", _cost
    ),
    "alert_cost": _value("COST|COLUMN", "what any alert costs", _cost),
    "positive": _value("LABEL", "the class to flag (default: the rarest)"),
}
_EXPOSURE: Flags = {
    "exposure": _value("COLUMN", "how long each row was at risk, for a regressor of rates")
}
_MODEL: Flags = {"model": _value("MODEL", "a model file, from `fastelm fit` or Model.save")}
_DATA: Flags = {
    "data": _value(
        "DATA",
        "a CSV, TSV, .xlsx, JSON Lines, Parquet, Feather, KEEL or ARFF file; a folder of Parquet "
        "parts; keel:NAME; or - for standard input",
    ),
    "n_jobs": _value("N", "threads (default: the cores that this process may use)", int),
    **READ_OPTIONS,
}
_TRAINING_COLUMNS: Flags = {
    "target": _columns(
        "what to predict (default: the declared output, or the last column). Several are labels "
        "of 0 or 1, or numbers for regression"
    ),
    "groups": _value("COLUMN", "rows with one value here are never split across folds"),
    "time": _value("COLUMN[=FORMAT]", "dates or numbers: every split then tests on later rows"),
    "sample_weight": _value("COLUMN", "each row's weight"),
    **_EXPOSURE,
    "ignore": _columns("columns that are not features"),
    "id": _columns("columns that identify a row, and so are not features"),
    "categorical": _columns("columns to take as categories, whatever they look like"),
    "text": _columns("columns of free text (default: those that look like it)"),
    "no_text": _switch("read no column as free text"),
    **_dates("a column of dates or times whose format its values don't show"),
}
_TASK: Flags = {"task": _choice(parameters.TASKS, "default: classification")}
_ADDITIVE: Flags = {"additive": _switch("let no columns act together, so that each has a curve")}
_TRAINING = _DATA | _TRAINING_COLUMNS | _TASK | FIT_OPTIONS | _ADDITIVE | _OPERATING_POINT
_MODEL_AND_DATA: Flags = {
    **_MODEL,
    **_DATA,
    "id": _columns("columns that identify a row, which `predict` copies into its output"),
    "ignore": _columns("columns to skip, if the model has no column names"),
    **_dates("a date column that is not written as it was for fit"),
}
_LABELLED: Flags = {
    **_MODEL_AND_DATA,
    "target": _columns("the labels (default: the fit's, or the last column with no other use)"),
    "sample_weight": _value("COLUMN", "each row's weight"),
}
_ASSESSING: Flags = {
    **_LABELLED,
    "by": _value("COLUMN", "also measure the rows of each value here"),
    "period": _choice(parameters.PERIODS, "group the dates of --by"),
    **_EXPOSURE,
    **_OPERATING_POINT,
}
_UNLABELLED: Flags = {"unlabelled": _switch("use no labels, even if DATA has them")}
_MODEL_OUTPUT = _output("MODEL", "the file to write, which may be the model's own")

_FIT: Flags = {
    **_output("MODEL", "the file to write"),
    "method": _choice(parameters.METHOD_NAMES, "default: auto"),
    "updatable": _switch("keep what `fastelm update` needs; the method auto is then balanced"),
    **_TRAINING,
}
_EVALUATE: Flags = {
    **_output("FILE", "a .csv, .tsv or .parquet file for the held-out predictions", False),
    "method": _value(
        "NAME[,NAME]",
        f"{', '.join(parameters.METHOD_NAMES)} (default: auto); several are compared",
        _methods,
        action="extend",
    ),
    "outer_cv": _value("N", "held-out folds (default: 5)", int),
    "n_repeats": _value("N", "fresh splits (default: 1)", int),
    **_TRAINING,
}
_PREDICT: Flags = {
    **_MODEL_AND_DATA,
    **_output("FILE", "a .csv, .tsv or .parquet file (default: CSV on standard output)", False),
    "prior": _choice(
        parameters.PRIORS,
        "observed: probabilities at the real prevalence (default); decision: reweighted, so that "
        "the likeliest class is the prediction",
    ),
    "strict": _switch("if the rows differ from the training rows, fail and write nothing"),
    "reasons": _value(
        "N",
        "add the N columns that speak most for each prediction; with --top or --positive, for the "
        "positive class",
        int,
    ),
    "scale": _choice(parameters.SCALES, "of a classifier's reasons (default: score)"),
    **_EXPOSURE,
    "top": _value("N", "write only the N likeliest positive rows, best first", int),
    "only_alerts": _switch("write only the rows that are flagged"),
    **_OPERATING_POINT,
}
_CHECK: Flags = {
    **_MODEL_AND_DATA,
    "strict": _switch("exit with code 3 if a column, the scores or the alerts have moved"),
}
_REPORT = _ASSESSING | _UNLABELLED | _output("PAGE", "the .html file to write")
_RECALIBRATE = _LABELLED | _UNLABELLED | _MODEL_OUTPUT | _OPERATING_POINT
_UPDATE: Flags = {
    **_LABELLED,
    **_MODEL_OUTPUT,
    "forgetting": _value("SHARE", "multiply earlier rows' weight by this (default: 1)", _share),
}
_EXPORT = _MODEL | _output("GRAPH", "the .onnx file to write") | _OPERATING_POINT
_CURVES = _MODEL | _output(
    "FILE", "a .csv, .tsv or .parquet file (default: CSV on standard output)", False
)
_WARMUP: Flags = {
    "activation": _choice(
        parameters.ACTIVATION_NAMES, "compile for this one too (may be repeated)", action="append"
    )
}
# Each is run by the function of that name in commands.py.
_COMMANDS = {
    "fit": ("train a model and save it", _FIT),
    "predict": ("score rows with a saved model", _PREDICT),
    "evaluate": ("measure scores on held-out rows", _EVALUATE),
    "assess": ("measure a saved model on labelled rows", _ASSESSING),
    "check": ("compare rows with a model's training rows", _CHECK),
    "report": ("write a page on a model for a reviewer", _REPORT),
    "recalibrate": ("set a model's probabilities and threshold on recent rows", _RECALIBRATE),
    "update": ("teach an updatable model more rows", _UPDATE),
    "export": ("write a model as an ONNX graph", _EXPORT),
    "curves": ("tabulate what each column adds in an additive model", _CURVES),
    "inspect": ("describe a saved model", _MODEL),
    "warmup": ("compile the kernels now, so that later runs start quickly", _WARMUP),
}
_HELP_SECTIONS = {
    "columns": tuple(_TRAINING_COLUMNS),
    "model (the method sets the other defaults)": (
        "task",
        "method",
        "updatable",
        *FIT_OPTIONS,
        "additive",
    ),
    "operating point (one share from 0 to 1, or both costs)": tuple(_OPERATING_POINT),
    "reading a file (an error says when one is needed)": tuple(READ_OPTIONS),
}
_EXCLUSIVE = (
    GOALS,
    ("confidence", "miss_cost"),
    ("groups", "time"),
    ("target", "unlabelled"),
    ("text", "no_text"),
    ("interaction_constraints", "additive"),
)
# A flag that has no use without one of some others. `assess` and `report` can use --positive alone.
_NEEDS = {
    "positive": (*GOALS, "top", "only_alerts", "reasons"),
    "miss_cost": ("alert_cost",),
    "alert_cost": ("miss_cost",),
    "scale": ("reasons",),
    "period": ("by",),
    "date_format": ("date", "time"),
}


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
        raise UsageError(f"{message}\nSee `{self.prog} --help`.")


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    parser = _Parser(
        prog="fastelm",
        description="Classification and regression with ensembles of extreme learning machines.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"fastelm {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    words = sys.argv[1:] if argv is None else argv
    for name, (summary, flags) in _COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if name in words:  # the other commands' flags would take 10 ms to build
            _add_flags(command, flags | {"json": _switch("print the result as JSON")})
    arguments = parser.parse_args(argv)
    try:
        _check(arguments)
    except (ParameterError, UsageError) as error:
        commands.choices[arguments.command].error(with_flags(error))
    return arguments


def _add_flags(command: argparse.ArgumentParser, flags: Flags) -> None:
    sections: dict[str, Any] = {}
    for title, names in _HELP_SECTIONS.items():
        sections |= dict.fromkeys(names, command.add_argument_group(title))
    for name, options in flags.items():
        if name in ("model", "data"):
            command.add_argument(name, **options)
        else:
            spellings = ["-o", "--output"] if name == "output" else [flag(name)]
            sections.get(name, command).add_argument(*spellings, dest=name, **options)


def _check(arguments: Namespace) -> None:
    """Find the mistakes that don't depend on any file."""
    for name, value in given(arguments, parameters.CHECKS).items():
        if name not in ("method", "activation"):  # which were checked, and may be lists
            parameters.check(name, value)
    for rivals in _EXCLUSIVE:
        if len(both := list(map(flag, given(arguments, rivals)))) > 1:
            raise UsageError(f"{both[1]} is not allowed with {both[0]}.")
    for name, others in _NEEDS.items():
        is_measured = name == "positive" and arguments.command in ("assess", "report")
        if given(arguments, [name]) and not given(arguments, others) and not is_measured:
            listing = " or ".join(flag(other) for other in others if other in arguments)
            raise UsageError(f"{flag(name)} needs {listing}.")
    if "method" in arguments:
        methods = arguments.method or "auto"
        names = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
        options = given(arguments, vars(arguments))
        check_methods(names, options_among(options), options.get("task"))
        if options.get("task") != "regression":
            refuse_flags(arguments, (*LOSS_OPTIONS, "exposure"), "classes. Add --task regression")
        check_loss(**given(arguments, LOSS_OPTIONS))


def given(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The values of those of these flags that the command has and the user gave."""
    return {name: value for name in names if (value := vars(arguments).get(name)) is not None}


def refuse_flags(arguments: Namespace, names: Iterable[str], subject: str) -> None:
    for name in given(arguments, names):
        raise UsageError(f"{flag(name)} has no meaning for {subject}.")
