"""The online sequential ELM: keep each class's Gram matrix, add new rows to it, solve again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastelm._engine.dataset import Dataset, Targets
from fastelm._engine.rows import (
    BlockReader,
    Layout,
    ResidentRows,
    Rows,
    StreamedRows,
    normalise,
    output_count,
)
from fastelm._engine.sample import Sample
from fastelm._engine.scaling import Scaler
from fastelm._engine.solve import Problem, solve_by_cholesky
from fastelm._engine.summaries import Grams
from fastelm._features import Encoder
from fastelm._runtime.pool import Pool


@dataclass(frozen=True)
class Memory:
    """All that a ridge solve needs of the rows learnt from. Its size doesn't grow with them."""

    # Weighted means, not sums, so that forgetting can't make a long-absent class underflow.
    grams: np.ndarray  # (networks, classes, nodes + outputs, nodes + outputs)
    class_totals: np.ndarray
    class_factors: np.ndarray | None  # None: balance the classes
    ridges: np.ndarray  # (networks, nodes)
    shares: np.ndarray


def empty_memory(
    n_classes: int, class_factors: np.ndarray | None, ridges: np.ndarray, shares: np.ndarray
) -> Memory:
    w = ridges.shape[1] + output_count(n_classes)
    grams = np.zeros((len(ridges), n_classes, w, w))
    return Memory(grams, np.zeros(n_classes), class_factors, ridges, shares)


def learn(
    memory: Memory,
    rows_by_class: Callable[[Layout], Rows],
    class_weights: np.ndarray,
    layers: np.ndarray,
    pool: Pool,
    forgetting: float = 1.0,
) -> tuple[Memory, np.ndarray]:
    """Add the rows to a copy of the memory. Returns it, and the output weights that it gives."""
    kept = forgetting * memory.class_totals
    totals = np.maximum(kept + class_weights, 1e-280)
    rows = rows_by_class(Layout(True, np.diag(1 / totals)))
    pool.progress.start("learning", rows.n_rows * len(layers))
    grams = rows.reduce(partial(Grams, layers.astype(np.float64), rows.layout), pool).grams
    grams = grams + memory.grams * np.where(class_weights > 0, kept / totals, 1)[:, None, None]
    class_shares = normalise(memory.class_factors, totals) * totals

    def solve(network: int) -> np.ndarray:
        gram = np.tensordot(class_shares, grams[network], 1)
        betas = solve_by_cholesky(gram[None], Problem(memory.ridges[[network]], False, "float64"))
        if betas is None:
            raise ValueError("alpha is too small for an updatable model: fit with 1e-8 or more.")
        return betas[0, 0] * memory.shares[network]

    betas = list(pool.map(solve, range(len(layers)), float(layers.shape[1]) ** 3))
    return replace(memory, grams=grams, class_totals=totals), np.array(betas, layers.dtype)


def stream_by_class(data: Dataset, encoder: Encoder, scaler: Scaler, layout: Layout) -> Rows:
    return StreamedRows(data.annotate(_by_class), BlockReader(encoder, scaler, layout, "float64"))


def sample_by_class(Z: np.ndarray, sample: Sample, layout: Layout) -> Rows:
    return ResidentRows(layout.block(Z, sample.codes, sample.weight, sample.codes), layout)


def _by_class(targets: Targets) -> Targets:
    return replace(targets, folds=targets.codes)
