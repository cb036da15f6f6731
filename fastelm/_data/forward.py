"""Forward-in-time splits: each validates on a stretch of time, and trains on all before it."""

from dataclasses import dataclass

import numpy as np

from fastelm._base.errors import ParameterError, named


@dataclass(frozen=True, eq=False)
class ForwardInTime:
    """A form of `cv`. It divides only the rows that count, so it suits inner splits too."""

    times: np.ndarray  # for each row of X, in any sortable form
    n_splits: int
    is_outer: bool = False  # so that each training set will be split forward again

    def pairs(self, codes: np.ndarray, name: str) -> list[tuple[np.ndarray, np.ndarray]]:
        """The stretches have about equal rows, and rows of one time are never parted.

        The first starts once every class has been seen, since a training set needs them all.
        """
        counted = codes >= 0
        times, codes = self.times[counted], codes[counted]
        ordered = np.sort(times)
        all_seen = max(times[codes == code].min() for code in np.unique(codes))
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
        return [
            (np.flatnonzero(counted & (stretches < k)), np.flatnonzero(stretches == k))
            for k in range(1, len(starts) + 1)
        ]
