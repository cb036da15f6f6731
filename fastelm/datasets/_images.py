"""A folder of images for each class, as rows of pixels."""

import os
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fastelm._base.errors import import_extra
from ._dataset import Dataset

_MAX_SIDE = 4096


def read_images(
    folder: str | os.PathLike[str], *, size: tuple[int, int] = (32, 32), color: bool = True
) -> Dataset:
    """Read the images in each subfolder of `folder`, labelled with the subfolder's name.

    Each is resized to `size`, given as (width, height), and flattened row by row into values from
    0 to 1: red, green and blue for each pixel, or one grey level if `color` is false. Needs the
    `images` extra.
    """
    width, height = _check_size(size)
    if not isinstance(color, bool | np.bool_):
        raise TypeError(f"color must be True or False, not {color!r}")
    paths, labels = _list_images(Path(folder))
    channels = ("_red", "_green", "_blue") if color else ("",)
    X = np.empty((len(paths), height * width * len(channels)))
    for row, path in zip(X, paths, strict=True):
        row[:] = _read_pixels(path, (width, height), "RGB" if color else "L")
    names = (f"y{y}_x{x}{c}" for y in range(height) for x in range(width) for c in channels)
    return Dataset(X, np.array(labels), tuple(names))


def _check_size(size: tuple[int, int]) -> tuple[int, int]:
    is_pair = isinstance(size, tuple | list) and len(size) == 2
    if not is_pair or not all(isinstance(side, Integral) for side in size):
        raise TypeError(f"size must be (width, height) in whole pixels, not {size!r}")
    if not all(1 <= side <= _MAX_SIDE for side in size):
        raise ValueError(f"size must be from 1 to {_MAX_SIDE} pixels a side, not {size!r}")
    return int(size[0]), int(size[1])


def _list_images(folder: Path) -> tuple[list[Path], list[str]]:
    image = import_extra("PIL.Image", "images")
    formats = image.registered_extensions()
    paths, labels = [], []
    for subfolder in sorted(folder.iterdir()):
        for path in sorted(subfolder.rglob("*")) if subfolder.is_dir() else ():
            is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
            if formats.get(path.suffix.lower()) in image.OPEN and path.is_file() and not is_hidden:
                paths.append(path)
                labels.append(subfolder.name)
    if not paths:
        raise ValueError(
            f"{folder} has no images in subfolders. "
            f"Give each class a subfolder, as in {folder / 'oak' / '1.jpg'}"
        )
    return paths, labels


def _read_pixels(path: Path, size: tuple[int, int], mode: str) -> NDArray[np.float64]:
    image, operations = import_extra("PIL.Image", "images"), import_extra("PIL.ImageOps", "images")
    try:
        with image.open(path) as opened:
            picture = operations.exif_transpose(opened)
            if picture.mode.startswith("I;16"):  # convert() would clip 16 bits, not scale them
                picture = image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            if picture.mode in ("I", "F"):
                raise ValueError("32-bit pixels have no fixed range; save it with 8 or 16 bits")
            picture = picture.convert(mode).resize(size, image.Resampling.BILINEAR)
    except (OSError, ValueError, SyntaxError, image.DecompressionBombError) as error:
        raise ValueError(f"{path} can't be read as an image: {error}") from error
    return np.asarray(picture).ravel() / 255
