"""Errors that know which parameters they name, so that the command line can name its flags."""

from collections.abc import Callable


class Parameter(str):
    """A parameter's name, as one of the phrases of a message."""


class NamesParameters(Exception):
    """Its message is the phrases joined, as in `ParameterError("Lower ", Parameter("cv"), ".")`."""

    def __init__(self, *phrases: str) -> None:
        super().__init__("".join(phrases))
        self.phrases = phrases

    def reworded(self, rename: Callable[[str], str]) -> str:
        return "".join(rename(p) if isinstance(p, Parameter) else p for p in self.phrases)


class ParameterError(NamesParameters, ValueError):
    pass


class ParameterTypeError(NamesParameters, TypeError):
    pass


class ParameterWarning(NamesParameters, UserWarning):
    pass
