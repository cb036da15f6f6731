"""Solve the drawn networks for every split, and join the chosen ones into an ensemble."""

from fastelm._base.pool import Pool
from fastelm._fitted.ensemble import Ensemble, combine
from fastelm._fitted.layer import Layer
from fastelm._fitted.networks import DenseNetwork
from fastelm._solve.least_squares import TooCoarse, solve_networks

from .loss import SquaredLoss
from .method import Learnt
from .rows import TrainingRows
from .score import Candidates, scored_subsets
from .select import Selection


def solve_candidates(
    layers: list[Layer],
    alphas: tuple[float, ...],
    rows: TrainingRows,
    loss: SquaredLoss,
    dtype: str,
    pool: Pool,
) -> Candidates:
    """Solve in `dtype`, or in float64 if that is too coarse."""
    cast, feed = [layer.astype(dtype) for layer in layers], rows.feed(dtype)
    try:
        betas = solve_networks(loss.over_splits(feed, rows.splits), cast, alphas, pool)
    except TooCoarse:
        return solve_candidates(layers, alphas, rows, loss, "float64", pool)
    return Candidates(cast, betas, feed)


def assemble(
    candidates: Candidates, selection: Selection, rows: TrainingRows, vote: bool, pool: Pool
) -> Learnt:
    """Keep the networks that have a share, and score the sample's rows out of fold with them."""
    block, dtype = rows.sample.block, candidates.feed.dtype
    Z, subsets = block.astype(dtype).Z, scored_subsets(block, len(rows.splits))
    kept = [
        (candidates.layers[n], candidates.betas[n][:, selection.choices[n]] * selection.shares[n])
        for n in selection.shares.nonzero()[0]
    ]
    flops = len(subsets.rows) * candidates.layers[0].row_flops
    scores = combine(pool.map(lambda own: own[0].outputs(Z, *subsets, own[1]), kept, flops), vote)
    networks = tuple(DenseNetwork(layer, betas[-1].astype(dtype)) for layer, betas in kept)
    ensemble, n_hidden = Ensemble(networks, scores.shape[1], vote), len(kept[0][0].weights)
    return Learnt(ensemble, scores, subsets.rows, selection, rows, n_hidden, dtype)
