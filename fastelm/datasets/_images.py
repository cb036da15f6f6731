"""A folder of images for each class, as rows of pixels."""

from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fastelm._base.errors import import_extra

_MAX_SIDE = 4096


def check_size(size: tuple[int, int]) -> tuple[int, int]:
    is_pair = isinstance(size, tuple | list) and len(size) == 2
    if not is_pair or not all(isinstance(side, Integral) for side in size):
        raise TypeError(f"size must be (width, height) in whole pixels, not {size!r}")
    if not all(1 <= side <= _MAX_SIDE for side in size):
        raise ValueError(f"size must be from 1 to {_MAX_SIDE} pixels a side, not {size!r}")
    return int(size[0]), int(size[1])


def list_images(folder: Path) -> tuple[list[Path], list[str]]:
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


def read_pixels(path: Path, size: tuple[int, int], mode: str) -> NDArray[np.float64]:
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
