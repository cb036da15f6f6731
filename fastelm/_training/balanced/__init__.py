"""The method "balanced": nodes fitted to the data's shape, a class-balanced ridge, a threshold."""

from functools import partial
from itertools import islice

import numpy as np

from fastelm._columns.fitting.encodings import encode_in_two_views
from fastelm._solve.least_squares import Alphas
from ..budget import check_memory
from ..candidates import Candidates, Drawn
from ..loss import SquaredLoss
from ..method import Flat, Method, Options, Run
from ..mixing import mix
from ..rows import TrainingRows
from ..score import pooled_r2s, smoothed_gmeans
from ..select import Learnt, Reweigh, select
from ..threshold import best_offsets
from .linear import LinearLayer, are_linear, pad_networks
from .nodes import Anchors
from .pilots import reserve_pilots
from .recipes import choose_recipe
from .screen import labels_read_alike
from .stacking import stack


def draw(
    given: TrainingRows,
    loss: SquaredLoss,
    options: Options,
    run: Run,
    with_pilots: bool = True,
    with_linear: bool = True,
    node_alphas: Alphas = (),
) -> Drawn:
    """For the sample alone. If it is large, pilot networks get the rows of the first splits."""
    rows, pilot_rows = reserve_pilots(given) if with_pilots else (given, None)
    recipe = choose_recipe(rows, pilot_rows, is_regression=loss.n_targets > 0)
    # Under a dict of class weights no threshold is tuned, and a straight line through uneven
    # classes crosses 0 far from where their weights balance.
    with_linear &= loss.class_factors is None
    n_networks = options.n_networks or recipe.n_networks - (not with_linear)
    n_hidden = options.n_hidden or recipe.n_hidden
    alphas = options.alpha or tuple(n_hidden * alpha for alpha in node_alphas or recipe.node_alphas)
    check_memory(rows, n_networks, n_hidden, len(alphas), options.updatable)

    anchors = Anchors.of(rows.sample, rows.order, options.activation)
    draws = recipe.draw(rows, anchors, n_hidden, run)
    draws = (layer for layer in draws if with_linear or not isinstance(layer, LinearLayer))
    layers = list(islice(draws, n_networks))
    if options.alpha or loss.n_targets:
        return Drawn(layers, alphas, rows)
    # Strengths score alike for a linear network but rank differently, so chance would choose.
    # It gets the second, a moderate one.
    return Drawn(layers, alphas, rows, np.outer(are_linear(layers), np.array(alphas) != alphas[1]))


def choose(candidates: Candidates, options: Options, run: Run) -> Learnt:
    reweigh: Reweigh | None
    if candidates.rows.n_targets:
        scores, reweigh = pooled_r2s(candidates, run.pool), mix
    else:
        scores, linear = smoothed_gmeans(candidates, run.pool), are_linear(candidates.layers)
        reweigh = partial(stack, linear) if linear.any() else None
    learnt = select(candidates, scores, options.combine, run.pool, reweigh)
    return learnt._replace(ensemble=pad_networks(learnt.ensemble, learnt.n_hidden))


BALANCED = Method(
    name="balanced",
    n_folds=5,
    stratified=True,
    encode=encode_in_two_views,
    loss=SquaredLoss,
    learn=Flat(draw, choose, labels_read_alike),
    threshold=best_offsets,
    presets=dict(combine="weighted", class_weight="balanced"),
)
