"""Refuse, before any work, a fit that can't fit in memory."""

from fastelm._engine.rows import output_count
from fastelm._runtime.resources import usable_memory

_LAPACK_MAX_INDEX = 2**31 - 1


def check_memory(
    *,
    n_networks: int,
    n_hidden: int,
    n_splits: int,
    n_ridges: int,
    n_classes: int,
    width: int,
    sample_rows: int,
    updatable: bool,
) -> None:
    n_outputs = output_count(n_classes)
    gram = (n_hidden + n_outputs) ** 2
    doubles = (
        2 * (n_splits + 2) * gram
        + 2 * n_networks * n_hidden * (width + (n_splits + 1) * n_ridges * n_outputs)
        + sample_rows * (2 * width + (6 + n_ridges) * n_classes)
        + (3 * n_networks * n_classes * gram if updatable else 0)
    )
    request = (
        f"{n_networks:,} networks of {n_hidden:,} nodes, with {n_splits:,} folds, {width - 1:,} "
        f"inputs and {n_classes:,} classes,"
    )
    if 8 * doubles > usable_memory():
        raise ValueError(
            f"{request} need about {8 * doubles / 1e9:,.1f} GB of memory, and this process may "
            f"use {usable_memory() / 1e9:,.1f} GB. Lower n_hidden, n_networks or cv."
        )
    if max(n_hidden, 512) * width > _LAPACK_MAX_INDEX:
        raise ValueError(f"{request} are too large for 32-bit LAPACK. Lower n_hidden.")
