"""The method "boosted": small ELMs of gated nodes, each solved for what the earlier ones miss."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastelm._base.errors import named
from fastelm._columns.fitting.encodings import encode_for_boosting
from fastelm._fitted.boosted import BoostedNetwork, join_stages
from fastelm._fitted.ensemble import Ensemble
from fastelm._rows.splits import TRAIN
from fastelm._solve.problem import Subsets
from fastelm.kernels.stages import Stages
from ..budget import check_bytes, describe_outputs
from ..loss import SquaredLoss
from ..method import Method, Options, Run
from ..rows import TrainingRows
from ..score import scored_subsets
from ..select import Learnt
from ..threshold import best_offsets
from .directions import find_inputs
from .layout import MOST_MEMBERS, Layout, Side, lay_out, row_bytes, rows_within_memory
from .losses import CrossEntropy, SquaredError, StageLoss
from .member import Member
from .plan import RIDGE, Plan
from .rounds import grow_together

_FINAL_MEMBERS = 3
_COMPARED_ROWS = 4_096
_MOST_DISAGREEMENT = 0.5  # beyond it the scores are all but constant, and the share says nothing


def boost(
    given: TrainingRows, loss: SquaredLoss, options: Options, run: Run
) -> tuple[Learnt, float]:
    """Also returns the stages' gain, as `grow_together` measures it."""
    _check_memory(given)
    n_splits = len(given.splits)
    rows = given.last_splits(n_splits if given.splits.complement else min(n_splits, MOST_MEMBERS))
    layout = lay_out(rows)
    stage_loss = (SquaredError if rows.n_targets else CrossEntropy)(layout, rows, loss)
    # Folds' members have between them learnt from every row. Under other splits, such as those
    # in time order, they only find when to stop, and further members learn from all the rows.
    n_final = 0 if rows.splits.complement and n_splits >= _FINAL_MEMBERS else _FINAL_MEMBERS
    plan, kept = Plan(layout, rows.n_outputs), slice(-n_final, None)
    members = _start_members(rows, layout, plan, stage_loss, n_final, run)
    scores, gain = grow_together(members, stage_loss, plan.round_flops, run.pool)
    run.lap("boost")

    # The members' layout is large, so what outlives this call holds only their weights.
    mean = partial(_mean_network, stage_loss.shift, stage_loss.score_unit)
    weights, n_validators = [(each.links, each.rounds) for each in members], len(layout.roles)
    network, subsets = mean(weights[kept]), scored_subsets(rows)
    held_out = _out_of_fold(scores, kept, subsets, layout)
    held_out = (held_out + stage_loss.shift) * stage_loss.score_unit
    fold_scores, selection = stage_loss.measure(held_out, subsets)
    run.lap("score")
    ensemble = Ensemble((network,), held_out.shape[1], vote=False)
    learnt = Learnt(
        ensemble=ensemble,
        of_split=lambda split: replace(ensemble, networks=(mean([weights[split % n_validators]]),)),
        rows=rows,
        scored_rows=subsets.rows,
        held_out_scores=held_out,
        dtype=options.dtype,
        n_hidden=network.n_nodes,
        fold_scores=fold_scores[None],
        selection_scores=selection,
        alphas=np.array([RIDGE / float(layout.weight.sum())]),
        shares=np.ones(1),
        best=0,
        averaged_away=_disagreement(scores[kept], layout),
    )
    return learnt, gain


def _check_memory(rows: TrainingRows) -> None:
    n_rows, width = rows.all_versions.shape
    request = f"{n_rows:,} rows, with {width - 1:,} inputs and {describe_outputs(rows)},"
    check_bytes(n_rows * row_bytes(width, rows.n_outputs), request, named("max_rows"))


def _start_members(
    rows: TrainingRows, layout: Layout, plan: Plan, loss: StageLoss, n_final: int, run: Run
) -> list[Member]:
    sides = list(map(Side, layout.roles, rows.split_columns))
    sides += [Side((layout.weight > 0) * np.int8(TRAIN), rows.split_columns[-1])] * n_final
    inputs, links = (
        find_inputs(layout, rows.encoding.scaler),
        loss.fit_links(layout, sides, run.pool),
    )
    each = zip(sides, links, run.rng.spawn(len(sides)), strict=True)
    return [Member(layout, plan, loss, inputs, *own) for own in each]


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


BOOSTED = Method(
    name="boosted",
    n_folds=5,
    stratified=True,
    encode=encode_for_boosting,
    loss=SquaredLoss,
    learn=lambda *arguments: boost(*arguments)[0],
    threshold=best_offsets,
    presets=dict(combine="weighted", class_weight="balanced"),
    sample_rows=rows_within_memory,
    sample_dtype="float32",
)
