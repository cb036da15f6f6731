"""Find the rows of a sample that are equal, for whatever reason."""

from typing import NamedTuple

import numpy as np

from .features import Features, Raw
from .hashing import dense_cells, row_hashes
from .ids import id_columns
from .inputs import as_features
from .partitions import RowInfo
from .sample import Sample
from .splits import TRAIN, VALIDATE

_ODD = np.uint64(0xBF58476D1CE4E5B9)
FEWEST_SPARE = 5  # rows that repeat an earlier one, for repeats to matter


class Repeats(NamedTuple):
    """Rows of a sample are of one kind if their features and their y are equal.

    `kinds` has each row's kind. The other arrays have a value for each kind.
    """

    kinds: np.ndarray
    keys: np.ndarray  # sorted, as `row_keys` gives them
    first: np.ndarray
    counts: np.ndarray
    is_divided: np.ndarray  # whether some split has it on both sides
    hashes: np.ndarray  # of its features alone
    ids: tuple[str, ...]  # the columns that don't count


def row_keys(
    features: Features, info: RowInfo, rows: np.ndarray, ids: tuple[str, ...]
) -> np.ndarray:
    return row_hashes(features, rows, ids) + y_hashes(info.codes[rows], info.targets(rows))


def y_hashes(codes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Targets' hashes are stirred, or a target could trade places with a feature unnoticed."""
    if not targets.shape[1]:
        return codes.astype(np.uint64)
    return dense_cells(targets).sum(axis=1) * _ODD


def find_repeats(raw: Raw, sample: Sample) -> Repeats | None:
    """None if there are hardly any."""
    hashes = row_hashes(as_features(raw), None, ids := id_columns(raw))
    keys = hashes + y_hashes(sample.codes, sample.targets)
    if np.count_nonzero(np.diff(np.sort(keys)) == 0) < FEWEST_SPARE:
        return None
    keys, first, kinds, counts = np.unique(keys, True, True, True)
    is_divided = _on_both_sides(kinds, len(keys), sample.folds)
    return Repeats(kinds, keys, first, counts, is_divided, hashes[first], ids)


def _on_both_sides(kinds: np.ndarray, n_kinds: int, folds: np.ndarray) -> np.ndarray:
    if folds.ndim == 1:
        any_fold = np.empty(n_kinds, folds.dtype)
        any_fold[kinds] = folds
        return np.bincount(kinds, folds != any_fold[kinds]) > 0
    sides = np.zeros((n_kinds, folds.shape[1]), folds.dtype)
    np.bitwise_or.at(sides, kinds, folds)
    return (sides == TRAIN | VALIDATE).any(axis=1)
