"""The compiled kernels. They take plain arrays, and know nothing of labels, options or files."""

from collections.abc import Sequence
from typing import Any

from . import (
    confusion,
    crosses,
    directions,
    folds,
    gates,
    gradients,
    least_squares,
    oddities,
    other_activations,
    projection,
    rounds,
    scaling,
    sigmoid,
    stages,
)
from ._compile import KERNELS
from .activation import ACTIVATIONS

__all__ = [
    "confusion",
    "crosses",
    "directions",
    "folds",
    "gates",
    "gradients",
    "least_squares",
    "oddities",
    "other_activations",
    "projection",
    "rounds",
    "scaling",
    "sigmoid",
    "stages",
    "warm_up",
]


def warm_up(activations: Sequence[str] = ()) -> str | None:
    """Compile every kernel, for the sigmoid and these other activations.

    Returns the cache's folder, or None if it couldn't be written.
    """
    from . import walks  # noqa: F401  (only explanations load it)

    wanted = [ACTIVATIONS[name] for name in ("sigmoid", *activations)]
    caches = [
        getattr(kernel.compile(precision, activation), "_cache", None)
        for kernel in KERNELS
        for precision in kernel.precisions
        for activation in (wanted if kernel.takes_activation else [None])
    ]
    files: list[Any] = [getattr(cache, "file", None) for cache in caches]
    return str(files[-1].parent) if all(files) else None
