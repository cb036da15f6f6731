"""Settle each column's kind, and fit its coding."""

from dataclasses import dataclass

import numpy as np

from fastelm._data.features import Raw
from fastelm._data.tables import Table
from ..calendar import CalendarCoding
from ..categories import pad_scores
from ..encoder import LevelShares, Matches, TrainingEncoder
from ..table import Coding, TableEncoder
from .categories import CategoryStyle, fit_category, flags_per_column
from .levels import count_levels, level_quotas, tally_levels
from .passes import Passes, SamplePasses
from .supervision import Supervision


@dataclass(frozen=True, eq=False)
class TrainingTable(TrainingEncoder):
    encoder: TableEncoder
    fold_scores: dict[int, np.ndarray]  # by input column: (cross folds, levels + 1, scores)
    shares: dict[int, LevelShares]

    @property
    def level_shares(self) -> dict[int, LevelShares]:
        return self.shares

    def read(self, raw: Raw, cross_folds: np.ndarray) -> tuple[np.ndarray, Matches]:
        out, matches = self.encoder.read(raw)
        for index, scores in self.fold_scores.items():
            stop = self.encoder.starts[index + 1]
            out[:, stop - scores.shape[2] : stop] = scores[cross_folds, matches[index].positions]
        return out, matches


def fit_table(
    table: Table, labels: Supervision, style: CategoryStyle, passes: Passes
) -> TrainingTable:
    """`table` is the sample, which settles each column's kind. `passes` gives the scores."""
    codings: dict[str, Coding] = dict.fromkeys(table.finite_names(), "number")
    n_levels: dict[str, int] = {}
    for name in [name for name in table.names if name not in codings]:
        column = table.column(name)
        if (kind := column.kind()) == "category":
            n_levels[name] = count_levels(column)
        elif kind == "number" or kind == "empty":
            codings[name] = kind
        else:
            assert column.times is not None
            codings[name] = CalendarCoding.fit(name, column.times)
    most_flags = flags_per_column([*n_levels.values()], style)
    quotas = level_quotas(n_levels, labels)
    scored = {n: quotas.pop(n) for n in n_levels if n_levels[n] > most_flags}
    # A flag that no sampled row sets can't be learnt, so columns of flags alone need no pass.
    training = tally_levels(quotas, labels, SamplePasses(table, labels))
    training |= tally_levels(scored, labels, passes)
    fold_scores, shares = {}, {}
    for index, name in enumerate(table.names):
        if name in training:
            fitted = fit_category(training.pop(name), most_flags, style)
            codings[name], scores, shares[index] = fitted
            if len(scores) > 1:
                fold_scores[index] = pad_scores(scores)
    encoder = TableEncoder(len(codings), table.names, tuple(codings[name] for name in table.names))
    return TrainingTable(encoder, fold_scores, shares)
