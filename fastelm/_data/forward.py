"""Forward-in-time splits: each validates on a stretch of time, and trains on all before it."""

from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.parameters import check

_SPLITS = 5  # unless a count is given


def split_in_time(cv: Any, times: np.ndarray | None, name: str) -> Any:
    """`cv`, the parameter of this name, as forward splits if there are times."""
    if times is None:
        return cv
    if not (cv is None or isinstance(cv, Number)):
        problem = f"makes the splits, so {named(name)} can only be their number"
        raise ParameterError(f"{named('time')} {problem}.")
    return ForwardInTime(times, _SPLITS if cv is None else check(name, cv), name == "outer_cv")


@dataclass(frozen=True, eq=False)
class ForwardInTime:
    """A form of `cv`. It divides only the rows that count, so it suits inner splits too."""

    times: np.ndarray  # for each row of X, in any sortable form
    n_splits: int
    is_outer: bool = False  # so that each training set will be split forward again

    def stretches(self, codes: np.ndarray, name: str) -> np.ndarray:
        """Each row's stretch of time, from 0, or -1 if the row doesn't count.

        They have about equal rows, and rows of one time are never parted.

        A training set needs every class, so the first split waits for them all. But a class that is
        new in the later half would leave little to test: its first row is put in stretch 0.
        """
        counted = codes >= 0
        times, codes = self.times[counted], codes[counted]
        ordered = np.sort(times)
        rows = [np.flatnonzero(codes == code) for code in np.unique(codes)]
        firsts = np.array([own[times[own].argmin()] for own in rows])
        is_late = times[firsts] > ordered[len(ordered) // 2]
        all_seen = times[firsts[~is_late]].max()
        first = int(ordered.searchsorted(all_seen, "right"))
        if self.is_outer and first < len(times):
            first = int(ordered.searchsorted(ordered[first], "right"))
        if first == len(times):
            wanted = "two different times" if self.is_outer else "a time"
            raise ParameterError(
                f"The rows can't be split forward in time for {named(name)}, which needs {wanted} "
                "after the first row of every class. Give more times, or leave the time out."
            )
        first = max(first, len(times) // (self.n_splits + 1))
        starts = np.unique(ordered[np.linspace(first, len(times), self.n_splits, False, dtype=int)])
        stretches = np.where(counted, starts.searchsorted(self.times, "right"), -1)
        stretches[np.flatnonzero(counted)[firsts[is_late]]] = 0
        return stretches
