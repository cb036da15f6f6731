"""Our errors and warnings. Some know which parameters they name, so that the command line can
name its flags."""

import sys
import warnings
from collections.abc import Callable, Iterable
from importlib import import_module
from types import ModuleType
from typing import TypeVar

from .forking import no_fork

Answer = TypeVar("Answer")

_MARK = "\0"  # users' text reaches a message through repr, which escapes this


def named(parameter: str) -> str:
    """A parameter's place in a message, as in `ParameterError(f"Lower {named('cv')}.")`."""
    return f"{_MARK}{parameter}{_MARK}"


class NamesParameters(Exception):
    def __init__(self, template: str) -> None:
        self.template, self.parameters = template, tuple(template.split(_MARK)[1::2])
        super().__init__(self.reworded(str))

    def reworded(self, rename: Callable[[str], str]) -> str:
        phrases = self.template.split(_MARK)
        phrases[1::2] = map(rename, self.parameters)
        return "".join(phrases)


def template_of(message: Exception) -> str:
    """Its text with any parameters still marked, to be quoted in another message."""
    return message.template if isinstance(message, NamesParameters) else str(message)


class ParameterError(NamesParameters, ValueError): ...


class ParameterTypeError(NamesParameters, TypeError): ...


class ParameterWarning(NamesParameters, UserWarning): ...


class DriftWarning(UserWarning):
    """Warns that a batch has far more missing, unseen or out-of-range values than training had.

    Any method that scores rows can give this warning, which often points to a fault in the data,
    such as a changed unit or a renamed level. You also get it if two training levels seem to have
    been merged, as when `read_csv` turns both "7" and "007" into 7. A few odd rows never cause it,
    so a batch of under 5 rows never warns. A Dask prediction warns for each partition, in the
    process that computes it.

    Attributes:
        columns: The names of the columns, or their positions if the model was fitted on an array.

    Examples:
        Turn the warning into an error, to stop a job that was given bad data:

        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=fastelm.DriftWarning):
        ...     try:
        ...         model.predict(X_new.assign(amount=100 * X_new["amount"]))
        ...     except fastelm.DriftWarning as drift:
        ...         print(drift.columns)
        ('amount',)
    """

    __module__ = "fastelm"

    def __init__(self, message: str, columns: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.columns = columns


class IdLikeWarning(UserWarning):
    """Columns were left out, as ids or row numbers. The command line has its own advice."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem} To silence this, drop such columns."


class UnclearColumn(ValueError):
    """Text that is nearly dates or numbers, or can be read in two ways. Dates give `formats`."""

    def __init__(
        self, problem: str, advice: str, column: str, formats: tuple[str | None, ...] = ()
    ) -> None:
        super().__init__(problem, advice, column, formats)
        self.problem, self.advice, self.column, self.formats = problem, advice, column, formats

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}; or make the column categorical."


class SetupError(RuntimeError):
    """The kernels can't run in this environment."""


def missing_extra(what: str, extra: str) -> ImportError:
    return ImportError(
        f"{what} is not installed. It comes with fastelm's '{extra}' extra: "
        f'run `pip install ".[{extra}]"` in a clone of fastelm.'
    )


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        with no_fork:
            return import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(module.partition(".")[0], extra) from error


def warn(note: Warning | str) -> None:
    """Warn as if from the user's own line: the nearest one that isn't in this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastelm."):
        frame, level = frame.f_back, level + 1
    warnings.warn(note, stacklevel=level)


def warned(answer: Answer, notes: Iterable[Warning]) -> Answer:
    for note in notes:
        warn(note)
    return answer
