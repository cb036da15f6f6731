"""The method "balanced": flat networks whose nodes are fitted to the data's shape.

Sparse nodes read two columns, which suits thresholds and heavy tails. Dense ones read all, which
suits smooth boundaries. The data's size and shape choose among three ways to draw them. Each says
which way a node faces, and a training row where it turns.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, islice
from typing import Self

import numpy as np

from fastelm._base.pool import Pool
from fastelm._columns.encoders import TrainingEncoder
from fastelm._columns.encoding import Encoding, encode_in_two_views, encode_without_labels
from fastelm._data.arrays import Raw
from fastelm._fitted.layer import Layer
from fastelm._fitted.networks import DenseNetwork, Ensemble
from fastelm._rows.census import Census
from fastelm._rows.partitions import Partitions
from fastelm._rows.sample import Sample
from fastelm._training.flat import Candidates, FlatLearner, LinearLayer, check_size
from fastelm._training.learner import FitContext, Options
from fastelm._training.objectives import Objective
from fastelm._training.rows import FitResult, NetworkRecord, TrainingRows
from .nodes import Anchors, dense_nodes, lean, linear_layer, sparse_nodes, whitening_directions
from .pilots import Pilots, reserve_pilots
from .screen import labels_read_alike, screen_columns
from .settings import BalancedSettings


@dataclass(frozen=True)
class Balanced(FlatLearner):
    settings: BalancedSettings = field(default_factory=BalancedSettings)

    def suited_to(self, objective: Objective, census: Census) -> Self:
        if objective.has_classes:
            return replace(self, settings=self.settings.for_classes(len(census.classes)))
        return replace(self, settings=self.settings.for_targets())

    def suits_all_labels(self, rows: TrainingRows) -> bool:
        return labels_read_alike(rows)

    def encode(
        self, raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
    ) -> tuple[Encoding, TrainingEncoder]:
        return encode_in_two_views(raw, sample, data, updatable, pool)

    def draw(self, rows: TrainingRows, options: Options, context: FitContext) -> Candidates:
        """For the sample alone. If it is large, pilot networks get the rows of the first splits."""
        settings = self.settings
        rows, pilot_rows = reserve_pilots(rows, settings)
        n_rows, draw = int(rows.support.sum()), _in_styles
        if pilot_rows is None:
            draw = _wide if rows.encoding.scaler.first_rank >= n_rows else draw
            n_curved, node_alphas = len(settings.styles), settings.alphas
            n_hidden = np.clip(settings.nodes_a_row * n_rows, *settings.nodes)
        else:
            draw, n_curved, node_alphas = partial(_piloted, pilot_rows), 2, settings.piloted_alphas
            n_steps = round(n_rows**0.5 / settings.root_rows_a_step)
            n_hidden = np.clip(64 * n_steps, *settings.piloted_nodes)
        # Under a dict of class weights no threshold is tuned, and a straight line through uneven
        # classes crosses 0 far from where their weights balance.
        with_linear = settings.linear_scale > 0 and rows.class_factors is None
        n_networks = options.n_networks or n_curved + with_linear
        n_hidden = options.n_hidden or int(n_hidden)
        alphas = options.alpha or tuple(n_hidden * alpha for alpha in node_alphas)
        check_size(rows, n_networks, n_hidden, len(alphas), options.updatable)
        anchors = Anchors.of(rows.sample, rows.order, options.node_activation)
        draws = draw(rows, anchors, n_hidden, settings, context)
        wanted = (layer for layer in draws if with_linear or not isinstance(layer, LinearLayer))
        candidates = Candidates(list(islice(wanted, n_networks)), alphas, rows)
        if options.alpha or settings.linear_alpha is None:
            return candidates
        barred = np.outer(candidates.is_linear, np.arange(len(alphas)) != settings.linear_alpha)
        return candidates._replace(barred=barred)

    def select(
        self, candidates: Candidates, objective: Objective, options: Options, pool: Pool
    ) -> FitResult:
        result = super().select(candidates, objective, options, pool)
        return result._replace(ensemble=_padded(result.ensemble, result.records[0].n_nodes))


class RandomFeatures(Balanced):
    """For `ELMTransformer`: one hidden layer that has seen no label. Nothing is solved."""

    is_plain = True

    def encode(
        self, raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
    ) -> tuple[Encoding, TrainingEncoder]:
        return encode_without_labels(raw, sample, data, updatable, pool)

    def learn(
        self, rows: TrainingRows, objective: Objective, options: Options, context: FitContext
    ) -> FitResult:
        """The target is 0 in every row, so output weights of 0 fit it exactly."""
        blind = replace(self, settings=replace(self.settings, pilot_rows=np.inf))
        layer = replace(blind.draw(rows, options, context).layers[0], intercept=False)
        ensemble = Ensemble((DenseNetwork(layer, np.zeros((1, layer.n_columns))),), 1, vote=False)
        record = NetworkRecord(layer.n_columns, 0.0, 1.0, np.ones(len(rows.splits)), 1.0)
        held_out = np.zeros(1, int), np.zeros((1, 1))
        return FitResult(ensemble, lambda _: ensemble, rows, *held_out, [record], best=0)


def _in_styles(
    rows: TrainingRows,
    anchors: Anchors,
    n_hidden: int,
    settings: BalancedSettings,
    context: FitContext,
) -> Iterator[Layer]:
    """A network in each style, and then a linear one."""
    screen, first_rank = screen_columns(rows, settings.screens), rows.encoding.scaler.first_rank
    directions = whitening_directions(rows, slice(first_rank), rng := context.rng)
    while True:
        for style in settings.styles:
            chances, n_sparse = screen.chances(style.focus), int(style.sparse_share * n_hidden)
            if not style.ranks:
                chances[first_rank:] = 0
            sparse = sparse_nodes(chances, n_sparse, rng) * style.sparse_scale
            dense = dense_nodes(lean(directions, chances), n_hidden - n_sparse, rng)
            yield anchors.place(np.vstack([sparse, dense * style.dense_scale]), rng)
        gains = screen.chances(settings.focus)[:first_rank]
        yield linear_layer(gains, anchors, n_hidden, settings.linear_scale, rng)


def _wide(
    rows: TrainingRows,
    anchors: Anchors,
    n_hidden: int,
    settings: BalancedSettings,
    context: FitContext,
) -> Iterator[Layer]:
    """With more columns than rows no two say much, so nodes are dense, on the steadier ranks."""
    rng = context.rng
    directions = whitening_directions(rows, slice(rows.encoding.scaler.first_rank, -1), rng)
    for scale in cycle(settings.wide_scales):
        yield anchors.place(dense_nodes(directions, n_hidden, rng) * scale, rng)


def _piloted(
    own: np.ndarray,
    rows: TrainingRows,
    anchors: Anchors,
    n_hidden: int,
    settings: BalancedSettings,
    context: FitContext,
) -> Iterator[Layer]:
    """A dense and a sparse network, on what pilots learn from their `own` rows; a linear one."""
    scaler, rng = rows.encoding.scaler, context.rng
    screened = screen_columns(rows, settings.screens).chances(settings.focus)
    blind = whitening_directions(rows, slice(scaler.first_rank), rng)
    # Pilots would pass held-out labels on, so they don't see the columns that those inform.
    sample = rows.sample._replace(Z=rows.sample.Z * ~rows.is_informed)
    pilots = Pilots(sample, own, anchors.activation, max(1, n_hidden // 2), settings, context)
    chances = np.maximum(pilots.learn_columns(screened, scaler), rows.is_informed)
    if rows.has_versions:
        directions = lean(blind, chances)
    else:
        directions = pilots.learn_directions(blind, chances)
    while True:
        yield anchors.place(dense_nodes(directions, n_hidden, rng), rng)
        sparse = sparse_nodes(chances, n_hidden, rng) * settings.piloted_sparse_scale
        yield anchors.place(sparse, rng)
        gains = screened[: scaler.first_rank]
        yield linear_layer(gains, anchors, n_hidden, settings.piloted_linear_scale, rng)


def _padded(ensemble: Ensemble, n_hidden: int) -> Ensemble:
    """Give every network `n_hidden` nodes, as model files need, by adding idle ones."""
    networks = []
    for network in ensemble.dense_networks():
        layer, count = network.layer, len(network.layer.weights)
        weights = layer.weights  # which several labels may share, so it isn't copied for nothing
        if count < n_hidden:
            weights = np.pad(weights, ((0, n_hidden - count), (0, 0)))
        beta = np.insert(network.beta, [count] * (n_hidden - count), 0, axis=1)
        networks.append(DenseNetwork(Layer(weights, layer.activation, layer.intercept), beta))
    return replace(ensemble, networks=tuple(networks))
