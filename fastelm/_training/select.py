"""Choose each network's ridge strength and share, and join the kept ones into an ensemble."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastelm._base.pool import Pool
from fastelm._fitted.ensemble import DenseNetwork, Ensemble, combine_outputs
from fastelm._fitted.layer import Layer
from fastelm._solve.problem import Subsets
from .candidates import Candidates
from .rows import TrainingRows
from .score import TIE_DIGITS, Scores, scored_subsets

# Divided by the root of the rarest class's size, this is about a score's standard error.
_TEMPERATURE = 0.2

# Called as (the networks' out-of-fold outputs, the rows, the scored ones' positions, the shares).
Reweigh = Callable[[np.ndarray, TrainingRows, np.ndarray, np.ndarray], np.ndarray]


class Learnt(NamedTuple):
    """What a method hands back. The fields from `dtype` to `best` are those of `Report`."""

    ensemble: Ensemble
    of_split: Callable[[int], Ensemble]  # what scored that split's validation rows
    rows: TrainingRows  # as the method used them
    scored_rows: np.ndarray  # positions in the sample
    held_out_scores: np.ndarray  # the ensemble's out-of-fold scores for those, (rows, outputs)
    dtype: str
    n_hidden: int
    fold_scores: np.ndarray
    selection_scores: np.ndarray
    alphas: np.ndarray
    shares: np.ndarray
    best: int
    averaged_away: float = 0.0  # as `Decision` describes it
    successor: "Learnt | None" = None  # flat networks alone, from which an update can carry on


def select(
    candidates: Candidates, scores: Scores, combine: str, pool: Pool, reweigh: Reweigh | None = None
) -> Learnt:
    """Ties go to the earliest, which is the incumbent. `reweigh` refines "weighted" shares."""
    layers, alphas, rows, _, betas, dtype = candidates
    # One class that no candidate ever finds makes every G-mean 0. Mean recall still ranks them.
    merit = scores.selection if scores.selection.any() else scores.mean_recalls
    merit = merit.round(TIE_DIGITS)
    choices, merit, vote = merit.argmax(axis=1), merit.max(axis=1), combine == "vote"
    shares = _shares(merit, combine, rows.support.min())
    subsets = scored_subsets(rows)
    if reweigh and combine == "weighted" and scores.outputs:
        shares = reweigh(np.array(scores.outputs), rows, subsets.rows[scores.kept], shares)
    kept = [(layers[n], betas[n][:, choices[n]] * shares[n]) for n in np.flatnonzero(shares)]

    if scores.outputs and len(scores.outputs[0]) == len(subsets.rows):
        outputs = (scores.outputs[n] * shares[n] for n in np.flatnonzero(shares))
        held_out_scores = combine_outputs(outputs, vote)
    else:
        held_out_scores = _out_of_fold(kept, rows.sample.astype(dtype).Z, subsets, vote, pool)

    def of_split(split: int) -> Ensemble:
        networks = tuple(DenseNetwork(layer, own[split].astype(dtype)) for layer, own in kept)
        return Ensemble(networks, networks[0].beta.shape[0], vote)

    return Learnt(
        ensemble=of_split(-1),
        of_split=of_split,
        rows=rows,
        scored_rows=subsets.rows,
        held_out_scores=held_out_scores,
        dtype=dtype,
        n_hidden=len(layers[0].weights),
        fold_scores=scores.folds[np.arange(len(layers)), :, choices],
        selection_scores=scores.selection.max(axis=1),
        alphas=np.array(alphas)[choices],
        shares=shares,
        best=int(merit.argmax()),
    )


def _out_of_fold(
    kept: list[tuple[Layer, np.ndarray]], Z: np.ndarray, subsets: Subsets, vote: bool, pool: Pool
) -> np.ndarray:
    """A split at a time, since with many classes each network's outputs are large."""
    rows, bounds = subsets
    result = np.empty((len(rows), kept[0][1].shape[1]))

    def fill(split: int) -> None:
        ends = bounds[split : split + 2]
        own = rows[slice(*ends)], ends - ends[0]
        each = (layer.outputs(Z, *own, betas[[split]]) for layer, betas in kept)
        result[slice(*ends)] = combine_outputs(each, vote)

    splits = np.flatnonzero(np.diff(bounds))
    list(pool.map(fill, splits, len(rows) / len(splits) * len(kept) * kept[0][0].row_flops))
    return result


def _shares(merit: np.ndarray, combine: str, rarest_rows: float) -> np.ndarray:
    shares = np.ones(len(merit))
    if combine == "best":
        shares = 1.0 * (np.arange(len(merit)) == merit.argmax())
    elif combine == "weighted":
        shares = np.exp((merit - merit.max()) * rarest_rows**0.5 / _TEMPERATURE)
    return shares / shares.sum()
