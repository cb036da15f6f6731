"""The online sequential ELM: keep each class's Gram matrix, add new rows to it, solve again."""

from dataclasses import replace

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.pool import Pool
from fastelm._data.classes import Census, encode_classes, find_classes
from fastelm._data.known_classes import check_spelt_like
from fastelm._data.partitions import Partitions
from fastelm._fitted.ensemble import DenseNetwork, Ensemble
from fastelm._fitted.fitted import Fitted, UpdateState
from fastelm._fitted.operating import mark_stale, stale_point_warnings
from fastelm._solve.least_squares import penalties, solve_by_cholesky
from fastelm._solve.problem import Feed
from fastelm._solve.summaries import Grams
from .loss import normalise, pose
from .rows import StreamedFeed
from .select import Learnt
from .update_batch import screen_batch

_FEWEST_CLASS_ROWS = 40  # below which forgetting never takes a class


def empty_state(learnt: Learnt, class_factors: np.ndarray | None) -> UpdateState:
    layers = [network.layer for network in learnt.ensemble.dense_networks()]
    kept, n_classes = learnt.shares > 0, len(learnt.rows.support)
    grams = Grams(layers, n_classes, learnt.ensemble.n_outputs).entries
    ridges = list(map(penalties, layers, learnt.alphas[kept]))
    return UpdateState(grams, ridges, learnt.shares[kept], np.zeros(n_classes), class_factors)


def update(
    fitted: Fitted, data: Partitions, forgetting: float, pool: Pool
) -> tuple[Fitted, list[Warning]]:
    predictor, decision, report, state, *_ = fitted.successor or fitted
    assert state is not None
    check_spelt_like(found := find_classes(data), decision.classes, "To add a class, fit again.")
    data, notes = screen_batch(data, predictor.encoding, pool)
    data, census = encode_classes(data, decision.classes, found)
    state = state._replace(class_totals=_remembered(state, census, forgetting))
    feed = StreamedFeed(data, predictor.encoding)
    state, ensemble = absorb(state, predictor.ensemble, feed, census.weights, pool)
    report = replace(report, rows_updated=report.rows_updated + int(census.counts.sum()))
    if census.counts.any():
        decision, report = replace(decision, is_stale=True, unlabelled=None), mark_stale(report)
    predictor = replace(predictor, ensemble=ensemble)
    updated = fitted._replace(
        predictor=predictor, decision=decision, report=report, update_state=state, successor=None
    )
    return updated, [*notes, *stale_point_warnings(updated)]


def _remembered(state: UpdateState, batch: Census, forgetting: float) -> np.ndarray:
    """What each class's earlier rows now weigh. Balance would give a lone row half of the loss."""
    totals, counts = state.class_totals, batch.counts
    if state.class_factors is not None:
        return forgetting * totals
    mean_weight = batch.weights.sum() / max(1, counts.sum())
    row_weight = np.where(counts > 0, batch.weights / np.maximum(1, counts), mean_weight)
    return np.clip((_FEWEST_CLASS_ROWS - counts) * row_weight, forgetting * totals, totals)


def absorb(
    state: UpdateState, ensemble: Ensemble, feed: Feed, class_weights: np.ndarray, pool: Pool
) -> tuple[UpdateState, Ensemble]:
    """Add the rows to a copy of the state, and solve the output weights from that."""
    layers = [network.layer for network in ensemble.dense_networks()]
    totals = np.maximum(state.class_totals + class_weights, 1e-280)
    problem = pose(feed.map(lambda block: block._replace(folds=block.codes)), np.diag(1 / totals))
    pool.progress.start("learning", feed.n_rows * len(layers))
    added = problem.summarise(Grams, [layer.astype("float64") for layer in layers], pool)
    retained = np.where(class_weights > 0, state.class_totals / totals, 1)[:, None, None]
    grams = [new + old * retained for new, old in zip(added, state.grams, strict=True)]
    class_shares = normalise(state.class_factors, totals) * totals

    def solve(network: int) -> DenseNetwork:
        layer, gram = layers[network], np.tensordot(class_shares, grams[network], 1)
        betas = solve_by_cholesky(gram[None], state.penalties[network][None], False, "float64")
        if betas is None:
            problem = "is too small for an updatable model: fit with 1e-8 or more"
            raise ParameterError(f"{named('alpha')} {problem}.")
        beta = betas[0, 0] * state.shares[network]
        return DenseNetwork(layer, beta.astype(layer.weights.dtype))

    networks = tuple(pool.map(solve, range(len(layers)), float(layers[0].n_columns) ** 3))
    return state._replace(grams=grams, class_totals=totals), replace(ensemble, networks=networks)
