"""Parse ARFF, and KEEL's dialect of it, into named columns."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_CELL = re.compile(rf"\s*((?:\d+\s+)?(?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)\s*(,|$)")
_COMMENT = r"(?<!\w)%|%(?!\s*(?:[,}%]|$))"
_QUOTED_OR_COMMENT = re.compile(rf"(?<![^\s,{{])(?:{_QUOTED})|(?P<comment>{_COMMENT})")
_KEYWORD = re.compile(r"@(\w+)\s*(.*)")
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(.*)")
_NUMERIC_TYPE = re.compile(r"(real|integer|numeric)\s*(\[.*\])?", re.IGNORECASE)
_SPARSE_CELL = re.compile(r"(\d+)\s+(.+)")
_WEIGHTED_ROW = re.compile(r"(.*[^\s,])(?:\s*,\s*|\s+)\{\s*([^\s{}]+)\s*\}")
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")  # Weka parts values with spaces and tabs too
_ESCAPES = {"t": "\t", "n": "\n", "r": "\r"}
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_MISSING = frozenset({"?", "<null>", ""})


@dataclass
class Attribute:
    """One column. A nominal one holds positions in `levels`; a missing value is NaN."""

    name: str
    levels: dict[str, int] | None = None
    is_open: bool = False  # ARFF's `string` declares no levels: they are collected as they come
    values: list[float] = field(default_factory=list)

    def append(self, cell: str) -> None:
        self.values.append(math.nan if cell in _MISSING else self._parse(_unquote(cell)))

    def _parse(self, text: str) -> float:
        if self.levels is None:
            return _parse_number(text, self.name)
        if self.is_open:
            return self.levels.setdefault(text, len(self.levels))
        if text not in self.levels:
            declared = textwrap.shorten(", ".join(self.levels), 80, placeholder=" ...")
            raise ValueError(f"{text!r} is not a declared value of {self.name!r} ({declared})")
        return self.levels[text]

    def numbers(self) -> NDArray[np.float64]:
        return np.array(self.values, dtype=np.float64)

    def as_nominal(self) -> "Attribute":
        if self.levels is not None:
            return self
        nominal = Attribute(self.name, {}, is_open=True)
        for text in self.texts():
            nominal.append(text or "?")
        return nominal

    def texts(self) -> list[str | None]:
        """Each value as text, or None where it is missing."""
        if self.levels is None:
            return [None if math.isnan(value) else _spell_number(value) for value in self.values]
        levels = list(self.levels)
        return [None if math.isnan(value) else levels[int(value)] for value in self.values]


@dataclass
class Relation:
    """A parsed file. `lines` holds each row's line number, for later messages."""

    path: str
    attributes: dict[str, Attribute] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    output: str = ""
    lines: list[int] = field(default_factory=list)
    weights: dict[int, float] = field(default_factory=dict)  # by line, where a row gives one

    def row_weights(self) -> NDArray[np.float64] | None:
        return np.array([self.weights.get(n, 1.0) for n in self.lines]) if self.weights else None


def parse_arff(file: TextIO, path: str) -> Relation:
    """Parse a file opened with errors="surrogateescape", which lets any bytes be in a comment."""
    relation = Relation(path)
    in_data = False
    for number, line in _content_lines(file, path):
        try:
            if in_data:
                if weighted := line.endswith("}") and _WEIGHTED_ROW.fullmatch(line):
                    line, relation.weights[number] = weighted[1], _parse_weight(weighted[2])
                _add_row(relation, line)
                relation.lines.append(number)
            else:
                in_data = _add_declaration(relation, line)
        except ValueError as error:
            raise ValueError(f"{relation.path}, line {number}: {error}") from None
    if not in_data:
        raise ValueError(f"{relation.path} is not a KEEL or ARFF file: it has no @data line")
    return relation


def _content_lines(file: TextIO, path: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(file, start=1):
        line = _strip_comment(line.lstrip("\ufeff")).strip()
        if _UNDECODED.search(line):
            raise ValueError(
                f"{path}, line {number}: the text is not {file.encoding}. Give its encoding, "
                "as in encoding='cp1252' or, on the command line, --encoding cp1252"
            )
        if line:
            yield number, unicodedata.normalize("NFC", line)


def _strip_comment(line: str) -> str:
    """Cut at the first % outside quotes, unless it ends a value such as `50%`."""
    if "%" in line:
        for match in _QUOTED_OR_COMMENT.finditer(line):
            if match["comment"]:
                return line[: match.start()]
    return line


def _add_declaration(relation: Relation, line: str) -> bool:
    """Take in one line of the header; return whether it is the last."""
    match = _KEYWORD.fullmatch(line)
    keyword, rest = (match[1].lower(), match[2]) if match else ("", "")
    if keyword == "attribute":
        attribute = _parse_attribute(rest)
        if relation.attributes.setdefault(attribute.name, attribute) is not attribute:
            raise ValueError(f"the attribute {attribute.name!r} is declared twice")
    elif keyword in ("input", "inputs"):
        relation.inputs += _declared_names(relation, rest)
    elif keyword in ("output", "outputs"):
        names = _declared_names(relation, rest)
        if len(names) != 1 or relation.output:
            raise ValueError("a file must declare exactly one output")
        relation.output = names[0]
    elif keyword == "data":
        if rest:
            raise ValueError("the rows must start on the line after @data")
        _settle_roles(relation)
    elif keyword != "relation":
        raise ValueError(
            f"expected @relation, @attribute, @inputs, @outputs or @data, found {line[:40]!r}"
        )
    return keyword == "data"


def _parse_attribute(declaration: str) -> Attribute:
    match = _ATTRIBUTE.fullmatch(declaration)
    if not match:
        raise ValueError("@attribute needs a name and a type")
    name, kind = _unquote(match[1]), match[2]
    if kind.startswith("{") and kind.endswith("}"):
        cells = _split(kind[1:-1]) if "," in kind else _WORD.findall(kind[1:-1])
        levels = dict.fromkeys(_unquote(cell) for cell in cells if cell)
        return Attribute(name, {level: position for position, level in enumerate(levels)})
    if kind.lower() == "string":
        return Attribute(name, {}, is_open=True)
    if _NUMERIC_TYPE.fullmatch(kind):
        return Attribute(name)
    raise ValueError(
        f"{name!r} has the type {kind[:40]!r}; "
        "the types that can be read are real, integer, numeric, string and {a, list}"
    )


def _declared_names(relation: Relation, listing: str) -> list[str]:
    names = [_unquote(cell) for cell in _split(listing) if cell]
    for name in names:
        if name not in relation.attributes:
            raise ValueError(f"no @attribute above this line is named {name!r}")
    return names


def _settle_roles(relation: Relation) -> None:
    """Without declarations, the last attribute is the output and the others are the inputs."""
    names = list(relation.attributes)
    if not names:
        raise ValueError("no @attribute is declared before @data")
    undeclared = [name for name in names if name not in relation.inputs]
    relation.output = relation.output or (undeclared or names)[-1]
    inputs = set(relation.inputs or names) - {relation.output}
    relation.inputs = [name for name in names if name in inputs]


def _add_row(relation: Relation, line: str) -> None:
    attributes = relation.attributes.values()
    if line.startswith("{") and line.endswith("}"):
        given = _sparse_cells(line[1:-1], len(attributes))
        for position, attribute in enumerate(attributes):
            if position in given:
                attribute.append(given[position])
            else:  # left out means 0, which for a nominal attribute is its first declared level
                attribute.values.append(math.nan if attribute.is_open else 0)
        return
    cells = _split(line)
    if len(cells) < len(attributes) == len(words := _WORD.findall(line)):
        cells = words
    if len(cells) != len(attributes):
        raise ValueError(
            f"expected {len(attributes)} values separated by commas, found {len(cells)}"
        )
    for attribute, cell in zip(attributes, cells, strict=True):
        attribute.append(cell)


def _sparse_cells(listing: str, n_attributes: int) -> dict[int, str]:
    cells = {}
    if "," not in listing and len(words := _WORD.findall(listing)) % 2 == 0:
        listing = ",".join(map(" ".join, zip(words[::2], words[1::2], strict=True)))
    for cell in filter(None, _split(listing)):
        match = _SPARSE_CELL.fullmatch(cell)
        if not match or int(match[1]) >= n_attributes:
            raise ValueError(f"expected an index below {n_attributes} and a value, found {cell!r}")
        cells[int(match[1])] = match[2]
    return cells


def _split(text: str) -> list[str]:
    """Split at the commas outside quotes. Quotes stay on, since '?' is a value and ? is none."""
    if "'" not in text and '"' not in text:
        return [cell.strip() for cell in text.split(",")]
    cells = []
    for match in _CELL.finditer(text):
        cells.append(match[1].strip())
        if not match[2]:
            break
    return cells


def _unquote(cell: str) -> str:
    if len(cell) >= 2 and cell[0] in "'\"" and cell[-1] == cell[0]:
        return re.sub(
            r"\\(['\"\\%tnr])", lambda match: _ESCAPES.get(match[1], match[1]), cell[1:-1]
        )
    return cell


def _parse_number(text: str, name: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.inf
    if math.isinf(number) or "_" in text:
        raise ValueError(
            f"{name!r} is numeric, but holds {text!r}; write a finite number, or ? if it is missing"
        )
    return number


def _parse_weight(text: str) -> float:
    if not (weight := _parse_number(text, "the row's weight")) >= 0:
        raise ValueError(f"the row's weight must be a number from 0 up, not {text!r}")
    return weight


def _spell_number(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
