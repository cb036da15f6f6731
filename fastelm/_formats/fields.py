"""Read a stored document's fields, trusting none. Kernels trust shapes, so all are checked here."""

import math
from typing import Any

import numpy as np


def expect(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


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

    def array(
        self,
        key: str,
        dimensions: str,
        dtype: str = "float64",
        low: float = -math.inf,
        high: float = math.inf,
        gaps: bool = False,
    ) -> np.ndarray:
        """A finite array, or with `gaps` one that may hold NaN. A dimension's first use sets it."""
        array, name, names = self.value(key, np.ndarray), self._prefix + key, dimensions.split()
        wanted = tuple(map(self.sizes.setdefault, names, array.shape))
        fits = array.dtype == dtype and array.shape == wanted and array.ndim == len(names)
        if not fits:
            raise ValueError(f"{name} is {array.dtype}{array.shape}, not {dtype} ({dimensions})")
        values = array[~np.isnan(array)] if gaps else array
        ends = (values.min(), values.max()) if values.size else ()  # any NaN shows in both
        within = all(math.isfinite(end) and low <= end <= high for end in ends)
        expect(within, f"{name} holds values that are out of range")
        return array
