"""Find the classes, and give each row its class code and its place in that class's shuffle."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastelm import _labels
from fastelm._engine.dataset import Dataset, Targets
from fastelm.kernels.folds import shuffle_classes


@dataclass(frozen=True)
class Census:
    """Rows of weight 0 count nowhere, here or later: it is as if they had been removed."""

    classes: np.ndarray
    partition_counts: np.ndarray  # (partitions, classes)
    weights: np.ndarray  # total sample weight of each class

    @property
    def counts(self) -> np.ndarray:
        return self.partition_counts.sum(axis=0)


def find_classes(data: Dataset) -> np.ndarray:
    if data.n_rows == 0:
        raise ValueError("X and y are empty: there are no rows to learn from.")
    classes = _labels.union(data.survey(_weighted_labels))
    if len(classes) == 0:
        raise ValueError("sample_weight is zero for every row, so there are no rows to learn from.")
    _labels.check_discrete(classes)
    return classes


def _weighted_labels(targets: Targets) -> np.ndarray:
    labels = _labels.distinct(targets.y, "y", targets.start)
    _labels.check_discrete(labels)
    if targets.weight is None or len(labels) == 0:
        return labels
    return labels[np.bincount(_labels.encode(targets.y, labels), targets.weight, len(labels)) > 0]


def require_two_classes(classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class ({_labels.show(classes)}) among the rows with a weight above "
            "zero. Classification needs at least two."
        )


def encode_classes(data: Dataset, classes: np.ndarray) -> tuple[Dataset, Census]:
    data = data.annotate(partial(_add_codes, classes))
    counts, weights = zip(*data.survey(partial(_tally, len(classes))), strict=True)
    census = Census(classes, np.array(counts), np.sum(weights, axis=0))
    if (faint := (census.weights > 0) & (census.weights < 1e-100)).any():
        raise ValueError(
            f"sample_weight adds up to under 1e-100 for class {_labels.show(classes[faint])}, "
            "which is too little to compute with. Scale the weights up."
        )
    return data, census


def _add_codes(classes: np.ndarray, targets: Targets) -> Targets:
    codes = _labels.encode(targets.y, classes)
    if targets.weight is not None:
        codes[targets.weight == 0] = -1
    return replace(targets, codes=codes)


def _tally(n_classes: int, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
    bins = targets.codes + 1
    counts = np.bincount(bins, minlength=n_classes + 1)[1:]
    if targets.weight is None:
        return counts, counts.astype(np.float64)
    return counts, np.bincount(bins, targets.weight, n_classes + 1)[1:]


def shuffle_rows(data: Dataset, census: Census, rng: np.random.Generator) -> Dataset:
    keys = rng.integers(2**62, size=len(census.classes))
    earlier = census.partition_counts.cumsum(axis=0) - census.partition_counts
    return data.annotate(partial(_add_places, census.counts, keys), list(earlier))


def _add_places(
    sizes: np.ndarray, keys: np.ndarray, targets: Targets, earlier: np.ndarray
) -> Targets:
    return replace(targets, places=shuffled_places(targets.codes, sizes, keys, earlier))


def shuffled_places(
    codes: np.ndarray, sizes: np.ndarray, keys: np.ndarray, earlier: np.ndarray
) -> np.ndarray:
    # A Feistel network on fewer than 6 bits favours some permutations.
    bits = np.array([max(6, (size - 1).bit_length()) for size in sizes.tolist()])
    places = np.empty(len(codes), np.int64)
    shuffle_classes(codes, sizes, bits, keys, earlier.copy(), places)
    return places
