"""The method "boosted": small ELMs of gated nodes, each solved for what the earlier ones miss.

The model is the mean of a few members. Each trains on one split, and starts from direct links. It
then adds stages, a round at a time, until the members' pooled held-out loss stops falling.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, islice, takewhile
from threading import Event

import numpy as np

from fastelm._base.errors import named
from fastelm._base.pool import Pool
from fastelm._columns.encoders import TrainingEncoder
from fastelm._columns.encoding import Encoding, encode_for_boosting
from fastelm._data.arrays import Raw
from fastelm._fitted.networks import BoostedNetwork, Ensemble, join_stages
from fastelm._rows.census import Census
from fastelm._rows.partitions import Partitions
from fastelm._rows.sample import Sample
from fastelm._rows.splits import TRAIN
from fastelm._solve.problem import Subsets
from fastelm._training.learner import FitContext, Learner, Options, check_memory
from fastelm._training.objectives import Objective
from fastelm._training.rows import FitResult, NetworkRecord, TrainingRows
from fastelm.kernels.stages import Stages
from .directions import find_inputs
from .layout import Layout, Side, lay_out, row_bytes, rows_within_memory
from .links import fit_links
from .member import Grown, Member, Plan
from .settings import BoostSettings

_COMPARED_ROWS = 4_096
_MOST_DISAGREEMENT = 0.5  # beyond it the scores are all but constant, and the share says nothing


@dataclass(frozen=True)
class Boosted(Learner):
    settings: BoostSettings = field(default_factory=BoostSettings)
    sample_dtype = "float32"

    def sample_rows(self, census: Census, width: int) -> int:
        return rows_within_memory(census, width)

    def encode(
        self, raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
    ) -> tuple[Encoding, TrainingEncoder]:
        return encode_for_boosting(raw, sample, data, updatable, pool)

    def learn(
        self, rows: TrainingRows, objective: Objective, options: Options, context: FitContext
    ) -> FitResult:
        return boost(rows, objective, self.settings, context)[0]


def boost(
    given: TrainingRows, objective: Objective, settings: BoostSettings, context: FitContext
) -> tuple[FitResult, float]:
    """Also returns the stages' gain, as `_grow` measures it."""
    (n_rows, width), n_splits = given.all_versions.shape, len(given.splits)
    request = f"{n_rows:,} rows, with {width - 1:,} inputs and {given.census.describe_outputs()},"
    check_memory(n_rows * row_bytes(width, given.n_outputs), request, named("max_rows"))

    # Folds' members have between them learnt from every row. Under other splits, such as those
    # in time order, they only find when to stop, and further members learn from all the rows.
    are_folds, n_final = given.splits.complement, settings.final_members
    rows = given.last_splits(n_splits if are_folds else min(n_splits, settings.most_members))
    n_final = 0 if are_folds and n_splits >= n_final else n_final
    layout, kept = lay_out(rows, objective, settings), slice(-n_final, None)
    plan = Plan(layout, objective, settings)
    members = _start_members(rows, plan, n_final, context)
    scores, gain = _grow(members, plan, context.pool)
    context.lap("boost")

    # The members learnt the classes as common as they are. This gives them the caller's weights.
    totals, own = rows.splits.train_weight[-1], np.bincount(layout.codes, layout.weight)
    factors = 1 / totals if rows.class_factors is None else rows.class_factors
    shift = objective.start(np.log(factors) + np.log(totals) - np.log(own))

    # The members' layout is large, so what outlives this call holds only their weights.
    mean = partial(_mean_network, shift, objective.score_unit)
    weights, n_validators = [(each.links, each.rounds) for each in members], len(layout.roles)
    network, subsets = mean(weights[kept]), rows.scored_subsets()
    held_out = (_out_of_fold(scores, kept, subsets, layout) + shift) * objective.score_unit
    fold_scores, selection = objective.scorer(rows, subsets)(held_out[:, None])
    alpha, n_stages = settings.ridge / float(layout.weight.sum()), len(network.stages.biases)
    record = NetworkRecord(network.n_nodes, alpha, 1.0, fold_scores[:, 0], selection[0], n_stages)
    context.lap("score")
    ensemble = Ensemble((network,), layout.n_outputs, vote=False)
    result = FitResult(
        ensemble=ensemble,
        of_split=lambda split: replace(ensemble, networks=(mean([weights[split % n_validators]]),)),
        rows=rows,
        scored_rows=subsets.rows,
        held_out_scores=held_out,
        records=[record],
        best=0,
        averaged_away=_disagreement(scores[kept], layout),
    )
    return result, gain


def _start_members(
    rows: TrainingRows, plan: Plan, n_final: int, context: FitContext
) -> list[Member]:
    layout, settings = plan.layout, plan.settings
    sides = list(map(Side, layout.roles, rows.split_columns))
    sides += [Side((layout.weight > 0) * np.int8(TRAIN), rows.split_columns[-1])] * n_final
    inputs = find_inputs(layout, rows.encoding.scaler, settings.partners)
    links = fit_links(layout, sides, plan.objective, settings, context.pool)
    each = zip(sides, links, context.rng.spawn(len(sides)), strict=True)
    return [Member(plan, inputs, *own) for own in each]


def _grow(members: list[Member], plan: Plan, pool: Pool) -> tuple[list[np.ndarray], float]:
    """Grow the members side by side. Each keeps its rounds up to the best.

    Returns each one's scores for all rows at that point, and the stages' gain: how far they have
    lowered the summed out-of-fold loss, in which a row of the rarest class weighs 1.
    """
    start, stopped, settings = sum(member.grown.loss for member in members), Event(), plan.settings
    best, kept, progressed, scores = np.inf, 0, 0, [member.grown.scores for member in members]
    class_weights = np.bincount(plan.layout.codes, plan.layout.weight)

    def grow(member: Member) -> Grown:
        return member.grown if stopped.is_set() else member.grow()

    # A free thread starts on the next round, or one of two would idle through every fifth member.
    # No more tasks are in hand than there are members, so a member is never in two at once.
    turns = islice(cycle(members), len(members) * settings.most_rounds)
    turns_left = takewhile(lambda _: not stopped.is_set(), turns)
    results = pool.map(grow, turns_left, plan.round_flops, ahead=len(members))
    pool.progress.start("boosting", settings.most_rounds)
    for count in range(1, settings.most_rounds + 1):
        grown = list(islice(results, len(members)))
        loss = sum(each.loss for each in grown)
        pool.progress.advance(1)
        if loss < best - plan.objective.least_gain(class_weights, loss):
            progressed = count
        if loss <= best:
            best, kept, scores = loss, count, [each.scores for each in grown]
        del grown  # or a further set of scores would be held through the next round
        if count - progressed >= settings.patience:
            break
    stopped.set()
    list(results)  # waits for any that has started
    for member in members:
        del member.rounds[kept:]
    return scores, start - best


def _mean_network(
    shift: np.ndarray, unit: float, members: list[tuple[np.ndarray, list[Stages]]]
) -> BoostedNetwork:
    """Of members' links and rounds."""
    links = np.sum([own for own, _ in members], axis=0)
    links[:, -1] += shift * len(members)
    stages = join_stages([stages for _, rounds in members for stages in rounds])
    return BoostedNetwork(links, stages).times(unit / len(members))


def _out_of_fold(
    scores: list[np.ndarray], kept: slice, subsets: Subsets, layout: Layout
) -> np.ndarray:
    """Each subset's scores by its member. The last subset, which none validates, gets the mean."""
    *validated, others = np.split(layout.places[subsets.rows], subsets.bounds[1:-1])
    parts = [scores[split % len(layout.roles)][:, own] for split, own in enumerate(validated)]
    parts.append(np.mean([own[:, others] for own in scores[kept]], axis=0))
    return np.concatenate(parts, axis=1).T.astype(np.float64, order="C")


def _disagreement(scores: list[np.ndarray], layout: Layout) -> float:
    """The share of a member's variance, within the largest class, that the members' mean lacks."""
    codes = layout.codes[: layout.n_rows]
    rows = np.flatnonzero(codes == np.bincount(codes).argmax())
    chosen = np.array([own[:, rows[:: 1 + len(rows) // _COMPARED_ROWS]] for own in scores], float)
    between, whole = chosen.var(axis=0).mean(), chosen.var(axis=2).mean()
    return min(_MOST_DISAGREEMENT, float(between / whole)) if whole > 0 else 0.0
