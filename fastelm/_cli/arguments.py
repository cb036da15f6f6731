"""The commands and their flags."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from fastelm import __version__
from fastelm import _options as limits

from . import values
from .exits import Exit

_EXAMPLES = """examples:
  fastelm evaluate keel:yeast5
  fastelm fit history.csv --target fraud --ignore note -o fraud.model
  fastelm predict fraud.model today.csv --id payment --flag-rate 0.01 -o scores.csv

exit codes:
  0 done, 2 wrong flags, 3 unusable data or model, 4 a file can't be opened or written,
  5 an extra is not installed, 6 out of memory, 130 interrupted, 141 output closed, 143 terminated

Run `fastelm COMMAND --help` for a command's flags."""
_DATA_HELP = "a CSV, TSV, Parquet, KEEL or ARFF file; keel:NAME; or - for standard input"
_MODEL_HELP = "a model file, from `fastelm fit` or Model.save"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation in someone's script would break when a flag is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(Exit.USAGE, f"fastelm: error: {message}\nSee `{self.prog} --help`.\n")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="fastelm",
        description="Imbalanced classification with ensembles of extreme learning machines.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"fastelm {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary, add_flags in (
        ("fit", "train a model and save it", _add_fit),
        ("predict", "score rows with a saved model", _add_predict),
        ("evaluate", "measure scores on held-out rows", _add_evaluate),
        ("inspect", "describe a saved model", _add_inspect),
        ("warmup", "compile the kernels now, so that later runs start quickly", None),
    ):
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if add_flags:
            add_flags(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser.parse_args(argv)


def _add_fit(command: argparse.ArgumentParser) -> None:
    command.add_argument("data", metavar="DATA", help=_DATA_HELP)
    command.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    _add_training_columns(command)
    _add_fit_options(command, choices=list(limits.PRESETS), help="default: balanced")
    _add_operating_point(command)
    _add_reading(command)
    _add_jobs(command)


def _add_evaluate(command: argparse.ArgumentParser) -> None:
    command.add_argument("data", metavar="DATA", help=_DATA_HELP)
    folds, repeats = values.whole_number(2, limits.MAX_FOLDS), values.whole_number(1, 10_000)
    add = command.add_argument
    add("--outer-cv", type=folds, default=5, metavar="N", help="held-out folds (default: 5)")
    add("--repeats", type=repeats, default=1, metavar="N", help="fresh splits (default: 1)")
    _add_training_columns(command)
    _add_fit_options(
        command,
        type=values.methods,
        action="extend",
        metavar="NAME[,NAME]",
        help=f"{', '.join(limits.PRESETS)} (default: balanced); several are compared",
    )
    _add_reading(command)
    _add_jobs(command)


def _add_predict(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    command.add_argument("data", metavar="DATA", help=_DATA_HELP)
    command.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="a .csv, .tsv or .parquet file to write (default: CSV on standard output)",
    )
    command.add_argument(
        "--prior",
        choices=["decision", "observed"],
        default="decision",
        help="decision: the likeliest class is the prediction (default); "
        "observed: probabilities at the training prevalence",
    )
    _add_columns(command, "--id", "columns to copy into the output")
    _add_columns(command, "--ignore", "columns to skip, if the model has no column names")
    _add_operating_point(command)
    _add_reading(command)
    _add_jobs(command)


def _add_inspect(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help=_MODEL_HELP)


def _add_training_columns(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("columns")
    add = group.add_argument
    add("--target", metavar="COLUMN", help="the labels (default: the declared output, or the last)")
    add("--group", metavar="COLUMN", help="rows with one value here are never split across folds")
    add("--weight", metavar="COLUMN", help="each row's weight")
    _add_columns(group, "--ignore", "columns that are not features")
    _add_columns(group, "--id", "columns that identify a row, and so are not features")
    _add_columns(group, "--categorical", "columns to take as categories, whatever they look like")


def _add_columns(group: Any, flag: str, purpose: str) -> None:
    group.add_argument(flag, action="append", default=[], metavar="COLUMN[,COLUMN]", help=purpose)


def _add_fit_options(command: argparse.ArgumentParser, **method: Any) -> None:
    add = command.add_argument_group("model (the method sets the other defaults)").add_argument
    add("--method", **method)
    for flag, lowest, highest, purpose in (
        ("--nodes", 1, limits.MAX_NODES, "hidden nodes in each network"),
        ("--networks", 1, limits.MAX_NETWORKS, "networks to train"),
        ("--cv", 2, limits.MAX_FOLDS, "folds on which the networks are scored"),
        ("--seed", 0, 2**64, "repeats a run exactly (default: a fresh one, which is reported)"),
    ):
        add(flag, type=values.whole_number(lowest, highest), metavar="N", help=purpose)
    add("--combine", choices=limits.COMBINES, help="how the networks make one prediction")
    add("--alpha", type=values.alphas, metavar="A[,A]", help="ridge strength, or several to search")
    add(
        "--class-weight",
        type=values.class_weight,
        metavar="WEIGHTS",
        help="balanced, none, or such as fraud=20,ok=1",
    )
    add("--dtype", choices=["float64", "float32"], help="default: float64; float32 is faster")


def _add_operating_point(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("operating point (one share, from 0 to 1)")
    aims = group.add_mutually_exclusive_group()
    for flag, purpose in (
        ("--recall", "catch at least this share of the positive rows"),
        ("--precision", "be right about at least this share of the flagged rows"),
        ("--false-positive-rate", "flag at most this share of the other rows"),
        ("--flag-rate", "flag at most this share of rows like the training rows"),
    ):
        aims.add_argument(flag, type=values.share, metavar="SHARE", help=purpose)
    group.add_argument(
        "--positive", metavar="LABEL", help="the class to flag (default: the rarest)"
    )


def _add_reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group(
        "reading a CSV (an error says when one is needed)"
    ).add_argument
    add("--delimiter", type=values.delimiter, metavar="CHAR", help="between cells, or the word tab")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", type=values.encoding, metavar="NAME", help="such as cp1252 (default: UTF-8)")
    add(
        "--header-line",
        type=values.whole_number(0, 100_000),
        metavar="N",
        help="the line of the column names, or 0 to name the columns 1, 2, ...",
    )
    add(
        "--missing",
        action="append",
        default=[],
        metavar="WORD",
        help="one more way to write no value; give the same to fit and predict (may be repeated)",
    )


def _add_jobs(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--jobs",
        type=values.whole_number(-1, limits.MAX_JOBS),
        metavar="N",
        help="threads (default: the cores that this process may use)",
    )
