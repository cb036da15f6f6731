"""Refuse, before any work, a fit that can't fit in memory."""

from fastelm._base.errors import Parameter, ParameterError
from fastelm._base.resources import usable_memory
from fastelm._fitted.outputs import output_count

from .rows import TrainingRows

_LAPACK_MAX_INDEX = 2**31 - 1


def check_memory(
    rows: TrainingRows, n_networks: int, n_hidden: int, n_ridges: int, updatable: bool
) -> None:
    (n_splits, n_classes), (sample_rows, width) = (
        rows.splits.valid_weight.shape,
        rows.sample.block.Z.shape,
    )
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
        raise ParameterError(
            f"{request} need about {8 * doubles / 1e9:,.1f} GB of memory, and this process may "
            f"use {usable_memory() / 1e9:,.1f} GB. Lower ",
            Parameter("n_hidden"),
            ", ",
            Parameter("n_networks"),
            " or ",
            Parameter("cv"),
            ".",
        )
    if max(n_hidden, 512) * width > _LAPACK_MAX_INDEX:
        raise ParameterError(
            f"{request} are too large for 32-bit LAPACK. Lower ", Parameter("n_hidden"), "."
        )
