"""The compiled kernels. They take plain arrays, and know nothing of labels, options or files."""

from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from ._compile import KERNELS
from .activations import ACTIVATIONS


def warm_up(activations: Sequence[str] = ()) -> str | None:
    """Compile every kernel, for the sigmoid and these other activations.

    Returns the cache's folder, or None if it couldn't be written.
    """
    for module in iter_modules(__path__):
        if not module.name.startswith("_"):
            import_module(f".{module.name}", __name__)
    wanted = [ACTIVATIONS[name] for name in ("sigmoid", *activations)]
    caches = [
        getattr(kernel.compile(precision, activation), "_cache", None)
        for kernel in KERNELS
        if kernel.is_cached
        for precision in kernel.precisions
        for activation in (wanted if kernel.takes_activation else [None])
    ]
    files: list[Any] = [getattr(cache, "file", None) for cache in caches]
    return str(files[-1].parent) if all(files) else None
