"""The method "boosted": small ELMs of gated nodes, each solved for what the earlier ones miss.

The model is the mean of a few members. Each trains on one split, and starts from direct links. It
then adds stages, a round at a time, until the members' pooled held-out loss stops falling.
Stages learn from a sample. On large data, `all_rows` then adds rules that learn from every row.
With more effort, `search` boosts again with other settings.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, groupby, islice, takewhile
from threading import Event

import numpy as np

from fastelm._base.errors import named
from fastelm._base.pool import OutOfTime, Pool
from fastelm._columns.encoders import TrainingEncoder
from fastelm._columns.encoding import Encoding, encode_for_boosting
from fastelm._data.arrays import Raw
from fastelm._data.constraints import is_additive
from fastelm._fitted.networks import BoostedNetwork, Ensemble, join_gates
from fastelm._fitted.outputs import output_count
from fastelm._rows.census import Census
from fastelm._rows.partitions import Partitions
from fastelm._rows.sample import Sample
from fastelm._rows.splits import TRAIN, Splits, hold_out_one_fold
from fastelm._solve.problem import Subsets
from fastelm._training.budget import Budget
from fastelm._training.learner import FitContext, Learner, Options, check_memory
from fastelm._training.objectives import Objective
from fastelm._training.rows import FitResult, NetworkRecord, TrainingRows
from .all_rows import Team, check_room, learn_from_all_rows
from .directions import Inputs, find_inputs
from .layout import Layout, Side, lay_out, row_bytes, rows_within_memory
from .limits import contrary_signs
from .links import fit_links
from .member import Grown, Member, Plan, compared_scores, disagreement
from .search import Candidate, Search
from .settings import BoostSettings
from .shards import stored_row_bytes


@dataclass(frozen=True)
class Boosted(Learner):
    settings: BoostSettings = field(default_factory=BoostSettings)
    sample_dtype = "float32"

    def sample_rows(self, census: Census, width: int) -> int:
        return rows_within_memory(census, width)

    def check_room(self, data: Partitions, census: Census, options: Options) -> None:
        """Before the encoding is known, a row is taken to need only a byte for each column."""
        (n_columns, is_sparse), n_rows = data.columns(), int(census.counts.sum())
        if options.max_rows is None and n_rows >= self.settings.ample_rows:
            shape = 1, census.n_targets or output_count(len(census.classes)), census.n_targets
            check_room(data, n_rows, stored_row_bytes(1 if is_sparse else n_columns, *shape))

    def split(
        self, data: Partitions, census: Census, options: Options, rng: np.random.Generator
    ) -> tuple[Partitions, Splits]:
        if options.cv is None and _is_ample(census, options, self.settings):
            wanted = census.counts.min() // self.settings.held_rare_rows
            n_folds = int(np.clip(wanted, *self.settings.ample_folds))
            if found := hold_out_one_fold(data, census, n_folds, rng):
                return found
        return super().split(data, census, options, rng)

    def encode(
        self, raw: Raw, sample: Sample, data: Partitions, updatable: bool, pool: Pool
    ) -> tuple[Encoding, TrainingEncoder]:
        return encode_for_boosting(raw, sample, data, updatable, pool)

    def learn(
        self, rows: TrainingRows, objective: Objective, options: Options, context: FitContext
    ) -> FitResult:
        return self.start_search(rows, objective, options, context).result

    def start_search(
        self, rows: TrainingRows, objective: Objective, options: Options, context: FitContext
    ) -> Candidate:
        """The model of its own settings, whose result can `improve` by trying others."""

        def another(settings: BoostSettings, rng: np.random.Generator, budget: Budget) -> Candidate:
            return boost(rows, objective, options, settings, FitContext(rng, context.pool, budget))

        first = boost(rows, objective, options, self.settings, context)
        search = Search(first, another, objective, self.settings, options.random_state)
        return first._replace(result=first.result._replace(improve=search))


def _is_ample(census: Census, options: Options, settings: BoostSettings) -> bool:
    n_rows, n_rare = census.counts.sum(), census.counts.min()
    wants_all = options.max_rows is None or options.max_rows >= n_rows
    return wants_all and n_rows >= settings.ample_rows and n_rare >= settings.ample_rare_rows


def boost(
    given: TrainingRows,
    objective: Objective,
    options: Options,
    settings: BoostSettings,
    context: FitContext,
) -> Candidate:
    (n_rows, width), n_splits = given.all_versions.shape, len(given.splits)
    request = f"{n_rows:,} rows, with {width - 1:,} inputs and {given.census.describe_outputs()},"
    check_memory(n_rows * row_bytes(width, given.n_outputs), request, named("max_rows"))

    # Folds' members have between them learnt from every row. Under other splits, such as those
    # in time order, they only find when to stop, and further members learn from all the rows.
    are_folds, n_final = given.splits.complement, settings.final_members
    rows = given.last_splits(n_splits if are_folds else min(n_splits, settings.most_members))
    is_ample = _is_ample(given.census, options, settings)
    is_lone = is_ample and options.cv is None and n_splits == 1
    n_final = 0 if is_lone or given.splits.are_averaged else n_final
    layout, kept = lay_out(rows, objective, settings), slice(-n_final, None)
    context.warnings += contrary_signs(layout.limits, rows)
    if given.constraints and is_additive(given.constraints.interaction):
        settings = replace(settings, depth=settings.additive_depth)
    if is_ample:  # target encodings of so many rows have little noise
        settings = replace(settings, scored_rounds=settings.most_rounds)
    plan = Plan(layout, objective, settings)
    inputs = find_inputs(layout, rows, settings.partners)
    members = _start_members(rows, plan, inputs, n_final, is_lone, context)
    scores, gain, is_capped = _grow(members, plan, settings.ample_gain * is_ample, context)
    networks = [member.network() for member in members]
    context.lap("boost")

    needs_rules = is_ample or (is_capped and layout.n_rows >= settings.least_rule_rows)
    if given.stream:  # the sample has left rows out, which `max_rows` may have asked for
        needs_rules = options.max_rows is None
    if needs_rules and context.budget.allows_step():
        teams = _join_teams(members, networks, scores)
        del members, plan  # their copy of Z makes room for the stored rows
        layout = layout._replace(inputs=np.empty(0))
        known = layout, inputs, objective, settings
        with suppress(OutOfTime):
            networks, is_capped = learn_from_all_rows(given, rows, teams, *known, context)
            each = zip(teams, networks, strict=True)
            scores = [team.scores_with(own, layout, context.pool) for team, own in each]
            rows, kept = rows._replace(stream=given.stream), slice(-min(n_final, 1), None)

    # The members learnt the classes as common as they are. This gives them the caller's weights.
    totals, own = rows.splits.train_weight[-1], np.bincount(layout.codes, layout.weight)
    shift = objective.start(np.log(rows.wanted_factors) + np.log(totals) - np.log(own))
    held_out = _out_of_fold(scores, kept, subsets := rows.scored_subsets(), layout)
    places, weight = layout.places[subsets.rows], rows.sample.weight[subsets.rows]
    if len(responses := layout.responses[:, places]):
        scored = held_out.T
        if objective.is_exponential:  # a total needs no labels, so all the rows can give it
            scored, weight = np.mean(scores[kept], axis=0)[:, layout.places], rows.sample.weight
        shift = shift + objective.level(scored, responses, weight)

    # The members' layout is large, so what outlives this call holds only their weights.
    mean = partial(_mean_network, shift, objective.score_unit)
    network, n_validators = mean(networks[kept]), len(layout.roles)
    held_out = (held_out + shift) * objective.score_unit
    fold_scores, selection = objective.scorer(rows, subsets)(held_out[:, None])
    alpha = settings.ridge / float(layout.weight.sum())
    sizes = len(network.stages.biases), len(network.rules.values) if network.rules else 0, is_capped
    record = NetworkRecord(network.n_nodes, alpha, 1.0, fold_scores[:, 0], selection[0], *sizes)
    context.lap("score")
    ensemble = Ensemble((network,), layout.n_outputs, vote=False)
    result = FitResult(
        ensemble=ensemble,
        of_split=lambda split: replace(
            ensemble, networks=(mean([networks[split % n_validators]]),)
        ),
        rows=rows,
        scored_rows=subsets.rows,
        held_out_scores=held_out,
        records=[record],
        best=0,
        averaged_away=disagreement(compared := compared_scores(scores[kept], layout)),
    )
    return Candidate(result, gain, compared)


def _start_members(
    rows: TrainingRows, plan: Plan, inputs: Inputs, n_final: int, is_lone: bool, context: FitContext
) -> list[Member]:
    layout, settings = plan.layout, plan.settings
    sides = list(map(Side, layout.roles, rows.split_columns))
    sides *= settings.final_members if is_lone else 1
    sides += [Side((layout.weight > 0) * np.int8(TRAIN), rows.split_columns[-1])] * n_final
    links = fit_links(layout, sides, plan.objective, settings, context.pool)
    each = zip(sides, links, context.rng.spawn(len(sides)), strict=True)
    return [Member(plan, inputs, *own) for own in each]


def _grow(
    members: list[Member], plan: Plan, least_share: float, context: FitContext
) -> tuple[list[np.ndarray], float, bool]:
    """Grow the members side by side. Each keeps its rounds up to the best.

    A round is better than an earlier one only if it takes `least_share` off that one's loss.

    Returns each one's scores for all rows at that point, and the stages' gain: how far they have
    lowered the summed out-of-fold loss, in which a row of the rarest class weighs 1. Last, whether
    the rounds ran out while it was falling.
    """
    start, stopped, settings = sum(member.grown.loss for member in members), Event(), plan.settings
    best, kept, progressed, scores = np.inf, 0, 0, [member.grown.scores for member in members]
    class_weights, pool = np.bincount(plan.layout.codes, plan.layout.weight), context.pool

    def grow(member: Member) -> Grown:
        return member.grown if stopped.is_set() else member.grow()

    # A free thread starts on the next round, or one of two would idle through every fifth member.
    # No more tasks are in hand than there are members, so a member is never in two at once.
    turns = islice(cycle(members), len(members) * settings.most_rounds)
    turns_left = takewhile(lambda _: not stopped.is_set(), turns)
    results = pool.map(grow, turns_left, plan.round_flops, ahead=len(members))
    valid_weight = sum(member.valid_weight.sum() for member in members) or 1
    pool.progress.start("boosting", None)
    for count in range(1, settings.most_rounds + 1):
        grown = list(islice(results, len(members)))
        loss = sum(each.loss for each in grown)
        pool.progress.advance(1, loss / valid_weight)
        least = max(plan.objective.least_gain(class_weights, loss), least_share * loss)
        if loss < best - least:
            progressed = count
        if loss <= best - least_share * loss:
            best, kept, scores = loss, count, [each.scores for each in grown]
        del grown  # or a further set of scores would be held through the next round
        if count - progressed >= settings.patience or not context.budget.allows_step():
            break
    stopped.set()
    list(results)  # waits for any that has started
    for member in members:
        del member.rounds[kept:], member.winners[count:]
    return scores, start - best, count - progressed < settings.patience


def _join_teams(
    members: list[Member], networks: list[BoostedNetwork], scores: list[np.ndarray]
) -> list[Team]:
    teams = []
    each = zip(members, networks, scores, strict=True)
    for _, run in groupby(each, lambda own: id(own[0].side)):
        own, own_networks, own_scores = map(list, zip(*run, strict=True))
        winners = [winners for member in own for winners in member.winners]
        mean = _mean_network(np.zeros(1), 1, own_networks), np.mean(own_scores, axis=0)
        teams.append(Team(own[0].side, *mean, winners))
    return teams


def _mean_network(shift: np.ndarray, unit: float, members: list[BoostedNetwork]) -> BoostedNetwork:
    links = np.sum([own.links for own in members], axis=0)
    links[:, -1] += shift * len(members)
    stages, rules = [own.stages for own in members], [own.rules for own in members if own.rules]
    joined = BoostedNetwork(links, join_gates(stages), join_gates(rules) if rules else None)
    return joined.times(unit / len(members))


def _out_of_fold(
    scores: list[np.ndarray], kept: slice, subsets: Subsets, layout: Layout
) -> np.ndarray:
    """Each subset's scores by its member. The last subset, which none validates, gets the mean."""
    *validated, others = np.split(layout.places[subsets.rows], subsets.bounds[1:-1])
    parts = [scores[split % len(layout.roles)][:, own] for split, own in enumerate(validated)]
    parts.append(np.mean([own[:, others] for own in scores[kept]], axis=0))
    return np.concatenate(parts, axis=1).T.astype(np.float64, order="C")
