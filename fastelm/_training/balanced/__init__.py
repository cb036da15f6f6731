"""The method "balanced": nodes fitted to the data's shape, a class-balanced ridge, a threshold."""

from functools import partial
from itertools import islice

import numpy as np

from fastelm.kernels.sigmoid import SIGMOID
from ..budget import check_memory
from ..candidates import solve_candidates
from ..encodings import encode_in_two_views
from ..loss import SquaredLoss
from ..method import Method, Options, Run
from ..rows import TrainingRows
from ..score import smoothed_gmeans
from ..select import Learnt, select
from ..threshold import best_offsets
from .linear import LinearLayer, pad_networks
from .nodes import Anchors
from .pilots import reserve_pilots
from .recipes import choose_recipe
from .stacking import stack


def _learn(given: TrainingRows, loss: SquaredLoss, options: Options, run: Run) -> Learnt:
    # Train on the sample alone. If it is large, pilot networks get the rows of the first splits.
    rows, pilot_rows = reserve_pilots(given)
    learnt = learn_flat(rows, pilot_rows, loss, options, run)
    # The report shows every split that the caller asked for, and the pilots' have no score.
    unscored = np.full((len(learnt.shares), len(given.splits) - len(rows.splits)), np.nan)
    return learnt._replace(fold_scores=np.hstack([unscored, learnt.fold_scores]))


def learn_flat(
    rows: TrainingRows,
    pilot_rows: np.ndarray | None,
    loss: SquaredLoss,
    options: Options,
    run: Run,
    with_linear: bool = True,
) -> Learnt:
    """Draw, solve and select networks. Every split of `rows` is scored."""
    recipe = choose_recipe(rows, pilot_rows)
    # Under a dict of class weights no threshold is tuned, and a straight line through uneven
    # classes crosses 0 far from where their weights balance.
    with_linear &= loss.class_factors is None
    n_networks = options.n_networks or recipe.n_networks - (not with_linear)
    n_hidden = options.n_hidden or recipe.n_hidden
    alphas = options.alpha or tuple(n_hidden * alpha for alpha in recipe.node_alphas)
    check_memory(rows, n_networks, n_hidden, len(alphas), options.updatable)

    anchors = Anchors.of(rows.sample, rows.order, options.method.activation)
    draws = recipe.draw(rows, anchors, n_hidden, run)
    draws = (layer for layer in draws if with_linear or not isinstance(layer, LinearLayer))
    layers = list(islice(draws, n_networks))
    run.lap("draw")

    candidates = solve_candidates(layers, alphas, rows, loss, options.dtype, run.pool)
    run.lap("solve")

    # Strengths score alike for a linear network but rank differently, so chance would choose.
    # It gets the second, a moderate one, unless the caller has listed some.
    linear = np.array([isinstance(layer, LinearLayer) for layer in layers])
    barred = None if options.alpha else np.outer(linear, np.array(alphas) != alphas[1])
    scores = smoothed_gmeans(candidates, run.pool, barred)
    run.lap("score")

    reweigh = partial(stack, linear) if linear.any() else None
    learnt = select(candidates, scores, options.combine, run.pool, reweigh)
    return learnt._replace(ensemble=pad_networks(learnt.ensemble, n_hidden))


BALANCED = Method(
    name="balanced",
    n_folds=5,
    stratified=True,
    encode=encode_in_two_views,
    activation=SIGMOID,
    loss=SquaredLoss,
    learn=_learn,
    threshold=best_offsets,
    presets=dict(combine="weighted", class_weight="balanced"),
)
