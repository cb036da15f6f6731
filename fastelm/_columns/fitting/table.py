"""Settle each column's kind, and fit its coding."""

from dataclasses import dataclass, replace

import numpy as np

from fastelm._data.columns import Column
from fastelm._data.features import Raw
from fastelm._data.ids import ID_LIKE, are_ids
from fastelm._data.long_numbers import are_merged, find_offset
from fastelm._data.number_text import PLAIN, NumberFormat, find_number_format
from fastelm._data.row_numbers import are_row_numbers, may_be_row_numbers
from fastelm._data.tables import Table, list_names
from ..calendar import CalendarCoding
from ..categories import pad_scores
from ..encoder import LevelShares, Matches, TrainingEncoder
from ..table import Coding, LeftOut, TableEncoder
from .calendar import with_lasting_parts
from .categories import CategoryStyle, fit_category, flags_per_column
from .levels import count_levels, level_quotas, tally_levels
from .passes import Passes, SamplePasses
from .supervision import Supervision


@dataclass(frozen=True, eq=False)
class TrainingTable(TrainingEncoder):
    encoder: TableEncoder
    fold_scores: dict[int, np.ndarray]  # by input column: (sets of sources, levels + 1, scores)
    own_sets: np.ndarray  # of each cross fold, in the final fit
    shares: dict[int, LevelShares]
    trendless: list[int]  # the dates whose days are constant here, so that the model ignores them

    @property
    def level_shares(self) -> dict[int, LevelShares]:
        return self.shares

    def read(self, raw: Raw, cross_folds: np.ndarray) -> tuple[np.ndarray, Matches]:
        out, matches = self.encoder.read(raw)
        for index in self.trendless:
            out[:, self.encoder.starts[index]] *= 0  # a gap stays one
        for index, scores in self.fold_scores.items():
            stop = self.encoder.starts[index + 1]
            own = scores[self.own_sets[cross_folds], matches[index].positions]
            out[:, stop - scores.shape[2] : stop] = own
        return out, matches

    @property
    def informed(self) -> list[int]:
        """All but each category's first score, its frequency."""
        stops = {self.encoder.starts[i + 1]: own.shape[2] for i, own in self.fold_scores.items()}
        return [column for stop, n in stops.items() for column in range(stop - n + 1, stop)]

    def rescore(
        self, raw: Raw, encoded: np.ndarray, matches: Matches, sets: np.ndarray
    ) -> np.ndarray:
        each = (own[sets, matches[i].positions, 1:] for i, own in self.fold_scores.items())
        return np.concatenate([np.empty((*sets.shape, 0)), *each], axis=2)


def fit_table(
    table: Table, labels: Supervision, style: CategoryStyle, passes: Passes
) -> TrainingTable:
    """`table` is the sample, which settles each column's kind. `passes` gives the scores."""
    ordinary = (name for name in table.finite_names() if not may_be_row_numbers(name))
    codings: dict[str, Coding] = dict.fromkeys(ordinary, "number")
    n_levels: dict[str, int] = {}
    trendless: list[int] = []
    for name in [name for name in table.names if name not in codings]:
        if (coding := _fit_column(column := table.column(name))) is None:
            n_levels[name] = count_levels(column)
        elif isinstance(coding, CalendarCoding) and not style.is_published:
            codings[name], has_trend = with_lasting_parts(coding, name, table, labels)
            trendless += [] if has_trend else [table.names.index(name)]
        else:
            codings[name] = coding
    most_flags = flags_per_column([*n_levels.values()], style)
    quotas = level_quotas(n_levels, labels)
    scored = {n: quotas.pop(n) for n in n_levels if n_levels[n] > most_flags}
    # A flag that no sampled row sets can't be learnt, so columns of flags alone need no pass.
    training = tally_levels(quotas, labels, SamplePasses(table, labels))
    training |= tally_levels(scored, labels, passes)
    is_whole = isinstance(passes, SamplePasses)
    for name in () if is_whole else scored:
        # The few blanks that made a column of whole numbers text may all lie outside the sample.
        levels, column = training[name].levels, table.column(name)
        format = None if column.is_categorical() else find_number_format(name, levels)
        if format and (coding := _fit_numbers(column, format)):
            codings[name] = coding
            del training[name]
    fold_scores, shares = {}, {}
    for index, name in enumerate(table.names):
        if name in training:
            fitted = fit_category(training.pop(name), most_flags, style, labels.sources)
            coding, scores, own_shares = fitted
            # Levels that are all distinct in a sample may yet recur in the other rows.
            recurs = not is_whole and own_shares.unseen < ID_LIKE
            if are_ids(n_levels[name], table.n_rows) and not recurs:
                codings[name] = LeftOut("id")
                continue
            codings[name], shares[index] = coding, own_shares
            if scores.shape[2] > 1:
                fold_scores[index] = pad_scores(scores)
    in_order = tuple(codings[name] for name in table.names)
    encoder = TableEncoder(len(codings), table.names, in_order, knows_signs=True)
    if not encoder.width:
        raise ValueError(
            f"X has no column to learn from, but for ids or row numbers: {list_names(table.names)}."
        )
    return TrainingTable(encoder, fold_scores, labels.sources.chosen[0], shares, trendless)


def _fit_column(column: Column) -> Coding | None:
    """None for a category. Text is read as the dates or the numbers that it spells."""
    if column.is_categorical():
        return "empty" if column.kind() == "empty" else None
    found = column.find_times()
    if found is not None and not np.isnan(found[0].fraction).all():
        return replace(CalendarCoding.fit(column.name, found[0]), text_format=found[1])
    if (format := column.find_number_format()) is None and (kind := column.kind()) != "number":
        return "empty" if kind == "empty" else None
    return _fit_numbers(column, format or PLAIN)


def _fit_numbers(column: Column, format: NumberFormat) -> Coding | None:
    numbers = column.numbers(format)
    if may_be_row_numbers(column.name) and are_row_numbers(column.name, numbers):
        return LeftOut("row number")
    remainders = column.remainders(numbers)
    if remainders.any() and (offset := find_offset(numbers, remainders)):
        if are_merged(numbers, remainders, offset):  # they lie far apart too, so they are codes
            return None
        format = replace(format, offset=offset)
    return "number" if format == PLAIN else format
