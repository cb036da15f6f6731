"""Argparse types: each turns a flag's text into a checked value."""

import io
import math
from argparse import ArgumentTypeError
from collections.abc import Callable

from fastelm._options import PRESETS


def whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.removeprefix("-").isdecimal() or not lowest <= int(text) <= highest:
            raise ArgumentTypeError(f"expected a whole number from {lowest} to {highest:,}")
        return int(text)

    return convert


def share(text: str) -> float:
    if not 0 <= _number(text) <= 1:
        raise ArgumentTypeError(f"expected a share from 0 to 1, such as 0.05, not {text!r}")
    return float(text)


def alphas(text: str) -> list[float]:
    values = [_number(part) for part in text.split(",")]
    if not all(0 <= value < math.inf for value in values):
        raise ArgumentTypeError(f"expected numbers from 0 up, such as 0.1 or 0.1,10, not {text!r}")
    return values


def methods(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not set(names) <= set(PRESETS):
        raise ArgumentTypeError(f"choose from {', '.join(PRESETS)}, not {text!r}")
    return names


def class_weight(text: str) -> str | dict[str, float]:
    if text in ("balanced", "none"):
        return {} if text == "none" else text
    pairs = [part.rpartition("=") for part in text.split(",")]
    weights = {label.strip(): _number(weight) for label, _, weight in pairs}
    if not all(label and 0 <= weight < math.inf for label, weight in weights.items()):
        raise ArgumentTypeError(f"expected balanced, none or such as fraud=20,ok=1, not {text!r}")
    return weights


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


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
