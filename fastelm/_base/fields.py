"""Read a stored document's fields, trusting none. Kernels trust shapes, so all are checked here."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

# What a model file holds: plain values and arrays, in dicts and lists.
Document = dict[str, Any]


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def text_fields(key: str, texts: Sequence[str | None]) -> Document:
    """Many texts as two arrays: their bytes end to end, and their lengths, where None has -1."""
    each = [None if text is None else text.encode("utf-8", "surrogatepass") for text in texts]
    return {
        f"{key}_text": np.frombuffer(b"".join(filter(None, each)), np.uint8),
        f"{key}_lengths": np.array([-1 if own is None else len(own) for own in each], np.int64),
    }


class Cutter:
    """Hands out consecutive pieces of an array that holds several things end to end."""

    def __init__(self, array: np.ndarray) -> None:
        self.rest = array

    def cut(self, *shape: int) -> np.ndarray:
        size = math.prod(shape)
        expect(size <= len(self.rest), "an array ends before its last piece")
        piece, self.rest = self.rest[:size], self.rest[size:]
        return piece.reshape(shape)


class Fields:
    """A document, or a section of one. `sizes` holds the length of each named dimension."""

    def __init__(self, values: Any, prefix: str = "", sizes: dict[str, int] | None = None) -> None:
        expect(isinstance(values, dict), f"{prefix.rstrip('.')} is not a section")
        self.values, self._prefix = values, prefix
        self.sizes = {} if sizes is None else sizes

    def has(self, key: str) -> bool:
        return self.values.get(key) is not None

    def section(self, key: str) -> "Fields":
        return Fields(self.values.get(key), f"{self._prefix}{key}.", self.sizes)

    def entries(self, key: str) -> list["Fields"]:
        """A list of sections, each with dimensions of its own."""
        listed = enumerate(self.value(key, list))
        return [Fields(entry, f"{self._prefix}{key}.{at}.") for at, entry in listed]

    def value(self, key: str, *kinds: type) -> Any:
        value = self.values.get(key)
        expect(type(value) in kinds, f"{self._prefix}{key} is missing or has the wrong type")
        return value

    def choice(self, key: str, *choices: str) -> str:
        expect(self.value(key, str) in choices, f"{self._prefix}{key} is unknown")
        return self.values[key]

    def count(self, key: str, low: int = 0, high: int = 2**63 - 1) -> int:
        expect(low <= self.value(key, int) <= high, f"{self._prefix}{key} is out of range")
        return self.values[key]

    def number(self, key: str, low: float = 0, high: float = 1e300) -> float:
        expect(low <= self.value(key, int, float) <= high, f"{self._prefix}{key} is out of range")
        return float(self.values[key])

    def texts(self, key: str) -> list[str | None]:
        """As `text_fields` wrote them."""
        text = self.array(f"{key}_text", f"{key}_bytes", "uint8").tobytes()
        lengths = self.array(f"{key}_lengths", f"{key}s", "int64", low=-1).tolist()
        bounds = [0, *accumulate(max(length, 0) for length in lengths)]
        expect(bounds[-1] == len(text), f"{self._prefix}{key}_text is cut")
        return [
            None if length < 0 else text[start:stop].decode("utf-8", "surrogatepass")
            for length, (start, stop) in zip(lengths, pairwise(bounds), strict=True)
        ]

    def array(
        self,
        key: str,
        dimensions: str,
        dtype: str = "float64",
        low: float = -math.inf,
        high: float = math.inf,
        gaps: bool = False,
    ) -> np.ndarray:
        """A finite array, or with `gaps` one that may hold NaN.

        Each of `dimensions` is a length, or a name whose first use sets its length.
        """
        array, name, names = self.value(key, np.ndarray), self._prefix + key, dimensions.split()
        wanted = tuple(
            int(own) if own.isdigit() else self.sizes.setdefault(own, length)
            for own, length in zip(names, array.shape, strict=False)
        )
        fits = array.dtype == dtype and array.shape == wanted and array.ndim == len(names)
        if not fits:
            raise ValueError(f"{name} is {array.dtype}{array.shape}, not {dtype} ({dimensions})")
        values = array[~np.isnan(array)] if gaps else array
        ends = (values.min(), values.max()) if values.size else ()  # any NaN shows in both
        within = all(math.isfinite(end) and low <= end <= high for end in ends)
        expect(within, f"{name} holds values that are out of range")
        return array
