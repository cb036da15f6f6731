"""The ensemble's out-of-fold scores. Thresholds, calibration and curves all come from these."""

from dataclasses import dataclass

import numpy as np

from fastelm._engine.ensemble import as_votes
from fastelm._engine.project import fold_outputs, projection_flops
from fastelm._engine.rows import Block, Parts
from fastelm._engine.sample import Sample
from fastelm._runtime.pool import Pool


@dataclass(frozen=True)
class HeldOut:
    scores: np.ndarray  # (rows, outputs)
    codes: np.ndarray
    weight: np.ndarray  # each class's rows add up to its share of the training weight

    @property
    def n_classes(self) -> int:
        return max(2, self.scores.shape[1])

    @property
    def prevalence(self) -> np.ndarray:
        return np.bincount(self.codes, self.weight)


def scored_rows(block: Block, sample: Sample) -> Parts:
    """The validation rows, and as a last part the rows of any class that is never validated.

    Such a class is scored by the final fit, which has seen it: that beats having no score.
    """
    valid, codes = block.valid, sample.codes
    validated = np.bincount(valid.codes, minlength=codes.max() + 1) > 0
    rows = np.concatenate([valid.rows, np.flatnonzero(~validated[codes])])
    return Parts(rows, np.append(valid.bounds, len(rows)), codes[rows], sample.weight[rows])


def out_of_fold_scores(
    Z: np.ndarray, parts: Parts, layers: np.ndarray, betas: np.ndarray, vote: bool, pool: Pool
) -> np.ndarray:
    """betas is (networks, splits + 1, outputs, nodes), already multiplied by the shares."""

    def member(network: int) -> np.ndarray:
        outputs = fold_outputs(Z, parts, layers[network], betas[network])
        return as_votes(outputs) if vote else outputs

    flops = len(parts.rows) * projection_flops(layers[0])
    total = sum(pool.map(member, range(len(layers)), flops))
    return np.divide(total, len(layers) if vote else 1)


def hold_out(scores: np.ndarray, parts: Parts, class_weights: np.ndarray) -> HeldOut:
    prevalence = class_weights / class_weights.sum()
    share = parts.weight / np.bincount(parts.codes, parts.weight)[parts.codes]
    return HeldOut(scores, parts.codes, share * prevalence[parts.codes])
