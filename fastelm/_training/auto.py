"""The method "auto": "boosted", blended with "balanced" where its stages have little to go on."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastelm._fitted.ensemble import Ensemble
from fastelm._rows.classes import Census
from fastelm._rows.sample import SAMPLE_ROWS
from .balanced import BALANCED, choose, draw
from .boosted import BOOSTED, boost
from .loss import SquaredLoss
from .method import Flat, Method, Options, Run
from .mixing import mix
from .rows import TrainingRows
from .score import TIE_DIGITS
from .select import Learnt
from .threshold import SmoothedGmean

# The flat networks' part of the blend falls from `_MOST_FLAT` to 0 as the stages' out-of-fold gain
# rises to `_AMPLE_GAIN`. A gradual fall leaves no size at which accuracy jumps.
_MOST_FLAT, _AMPLE_GAIN = 0.65, 50.0
_MOST_ROW_GAIN = 4.0  # the gain is capped at this much for each row of the rarest class
# Flat networks take about 26 bytes for a cell of Z. Small data gets them however wide it is.
_FLAT_CELLS, _SMALL_ROWS = 7_000_000, 4_000
# Every stage has weights and scores for each output. Past this many, "balanced" is used instead.
_MOST_CLASSES = 128
# In a blend, two ridge strengths score as well as the three of "balanced", in less time.
_TWO_CLASS_ALPHAS = 5e-6, 2e-4


def _learn(rows: TrainingRows, loss: SquaredLoss, options: Options, run: Run) -> Learnt:
    boosted, gain = boost(rows, loss, options, run)
    n_rows, width = rows.sample.Z.shape
    blends = n_rows <= min(SAMPLE_ROWS, max(_SMALL_ROWS, _FLAT_CELLS // width))
    blends = blends and (rows.n_targets > 0 or _flat_part(gain, rows.support) > 0)
    if not (blends or options.with_successor):
        return boosted
    rows = boosted.rows._replace(sample=boosted.rows.sample.astype("float64"))
    blind = partial(draw, with_pilots=False)
    if len(rows.support) == 2:
        # The direct links are linear enough, and a second linear part costs accuracy.
        blind = partial(blind, with_linear=False, node_alphas=_TWO_CLASS_ALPHAS)
    flat, learnt = Flat(blind, choose)(rows, loss, options, run), boosted
    if blends and rows.n_targets:
        outputs = np.array([flat.held_out_scores, boosted.held_out_scores])
        shares = mix(outputs, rows, flat.scored_rows)
        learnt = _blend(flat, boosted, shares[0], *shares.tolist())
    elif blends:
        flat_part = _flat_part(gain, rows.support)
        learnt = _blend(flat, boosted, flat_part, *_class_shares(flat, boosted, flat_part))
    return learnt._replace(successor=flat if options.with_successor else None)


def _flat_part(gain: float, support: np.ndarray) -> float:
    # What the stages gain on some classes says nothing of another, least of all a tiny one.
    gain = min(gain / (len(support) - 1), _MOST_ROW_GAIN * support.min())
    return _MOST_FLAT * (1 - max(0, gain) / _AMPLE_GAIN)


def _class_shares(flat: Learnt, boosted: Learnt, flat_part: float) -> list[float]:
    """Each one's scores count in units of their own spread within the classes."""
    sample, rows = flat.rows.sample, flat.scored_rows
    gmean = SmoothedGmean(sample.codes[rows], sample.weight[rows])
    scores = np.array([flat.held_out_scores.T, boosted.held_out_scores.T])
    spreads = gmean.spread(gmean.margins(scores, gmean.midpoints(scores)))[:, 0]
    parts = np.array([flat_part, 1 - flat_part]) / spreads
    return list((parts / parts.sum()).tolist())


def _blend(
    flat: Learnt, boosted: Learnt, flat_part: float, flat_share: float, boosted_share: float
) -> Learnt:
    def blended(of_flat: Ensemble, of_boosted: Ensemble) -> Ensemble:
        networks = (
            *(network.times(flat_share) for network in of_flat.networks if flat_share),
            *(network.times(boosted_share) for network in of_boosted.networks if boosted_share),
        )
        return replace(of_flat, networks=networks)

    selection_scores = np.append(flat.selection_scores, boosted.selection_scores)
    return flat._replace(
        ensemble=blended(flat.ensemble, boosted.ensemble),
        of_split=lambda split: blended(flat.of_split(split), boosted.of_split(split)),
        averaged_away=(1 - flat_part) ** 2 * boosted.averaged_away,
        held_out_scores=flat_share * flat.held_out_scores + boosted_share * boosted.held_out_scores,
        fold_scores=np.vstack([flat.fold_scores, boosted.fold_scores]),
        selection_scores=selection_scores,
        alphas=np.append(flat.alphas, boosted.alphas),
        shares=np.append(flat_share * flat.shares, boosted_share),
        best=int(selection_scores.round(TIE_DIGITS).argmax()),
    )


def _stand_in(census: Census) -> Method | None:
    return BALANCED if (census.n_targets or len(census.classes)) > _MOST_CLASSES else None


AUTO = replace(BOOSTED, name="auto", learn=_learn, stand_in=_stand_in)
