"""Each flag's name, and how its text becomes a value. The library checks its own bounds."""

import io
import shlex
from argparse import ArgumentTypeError

from fastelm._base.errors import IdLikeWarning, NamesParameters, UnclearColumn

_LAST_HEADER_LINE = 100_000
_RENAMED = {
    "n_hidden": "nodes",
    "n_networks": "networks",
    "n_jobs": "jobs",
    "n_repeats": "repeats",
    "random_state": "seed",
    "sample_weight": "weight",
    "groups": "group",
    "y": "target",
}


def flag(parameter: str) -> str:
    return "--" + _RENAMED.get(parameter, parameter).replace("_", "-")


def with_flags(message: object) -> str:
    """An error's text in the terms that the user typed."""
    if isinstance(message, IdLikeWarning):
        return f"{message.problem} To silence this, pass such columns to --id or --ignore."
    if isinstance(message, UnclearColumn):
        column, formats = message.column, message.formats
        if len(formats) > 1:
            fix = "pass " + " or ".join(f"--date {shlex.quote(f'{column}={f}')}" for f in formats)
        else:
            fix = "correct such values"
        other = f"--categorical {shlex.quote(column)} or --ignore {shlex.quote(column)}"
        return f"{message.problem} To go on, {fix}; or pass {other}"
    return message.reworded(flag) if isinstance(message, NamesParameters) else str(message)


def header_line(text: str) -> int:
    if not text.isdecimal() or int(text) > _LAST_HEADER_LINE:
        raise ArgumentTypeError(f"expected a whole number from 0 to {_LAST_HEADER_LINE:,}")
    return int(text)


def alphas(text: str) -> list[float]:
    return [_number(item, "numbers, such as 0.1 or 0.1,10") for item in text.split(",")]


def share(text: str) -> float:
    return _number(text, "a share, such as 0.05")


def methods(known: tuple[str, ...], text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not set(names) <= set(known):
        raise ArgumentTypeError(f"choose from {', '.join(known)}, not {text!r}")
    return names


def weights(text: str) -> str | dict[str, float]:
    if text in ("balanced", "none"):
        return {} if text == "none" else text
    pairs = [item.rpartition("=") for item in text.split(",")]
    if not all(label.strip() for label, _, _ in pairs):
        raise ArgumentTypeError(f"expected balanced, none or such as fraud=20,ok=1, not {text!r}")
    by_label = {label.strip(): _number(weight, "a weight") for label, _, weight in pairs}
    if len(by_label) < len(pairs):
        raise ArgumentTypeError(f"a class has two weights in {text!r}")
    return by_label


def delimiter(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise ArgumentTypeError(f"expected one ASCII character, or the word tab, not {text!r}")
    return character


def encoding(text: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), text)
    except LookupError:
        raise ArgumentTypeError(f"{text!r} is unknown; try utf-8, cp1252 or utf-16") from None
    return text


def _number(text: str, expected: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ArgumentTypeError(f"expected {expected}, not {text!r}") from None
