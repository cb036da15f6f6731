"""Read KEEL and ARFF files, the KEEL collection, and folders of images, ready for `fastelm.fit`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._images import check_size, list_images, read_pixels
from ._keel import find_keel, one_hot, parse_arff

__all__ = ["Dataset", "load_keel", "read_images", "read_keel"]


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Holds the rows that a reader found, and unpacks as `X, y`.

    Attributes:
        X: The features, as a float64 array of shape (rows, columns). A missing value is NaN.
        y: Each row's label, as text.
        feature_names: A name for each column of `X`.
        sample_weight: Each row's weight, if an ARFF file gives any. Otherwise None.

    Examples:
        >>> glass = fastelm.datasets.load_keel("glass2")
        >>> glass
        Dataset(214 rows, 9 features, 2 classes)
        >>> glass.feature_names[:3]
        ('RI', 'Na', 'Mg')
        >>> features, labels = glass
    """

    X: NDArray[Any]
    y: NDArray[Any]
    feature_names: tuple[str, ...]
    sample_weight: NDArray[Any] | None = None

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter((self.X, self.y))

    def __repr__(self) -> str:
        n_rows, n_features = self.X.shape
        return f"Dataset({n_rows} rows, {n_features} features, {len(set(self.y))} classes)"


def load_keel(name: str, *, drop_incomplete: bool = False) -> Dataset:
    """Load one of the KEEL collection's data sets, to try fastelm on a known benchmark.

    Needs the `keel` extra, which installs the data. The imbalanced two-class sets label their
    rare class "positive".

    Args:
        name: KEEL's name for the set, such as "yeast5" or "abalone9-18". Letter case is ignored,
            and so is the difference between "-" and "_".
        drop_incomplete: Leave out the rows that have a missing value.

    Returns:
        The set's features and labels, as `read_keel` gives them.

    Examples:
        >>> features, labels = fastelm.datasets.load_keel("yeast5")
        >>> features.shape
        (1484, 8)
        >>> int((labels == "positive").sum())
        44
    """
    return read_keel(find_keel(name), drop_incomplete=drop_incomplete)


def read_keel(
    path: str | os.PathLike[str], *, drop_incomplete: bool = False, encoding: str = "utf-8"
) -> Dataset:
    """Read a KEEL or ARFF file into arrays of features and labels.

    Args:
        path: The file. It is read into memory.
        drop_incomplete: Leave out the rows that have a missing value. Otherwise a missing input
            is NaN, and a missing label is an error.
        encoding: How the file's text is encoded, such as "cp1252".

    Returns:
        The rows, with the declared output, or else the last attribute, as `y`. A nominal input
            becomes a 0/1 column for each of its levels.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("parts.arff").write_text('''
        ... @relation parts
        ... @attribute width real
        ... @attribute line {north, south}
        ... @attribute state {good, faulty}
        ... @data
        ... 2.5, south, good
        ... ?, north, faulty
        ... ''')
        >>> parts = fastelm.datasets.read_keel("parts.arff")
        >>> parts.feature_names
        ('width', 'line=north', 'line=south')
        >>> parts.X.tolist()
        [[2.5, 0.0, 1.0], [nan, 1.0, 0.0]]
        >>> parts.y.tolist()
        ['good', 'faulty']
    """
    with open(os.fspath(path), encoding=encoding, errors="surrogateescape") as file:
        relation = parse_arff(file, os.fspath(path))
    if not relation.inputs:
        raise ValueError(f"{relation.path} declares no input beside {relation.output!r}")
    X, feature_names = one_hot(relation.attributes[name] for name in relation.inputs)
    labels = np.array(relation.attributes[relation.output].texts(), dtype=object)
    is_unlabelled = np.array([label is None for label in labels], dtype=bool)
    weights = relation.row_weights()
    if drop_incomplete:
        is_complete = ~(is_unlabelled | np.isnan(X).any(axis=1))
        X, labels = X[is_complete], labels[is_complete]
        weights = None if weights is None else weights[is_complete]
    elif is_unlabelled.any():
        raise ValueError(
            f"{relation.path}, line {relation.lines[is_unlabelled.argmax()]}: the output "
            f"{relation.output!r} is missing. Pass drop_incomplete=True to leave such rows out"
        )
    return Dataset(X, labels.astype(str), feature_names, weights)


def read_images(
    folder: str | os.PathLike[str], *, size: tuple[int, int] = (32, 32), color: bool = True
) -> Dataset:
    """Read a folder of images, with a subfolder for each class, as rows of pixels.

    Needs the `images` extra. Hidden files, and files that aren't named as images, are skipped.

    Args:
        folder: Holds the subfolders, whose names are the labels.
        size: The width and height, in pixels, to which each image is stretched.
        color: Give each pixel's red, green and blue. If False, give one grey level.

    Returns:
        A row for each image, in order of path. It has the pixels from the top left, line by line,
            as values from 0 to 1.

    Examples:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> for tree, color in ("ash", "olive"), ("oak", "green"):
        ...     Path("leaves", tree).mkdir(parents=True, exist_ok=True)
        ...     Image.new("RGB", (64, 48), color).save(f"leaves/{tree}/1.png")
        >>> pixels, trees = fastelm.datasets.read_images("leaves", size=(8, 8))
        >>> pixels.shape
        (2, 192)
        >>> trees.tolist()
        ['ash', 'oak']
    """
    width, height = check_size(size)
    if not isinstance(color, bool | np.bool_):
        raise TypeError(f"color must be True or False, not {color!r}")
    paths, labels = list_images(Path(folder))
    channels = ("_red", "_green", "_blue") if color else ("",)
    X = np.empty((len(paths), height * width * len(channels)))
    for row, path in zip(X, paths, strict=True):
        row[:] = read_pixels(path, (width, height), "RGB" if color else "L")
    names = (f"y{y}_x{x}{c}" for y in range(height) for x in range(width) for c in channels)
    return Dataset(X, np.array(labels), tuple(names))
