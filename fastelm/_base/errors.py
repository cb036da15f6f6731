"""Errors that know which parameters they name, so that the command line can name its flags."""

from collections.abc import Callable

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


class ParameterError(NamesParameters, ValueError): ...


class ParameterTypeError(NamesParameters, TypeError): ...


class ParameterWarning(NamesParameters, UserWarning): ...
