"""The ensemble ELM selected by stratified cross-validation, and the paper's two baselines."""

from dataclasses import replace

from fastelm._columns.fitting.encodings import encode_to_range
from fastelm._fitted.layer import Layer
from .budget import check_memory
from .candidates import Candidates, Drawn
from .loss import SquaredLoss
from .method import Flat, Method, Options, Run
from .mixing import mix
from .rows import TrainingRows
from .score import mean_fold_gmeans, pooled_r2s
from .select import Learnt, select
from .wildness import NOTE, RIDGES, is_wild, with_limits


def _draw(rows: TrainingRows, loss: SquaredLoss, options: Options, run: Run) -> Drawn:
    assert options.n_networks and options.n_hidden and options.alpha
    check_memory(rows, options.n_networks, options.n_hidden, len(options.alpha), options.updatable)

    # Draw the first network and its challengers: W from U(-1, 1), and b from U(0, 1).
    layers, shape = [], (options.n_hidden, rows.encoding.scaler.width)
    for _ in range(options.n_networks):
        weights = run.rng.random(shape)
        weights[:, :-1] = 2 * weights[:, :-1] - 1
        # Regression gets an intercept, so that a constant added to y changes nothing else.
        layers.append(Layer(weights, options.activation, intercept=loss.n_targets > 0))

    # `Flat` now solves β = H⁺T without each fold, and once more on all the rows.
    return Drawn(layers, options.alpha, rows)


def _choose(candidates: Candidates, options: Options, run: Run) -> Learnt:
    # A network's score is its mean G-mean, or else its R², on the folds that it didn't see.
    score, reweigh = (pooled_r2s, mix) if candidates.rows.n_targets else (mean_fold_gmeans, None)

    # With combine="best", a challenger replaces the incumbent only if it scores strictly higher.
    return select(candidates, score(candidates, run.pool), options.combine, run.pool, reweigh)


class _Published(Flat):
    """The paper has no regression. One that runs wild without a ridge is solved again with one."""

    def __call__(self, rows: TrainingRows, loss: SquaredLoss, options: Options, run: Run) -> Learnt:
        learnt = super().__call__(rows, loss, options, run)
        if not (rows.n_targets and options.alpha == (0,)):
            return learnt
        if is_wild(learnt):
            run.warnings.append(NOTE)
            learnt = super().__call__(rows, loss, replace(options, alpha=RIDGES), run)
        return with_limits(learnt)


STRATIFIED = Method(
    name="stratified",
    n_folds=10,
    stratified=True,
    encode=encode_to_range,
    loss=SquaredLoss,
    learn=_Published(_draw, _choose),
    threshold=None,
    presets=dict(n_hidden=50, n_networks=11, alpha=0, combine="best"),
    cross_fitted=False,
    merges_copies=False,
    keeps_signs=False,
)
KFOLD = replace(STRATIFIED, name="kfold", stratified=False)
ELM = replace(STRATIFIED, name="elm", presets=STRATIFIED.presets | dict(n_networks=1))
