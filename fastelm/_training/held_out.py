"""The out-of-fold scores that a model keeps for its operating points."""

import operator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastelm._base import labels
from fastelm._base.pool import Pool
from fastelm._columns.encoding import Scale
from fastelm._data.arrays import Features
from fastelm._data.row_identity import row_hashes
from fastelm._fitted.heads import ClassHead, HeldOut
from fastelm._fitted.intervals import measure_clustering
from fastelm._fitted.metrics import rarest
from fastelm._fitted.networks import Ensemble
from fastelm._fitted.outputs import class_margin
from fastelm._fitted.predictor import Predictor
from fastelm._rows.census import Census
from fastelm._rows.cross_folds import NO_SOURCES
from fastelm._rows.partitions import RowInfo
from fastelm._rows.sample import class_quotas, sampled_rows
from fastelm._rows.splits import sides, without_first_splits
from .rescaling import for_fuller_scores, for_later_rows
from .rows import FitResult, TrainingRows

# Enough common rows are scored to come with this many rare ones. A precision of 0.8 at a recall of
# 0.5 then rests on about 60 false alarms.
_RARE_ROWS = 500
_MOST_SCORES = 2_000_000
_LEAST_GROWTH = 1.5  # in rows, for another pass to be worth its time
_TAIL = 0.02  # the share of those rows that is kept. Below it, the sample has enough.
_ROUNDING = 1e-4  # more than scores differ by between blocks, so tied rows stay on one side
_MARKS = np.dtype([("key", np.uint64), ("split", np.int16)])  # a row's hash, and what scored it


def hold_out(result: FitResult, census: Census) -> HeldOut:
    sample, totals = result.rows.sample, census.weights
    validated = result.rows.splits.valid_weight.sum(axis=0)
    if result.rows.scale.sources.are_earlier and validated.all():
        totals = validated  # the first period may have had another prevalence
    codes, weight = sample.codes[result.scored_rows], sample.weight[result.scored_rows]
    share = weight / np.bincount(codes, weight)[codes]
    return HeldOut(result.held_out_scores, codes, share * (totals / totals.sum())[codes])


def _scoring_splits(result: FitResult) -> np.ndarray:
    """The split that scored each held-out row, or -1."""
    sizes = np.diff(result.rows.scored_subsets().bounds)
    return np.repeat(np.append(np.arange(len(sizes) - 1), -1), sizes)


def refine(
    head: ClassHead,
    predictor: Predictor,
    result: FitResult,
    rows: TrainingRows,
    pool: Pool,
) -> ClassHead:
    """Put more common rows behind the extreme cuts, and all the scores on the model's own scale."""
    held_out, ties, census = head.held_out, rows.ties, rows.census
    if rows.groups is not None:
        groups = rows.groups[result.scored_rows]
        groups = labels.encode(groups, labels.distinct(groups, "groups"))
        head = replace(head, clustering=measure_clustering(held_out, groups))
    marks = np.zeros(len(held_out.codes), _MARKS)
    marks["split"] = _scoring_splits(result)
    marks["key"] = ties.sample_keys[result.scored_rows] if ties else 0
    if rows.stream and (search := _plan_search(head, result, rows)):
        pool.progress.start("scoring", 1)
        found = rows.stream.data.reduce(search.run, operator.add, pool)
        held_out, marks = _with_tail(held_out, marks, search, found)
    if rows.scale.sources.are_earlier:
        scores, periods = held_out.scores.copy(), marks["split"].copy()
        for split, rescale in enumerate(for_later_rows(result, predictor.ensemble)):
            scores[periods == split] = rescale(scores[periods == split])
        held_out = held_out._replace(scores=scores)
        head = replace(head, periods=periods, positive=rarest(census.weights))
    elif rows.probe:
        held_out, doubt = for_fuller_scores(result, rows, predictor, held_out, marks["split"])
        head = replace(head, doubt=doubt)
    if ties:
        held_out = ties.place(held_out, marks["key"], predictor)
    return replace(head, held_out=held_out)


class _Found(NamedTuple):
    tail: HeldOut
    marks: np.ndarray
    totals: np.ndarray  # each class's weight, over all the rows that were scored


@dataclass(frozen=True)
class _TailSearch:
    """Finds the common rows that are most like the rare class, each by its own fold's model."""

    census: Census
    quotas: np.ndarray
    scale: Scale
    ensembles: list[Ensemble]
    n_unscored_splits: int
    offsets: np.ndarray
    rare: int
    cutoff: float
    ids: tuple[str, ...] | None  # as `Ties` has them, if there are ties

    def in_tail(self, scores: np.ndarray) -> np.ndarray:
        return class_margin(scores - self.offsets, self.rare) > self.cutoff

    def run(self, features: Features, info: RowInfo, pool: Pool) -> list[_Found]:
        rows, weight = sampled_rows(self.census, self.quotas, info)
        folds = without_first_splits(info.folds[rows], self.n_unscored_splits)
        times = sum((sides(folds, k)[1] for k in range(len(self.ensembles))), np.zeros(len(rows)))
        totals = np.bincount(info.codes[rows], weight * times, len(self.quotas))
        rows, weight, folds = rows[times > 0], weight[times > 0], folds[times > 0]

        def score(Z: np.ndarray, span: slice) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
            found = []
            for split, ensemble in enumerate(self.ensembles):
                if len(own := np.flatnonzero(sides(folds[span], split)[1])):
                    scores = ensemble.outputs(Z[own])
                    kept = span.start + own[is_kept := self.in_tail(scores)]
                    found.append((scores[is_kept], kept, np.full(len(kept), split)))
            return found

        blocks = self.scale.blocks(features, rows, info.cross_folds_of(rows), pool, score)
        nothing = np.empty((0, len(self.offsets))), np.empty(0, int), np.empty(0, int)
        parts = zip(nothing, *(part for block in blocks for part in block), strict=True)
        scores, kept, splits = map(np.concatenate, parts)
        order = np.argsort(kept, kind="stable")
        scores, rows, weight = scores[order], rows[kept[order]], weight[kept[order]]
        marks = np.zeros(len(rows), _MARKS)
        marks["split"] = splits[order]
        if self.ids is not None:
            distinct, places = np.unique(rows, return_inverse=True)
            marks["key"] = row_hashes(features, distinct, self.ids)[places]
        return [_Found(HeldOut(scores, info.codes[rows], weight), marks, totals)]


def _plan_search(head: ClassHead, result: FitResult, rows: TrainingRows) -> _TailSearch | None:
    """None if the sample has about as many common rows as are wanted, or as there are."""
    (scores, codes, _), prevalence = head.held_out, head.held_out.prevalence
    rare, census = rarest(prevalence), rows.census
    n_scored, counts = np.count_nonzero(codes != rare), census.counts
    n_sampled = np.count_nonzero(rows.sample.codes != rare)
    scored_share = n_scored / n_sampled
    counts[rare] = 0
    # A single held-out part is to give as many as folds would.
    wanted = max(_RARE_ROWS / (prevalence[rare] * (len(counts) - 1)), n_sampled)
    wanted = min(wanted, _MOST_SCORES / scores.shape[1], scored_share * counts.sum())
    if wanted < _LEAST_GROWTH * n_scored:
        return None
    margins = class_margin(scores - head.offsets, rare)[codes != rare]
    n_splits = len(result.rows.splits)
    return _TailSearch(
        census=census,
        quotas=class_quotas(counts, round(wanted / scored_share)),
        scale=replace(rows.scale, sources=NO_SOURCES),
        ensembles=list(map(result.of_split, range(n_splits))),
        n_unscored_splits=len(rows.splits) - n_splits,
        offsets=head.offsets,
        rare=rare,
        cutoff=float(np.quantile(margins, 1 - _TAIL, method="higher")) + _ROUNDING,
        ids=rows.ties.ids if rows.ties else None,
    )


def _with_tail(
    held_out: HeldOut, marks: np.ndarray, search: _TailSearch, found: list[_Found]
) -> tuple[HeldOut, np.ndarray]:
    """The larger sample's tail takes the place of the smaller's. Classes keep their weights."""
    totals, prevalence = np.sum([each.totals for each in found], axis=0), held_out.prevalence
    is_kept = ~search.in_tail(held_out.scores) | (totals == 0)[held_out.codes]
    parts = [HeldOut(*(values[is_kept] for values in held_out))]
    for (scores, codes, weight), _, _ in found:
        parts.append(HeldOut(scores, codes, weight / totals[codes] * prevalence[codes]))
    scores, codes, weight = map(np.concatenate, zip(*parts, strict=True))
    if not (reached := np.bincount(codes, weight, len(totals))).all():
        return held_out, marks
    marks = np.concatenate([marks[is_kept], *(each.marks for each in found)])
    return HeldOut(scores, codes, weight * (prevalence / reached)[codes]), marks
