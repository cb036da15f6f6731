"""The rows that a round of large data learns from: a sample, by how much each has to teach.

Most rows of a common class are soon scored well, and a few, weighted up, can stand for them all.
A stage then makes its three passes over these, and the round just one over all the rows.
"""

import numpy as np

from fastelm._fitted.boosted import as_inputs, padded
from fastelm.kernels._vectors import aligned_empty
from fastelm.kernels.gradients import differentiate, sample_rows
from fastelm.kernels.rounds import Rows, Work
from fastelm.kernels.stages import STRIP

_LEAST_CHANCE = np.float32(0.02)  # so that no row stands for more than 50


def thin(rows: Rows, size: int, work: Work, rng: np.random.Generator) -> Rows:
    """A copy of about `size` of the rows, each weighted by the inverse of its chance."""
    chances, known = work.importance, (rows.codes, rows.targets, rows.weight)
    chances *= np.float32(size / differentiate(rows.scores, *known, work.derivatives, chances))
    chances.clip((rows.weight > 0) * _LEAST_CHANCE, 1, out=chances)
    found, no_outputs = np.empty(len(chances) + 1, np.int32), np.empty(0, np.int32)
    given = chances, 1.0, rng.random(), work.derivatives, no_outputs
    found = found[: sample_rows(*given, found, work.sampled)]

    kept = padded(found)
    weight, scores = np.zeros(len(kept), np.float32), aligned_empty(len(rows.scores), len(kept))
    weight[: len(found)] = rows.weight[found] / chances[found]
    rows.scores.take(kept, axis=1, out=scores)
    sources, strips = rows.sources[kept], np.arange(len(kept) // STRIP, dtype=np.int32)
    known = rows.codes[kept], rows.targets.take(kept, axis=1), weight
    return Rows(rows.Z, sources, as_inputs(rows.Z, sources), strips, *known, scores)
