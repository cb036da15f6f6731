"""The compiled kernels. They take plain arrays, and know nothing of labels, options or files."""

from fastelm.kernels import confusion, folds, least_squares, projection, scaling, sigmoid
from fastelm.kernels._compile import KERNELS

__all__ = ["confusion", "folds", "least_squares", "projection", "scaling", "sigmoid", "warm_up"]


def warm_up() -> str | None:
    """Compile every kernel. Returns the cache's folder, or None if it couldn't be written."""
    caches = [kernel.compile(p)._cache for kernel in KERNELS for p in kernel.precisions]
    return str(caches[-1].file.parent) if all(cache.file for cache in caches) else None
