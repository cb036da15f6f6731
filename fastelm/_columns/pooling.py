"""Hide the values that few rows have. A model goes to other people, and must give away no row's.

Whatever a model stores of a column's values, such as its quantiles, is taken from the pooled
column. That also keeps one odd row from setting a column's scale.
"""

import numpy as np

from fastelm._data.long_numbers import LONG
from fastelm.kernels.scaling import pool_values

_POOL_ROWS = 3
_FEWEST_POOLS = 10  # a table of a few dozen rows has smaller pools, or nothing could be learnt


def pool_size(counts: np.ndarray) -> float:
    """The rows that a pool needs."""
    return float(min(_POOL_ROWS, counts.sum() // _FEWEST_POOLS))


def row_counts(weight: np.ndarray) -> np.ndarray:
    """Whole weights, in any unit, are repeated rows. Under any others, a row is one row."""
    if not (weight == np.floor(weight)).all() or weight.max(initial=0) > LONG:
        weight = (weight / weight[weight > 0].min()).round(9)
    return weight if (weight == np.floor(weight)).all() else np.ones(len(weight))


def pooled_columns(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (rows, columns): the pooled values as (columns, rows), and the order that sorts each."""
    columns = np.ascontiguousarray(values.T, np.float64)
    order, result = np.argsort(columns), columns.copy()
    pool_values(columns, order, np.ascontiguousarray(counts, np.float64), pool_size(counts), result)
    return result, order


def pooled(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(rows, columns), where neighbours that are too few to hide among share a value of no row."""
    return pooled_columns(values, counts)[0].T
