"""Our errors and warnings. Some know which parameters they name, so that the command line can
name its flags."""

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
    """A batch's columns are far more often unseen, missing or out of range than in training.

    `columns` has their names, or their positions for a model that was fitted on an array.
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


def warned(answer: Answer, notes: Iterable[Warning], depth: int = 0) -> Answer:
    """Give the warnings as if from the line that called the caller, or `depth` calls further out."""
    for note in notes:
        warnings.warn(note, stacklevel=3 + depth)
    return answer
