"""The online sequential ELM: keep each class's Gram matrix, add new rows to it, solve again."""

import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.pool import Pool
from fastelm._columns.encoding import Encoding
from fastelm._columns.profile import Watch
from fastelm._data.arrays import Features, block_rows
from fastelm._fitted.fitted import AnyFitted, UpdateState
from fastelm._fitted.networks import DenseNetwork, Ensemble
from fastelm._fitted.operating import mark_stale, stale_point_warnings
from fastelm._rows.census import Census, normalise
from fastelm._rows.partitions import PerRow, RowInfo
from fastelm._rows.reading import as_partitions
from fastelm._solve.least_squares import penalties, solve_by_cholesky
from fastelm._solve.problem import Feed, Grams
from .objectives import objective_of
from .rows import FitResult, StreamedFeed, pose

_FEWEST_CLASS_ROWS = 40  # below which forgetting never takes a class
_DRIFT_ADVICE = "An update keeps the levels and scaling of the fit: to change them, fit again."


def empty_state(result: FitResult) -> UpdateState:
    layers = [network.layer for network in result.ensemble.dense_networks()]
    kept, rows = [record for record in result.records if record.share > 0], result.rows
    grams = Grams(layers, len(rows.support), result.ensemble.n_outputs).entries
    ridges = [penalties(layer, record.alpha) for layer, record in zip(layers, kept, strict=True)]
    shares = np.array([record.share for record in kept])
    return UpdateState(grams, ridges, shares, np.zeros(len(rows.support)), rows.class_factors)


def update(
    fitted: AnyFitted, X: Any, y: Any, weight: Any, forgetting: float, pool: Pool
) -> tuple[AnyFitted, list[Warning]]:
    predictor, head, report, state, *_ = fitted.to_update
    assert state is not None
    objective = objective_of(head)
    data = as_partitions(X, PerRow(y, weight), objective.read_y)
    data, census, head = objective.count_update(data, head)
    report = mark_stale(report) if census.counts.any() else report
    notes = data.reduce(partial(_drift_warnings, predictor.encoding), operator.add, pool)[:1]
    state = state._replace(class_totals=_remembered(state, census, forgetting))
    feed = StreamedFeed(data, predictor.encoding)
    state, ensemble = absorb(state, predictor.ensemble, feed, census, pool)
    report = replace(report, rows_updated=report.rows_updated + int(census.counts.sum()))
    predictor = replace(predictor, ensemble=ensemble)
    updated = fitted._replace(
        predictor=predictor, head=head, report=report, update_state=state, successor=None
    )
    return updated, [*notes, *stale_point_warnings(updated)]


def _drift_warnings(
    encoding: Encoding, features: Features, info: RowInfo, pool: Pool
) -> list[Warning]:
    watch = Watch(encoding.profile)
    for raw in features.blocks(block_rows(encoding.encoder.width)):
        encoding.encode(raw, watch=watch)
    return [warning] if (warning := watch.warning(_DRIFT_ADVICE)) else []


def _remembered(state: UpdateState, batch: Census, forgetting: float) -> np.ndarray:
    """What each class's earlier rows weigh after forgetting.

    Balanced classes keep a floor, or a lone new row could carry half of the loss.
    """
    totals, counts = state.class_totals, batch.counts
    if state.class_factors is not None:
        return forgetting * totals
    mean_weight = batch.weights.sum() / max(1, counts.sum())
    row_weight = np.where(counts > 0, batch.weights / np.maximum(1, counts), mean_weight)
    return np.clip((_FEWEST_CLASS_ROWS - counts) * row_weight, forgetting * totals, totals)


def absorb(
    state: UpdateState, ensemble: Ensemble, feed: Feed, census: Census, pool: Pool
) -> tuple[UpdateState, Ensemble]:
    """Add the rows to a copy of the state, and solve the output weights from that."""
    layers = [network.layer for network in ensemble.dense_networks()]
    totals = np.maximum(state.class_totals + census.weights, 1e-280)
    by_class = feed.map(lambda block: block._replace(folds=block.codes))
    problem = pose(by_class, np.diag(1 / totals), census.n_targets)
    pool.progress.start("learning", feed.n_rows * len(layers))
    added = problem.summarise(Grams, [layer.astype("float64") for layer in layers], pool)
    retained = np.where(census.weights > 0, state.class_totals / totals, 1)[:, None, None]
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
