"""Refuse, before any work, a fit that can't fit in memory."""

from fastelm._base.errors import ParameterError, named
from fastelm._base.resources import usable_memory
from .rows import TrainingRows

_LAPACK_MAX_INDEX = 2**31 - 1


def check_memory(
    rows: TrainingRows, n_networks: int, n_hidden: int, n_ridges: int, updatable: bool
) -> None:
    n_splits, n_classes = rows.splits.valid_weight.shape
    sample_rows, width = rows.sample.Z.shape
    n_outputs = rows.n_outputs
    gram = (n_hidden + n_outputs) ** 2
    doubles = (
        2 * (n_splits + 2) * gram
        + 2 * n_networks * n_hidden * (width + (n_splits + 1) * n_ridges * n_outputs)
        + sample_rows * (2 * width + (6 + n_ridges) * max(n_classes, n_outputs))
        + (3 * n_networks * n_classes * gram if updatable else 0)
    )
    request = (
        f"{n_networks:,} networks of {n_hidden:,} nodes, with {n_splits:,} folds, {width - 1:,} "
        f"inputs and {describe_outputs(rows)},"
    )
    nodes, networks, folds = map(named, ("n_hidden", "n_networks", "cv"))
    check_bytes(8 * doubles, request, f"{nodes}, {networks} or {folds}")
    if max(n_hidden, 512) * width > _LAPACK_MAX_INDEX:
        raise ParameterError(f"{request} are too large for 32-bit LAPACK. Lower {nodes}.")


def describe_outputs(rows: TrainingRows) -> str:
    return (
        f"{rows.n_targets:,} columns of y" if rows.n_targets else f"{len(rows.support):,} classes"
    )


def check_bytes(n_bytes: int, request: str, to_lower: str) -> None:
    if n_bytes > usable_memory():
        raise ParameterError(
            f"{request} need about {n_bytes / 1e9:,.1f} GB of memory, and this process may "
            f"use {usable_memory() / 1e9:,.1f} GB. Lower {to_lower}."
        )
