"""Know a row number that was saved as a column. In a table sorted by label, it gives the label."""

import re

import numpy as np

# What pandas, Dask, Spark and R call a column that has no name.
_NAMELESS = re.compile(
    r"\s*|Unnamed: \d+(\.\d+)*(_level_\d+)?|__index_level_\d+__|__null_dask_index__|_c0|\.\.\.1"
)
# What libraries call the row numbers that they add. A real feature may be called so too.
_NUMBERING = re.compile(r"index|level_0|row[_. ]?(n[or]|num|number|id|index|names?)", re.IGNORECASE)
_FEWEST_DISTINCT = 20
_RISING_SHARE = 0.99  # of the steps, in tables of a hundred rows or more that were stacked
_OF_CHANCE = 0.7  # stacking k tables gives (k - 1) / k of the equal pairs that chance would


def may_be_row_numbers(name: str) -> bool:
    return bool(_NAMELESS.fullmatch(name) or _NUMBERING.fullmatch(name))


def are_row_numbers(name: str, numbers: np.ndarray) -> bool:
    """Rows may since have been filtered, shuffled or stacked.

    Even so their numbers repeat less often than even draws from their range, and a measurement's
    repeat at least as often.
    """
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) < _FEWEST_DISTINCT or values[0] < 0 or (values % 1 != 0).any():
        return False
    if _NAMELESS.fullmatch(name) or np.mean(np.diff(numbers) > 0) >= _RISING_SHARE:
        return True
    by_chance = len(numbers) * (len(numbers) - 1) / (np.ptp(values) + 1)
    return bool(counts @ (counts - 1) <= _OF_CHANCE * by_chance)
