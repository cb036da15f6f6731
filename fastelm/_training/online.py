"""The online sequential ELM: keep each class's Gram matrix, add new rows to it, solve again."""

from dataclasses import replace

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.labels import check_known
from fastelm._base.pool import Pool
from fastelm._data.classes import encode_classes, find_classes
from fastelm._data.partitions import Partitions
from fastelm._fitted.ensemble import DenseNetwork, Ensemble
from fastelm._fitted.fitted import Fitted, UpdateState
from fastelm._solve.least_squares import penalties, solve_by_cholesky
from fastelm._solve.problem import Feed
from fastelm._solve.summaries import Grams
from .loss import normalise, pose
from .rows import StreamedFeed
from .select import Learnt


def empty_state(learnt: Learnt, class_factors: np.ndarray | None) -> UpdateState:
    layers = [network.layer for network in learnt.ensemble.dense_networks()]
    kept, n_classes = learnt.shares > 0, len(learnt.rows.support)
    grams = Grams(layers, n_classes, learnt.ensemble.n_outputs).entries
    ridges = list(map(penalties, layers, learnt.alphas[kept]))
    return UpdateState(grams, ridges, learnt.shares[kept], np.zeros(n_classes), class_factors)


def update(fitted: Fitted, data: Partitions, forgetting: float, pool: Pool) -> Fitted:
    predictor, decision, report, state, _ = fitted.successor or fitted
    assert state is not None
    check_known(find_classes(data), decision.classes, "To add a class, fit again.")
    data, census = encode_classes(data, decision.classes)
    state = state._replace(class_totals=forgetting * state.class_totals)
    feed = StreamedFeed(data, predictor.encoding)
    state, ensemble = absorb(state, predictor.ensemble, feed, census.weights, pool)
    report = replace(report, rows_updated=report.rows_updated + int(census.counts.sum()))
    return Fitted(replace(predictor, ensemble=ensemble), decision, report, state)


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
