"""Columns of categories: one-hot flags for a few levels, and target encoding for many."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from fastelm._base.fields import Document, Fields, expect, text_fields
from fastelm._base.forking import cached_property
from fastelm._base.onnx_graph import Graph, Value, check_text
from fastelm._data.columns import PLAIN_NUMBERS, Column
from fastelm._data.numbers import find_number_format
from fastelm._data.row_identity import ID_LIKE, are_ids
from fastelm._data.spelling import (
    GAP_WORDS,
    UNSEEN,
    UNSEEN_GAP,
    Level,
    LevelIndex,
    Markers,
    confusable,
    is_gap,
    level_text,
    level_texts,
    spells_number,
)
from fastelm._rows.cross_folds import Sources
from fastelm.kernels.oddities import MISSING, OUTSIDE
from .coding import Cell, ColumnCoding, Style, TableSample, TrainingCoding
from .drift import (
    FEWEST_ODD_ROWS,
    LEAST_SURPRISE,
    SMALL_RISE,
    Binned,
    ColumnCounts,
    ColumnDrift,
    ColumnProfile,
    LevelShares,
    Shift,
)
from .numeric import NumberCoding
from .target_encoding import (
    FEWEST_STORED_ROWS,
    MAX_CODES,
    RARE_COUNT,
    TrainingLevels,
    level_quotas,
    look_up,
    pad_scores,
    tally_levels,
)
from .unused import LeftOutCoding

FLAG_BUDGET = 400  # one-hot columns for the whole table
_FEWEST_FLAGS = 8  # the budget never cuts a column below this
_LEAST_FLAGGED_SHARE = 0.001  # of the rows, for one level of many to get a flag
_ENOUGH_FLAGGED = 0.8  # of the rows, where there are no labels to score the others by
_UNSEEN_NAME = "(unseen levels)"
_BOOLEANS = {"0": "False", "1": "True"}

_SMALL_UNSEEN_RISE = 0.02  # in place of `SMALL_RISE`
_MOST_TRACKED_LEVELS = 254  # of a column in which one level's absence is looked for
_LEAST_TRACKED_SHARE = 0.001  # a rarer level's absence from a batch shows nothing
_MERGED_CHANCE = 0.01  # few models have lookalike levels, so they can have a lower bar
_OWN_BINS, _SHARED_BINS = 20, 10  # in a check: for the commonest levels, and for the other ones
_FEWEST_BINNED_ROWS = 5  # a level with fewer in training shares a bin with the unseen ones
_LEAST_SHOWN_SHARE = 0.01  # of a level that a report names


class LevelMatch(NamedTuple):
    """A block of one column, matched to its coding's levels."""

    positions: np.ndarray  # of the level that each row is read as, or -1 for an unknown one
    codes: np.ndarray  # each row's place in the next two; -1, the last, is a missing value's
    values: list[Level]  # the distinct ones
    found: np.ndarray  # as `LevelIndex.find` gives them


@dataclass(eq=False)
class CategoryCoding(ColumnCoding):
    """One-hot flags for the first `n_flags` levels, then each level's row of `scores`.

    The level None is a missing value. Where there are scores, an unknown level is all zeros, as a
    rare one is. Elsewhere no training row had all its flags off, so it gets `unknown_flags`, or
    else is read as the commonest.
    """

    kind = "category"
    onnx_type = object

    levels: tuple[Level, ...]
    n_flags: int
    scores: np.ndarray  # as `Tally.scores` gives them: the frequency, and then those of the labels
    of_numbers: bool  # the training levels were numbers rather than text
    commonest: int  # a flagged level's position; 0 where it isn't used
    unknown_flags: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.n_levels, n_scores = len(self.levels), self.scores.shape[1]
        self.width, self.n_informed = self.n_flags + n_scores, max(0, n_scores - 1)

    @property
    def is_scored(self) -> bool:
        return self.scores.shape[1] > 0

    @property
    def unknown_position(self) -> int:
        return -1 if self.is_scored or self.unknown_flags is not None else self.commonest

    @cached_property
    def index(self) -> LevelIndex:
        return LevelIndex(self.levels)

    @classmethod
    def learn_all(cls, names: list[str], sample: TableSample) -> dict[str, TrainingCoding]:
        """Any column can be a category. They share a budget of flags, and the passes over rows."""
        labels, past_sample = sample.labels, sample.rows.reaches_past_sample
        n_levels = {name: _count_levels(sample.column(name)) for name in names}
        most_flags = _flags_per_column([*n_levels.values()], sample.style)
        quotas = level_quotas(n_levels, labels)
        scored = {name: quotas.pop(name) for name in names if n_levels[name] > most_flags}
        # A flag that no sampled row sets can't be learnt, so columns of flags alone need no pass.
        tallied = tally_levels(quotas, labels.shape, sample.count_sample)
        tallied |= tally_levels(scored, labels.shape, sample.count_all)

        def learn(name: str, training: TrainingLevels) -> TrainingCoding:
            column = sample.column(name)
            if past_sample and name in scored and (numbers := _as_numbers(column, training.levels)):
                return numbers
            coding, of_sets, shares = _fit(training, most_flags, sample.style, labels.sources)
            # Levels that are all distinct in a sample may yet recur in the other rows.
            recurs = past_sample and shares.unseen < ID_LIKE
            if are_ids(n_levels[name], sample.table.n_rows) and not recurs:
                return TrainingCoding(LeftOutCoding("id"))
            return TrainingCoding(coding, pad_scores(of_sets), shares)

        return {name: learn(name, tallied.pop(name)) for name in names}

    def cross_fitted(
        self, fold_fits: np.ndarray, match: LevelMatch, sets: np.ndarray
    ) -> np.ndarray:
        return look_up(fold_fits, sets, match.positions)

    def unlabelled_caveat(self, level_shares: np.ndarray) -> str | None:
        if (share := level_shares[: self.n_flags].sum()) >= _ENOUGH_FLAGGED:
            return None
        return (
            f"has too many levels for a flag each, so {1 - share:.0%} of the rows are told apart "
            "only by how common their level is. Encode it first"
        )

    def encode(self, column: Column, out: np.ndarray) -> LevelMatch:
        codes, distinct = column.levels
        values: list[Level] = [*level_texts(distinct), None]
        if (markers := column.markers).words:
            values = [None if text is None or markers.covers(text) else text for text in values]
        found = np.array(self.index.find(values))
        if column.holds_numbers() != self.of_numbers:
            self._check_kind(column, values, found)
        positions = np.where(found < 0, self.unknown_position, found)[codes]
        self._write(positions, out)
        return LevelMatch(positions, codes, values, found)

    def encode_cell(self, name: str, value: Any, markers: Markers) -> Cell:
        is_plain = type(value) is str and not markers.words
        if is_plain and (cell := self._met_cells.get(value)):
            return cell
        if type(value) is str and not self.of_numbers:
            text: Level = value
        elif type(value) in PLAIN_NUMBERS and (value is None or value != value):
            text = None
        elif type(value) in PLAIN_NUMBERS and self.of_numbers:
            text = level_text(value)
        else:
            return super().encode_cell(name, value, markers)
        at = self.index.position(None if markers.words and markers.covers(text or "") else text)
        at = self.unknown_position if at < 0 else at
        flags = [0.0] * self.n_flags
        if 0 <= at < self.n_flags:
            flags[at] = 1.0
        elif at < 0 and self.unknown_flags is not None:
            flags = self.unknown_flags.tolist()
        cell = flags + self._padded_scores[at].tolist(), at
        if is_plain and at >= 0 and self.levels[at] == value:
            self._met_cells[value] = cell
        return cell

    @cached_property
    def _met_cells(self) -> dict[str, Cell]:
        """By level. Other texts aren't kept, or a service's memory would grow without end."""
        return {}

    def encode_levels(self, positions: np.ndarray, out: np.ndarray) -> LevelMatch:
        self._write(positions, out)
        return LevelMatch(positions, np.empty(0), [], np.empty(0))

    def _write(self, positions: np.ndarray, out: np.ndarray) -> None:
        flagged = np.flatnonzero((positions >= 0) & (positions < self.n_flags))
        out[flagged, positions[flagged]] = 1.0
        if self.unknown_flags is not None:
            out[positions < 0] = self.unknown_flags
        if self.scores.size:
            out[:, self.n_flags :] = self._padded_scores.take(positions, axis=0)

    @cached_property
    def _padded_scores(self) -> np.ndarray:
        return pad_scores(self.scores)

    def _check_kind(self, column: Column, values: list[Level], found: np.ndarray) -> None:
        """Refuse text for numbers, or numbers for text, where the one can't stand for the other."""
        if self.of_numbers:
            for text in (values[at] or "" for at in np.flatnonzero(found == UNSEEN)):
                if not spells_number(text):
                    raise ValueError(
                        f"Column {column.name!r} of X holds text, such as {text[:40]!r}, but the "
                        "model was fitted on categories that are numbers or booleans there. "
                        "Convert the column to those."
                    )
            return
        numbers, lost = list(filter(None, values)), []
        if numbers and not self.index.has_numbers:
            lost = [level for level in self.levels if not is_gap(level)][:1]
        for number in numbers:
            if len(alike := self.index.spelt_like(number)) > 1:  # as "7" and "007" are
                lost = [self.levels[position] for position in alike[:2]]
        if lost:
            examples = " and ".join(f"{level!r:.40}" for level in lost)
            raise ValueError(
                f"Column {column.name!r} of X holds numbers or booleans, but the model was "
                f"fitted on text there, such as {examples}. Read the column as text."
            )

    def level_keys(self, positions: np.ndarray) -> np.ndarray:
        """Scored levels are too many for typical rows to show each, so they go by their risk."""
        return self._padded_scores[positions, -1] if self.is_scored else positions

    def guessed_shares(self, n_rows: int) -> LevelShares:
        """A level's first score gives its count, unless it is rare. Flags alone tell nothing."""
        if self.is_scored:
            frequency = self.scores[:, 0].clip(0, np.log(n_rows))
            shares = np.where(frequency > 0, RARE_COUNT * np.exp(frequency) / n_rows, 0)
        else:
            shares = np.full(len(self.levels), 1 / len(self.levels))
        return LevelShares(shares, np.nan if self.index.gaps else 0, max(0, 1 - shares.sum()))

    @property
    def crossed_parts(self) -> Sequence[int]:
        return (self.width - 1,)

    def drift(self, training: ColumnProfile) -> ColumnDrift:
        return _LevelDrift(training, self)

    def grid(self, numbers: np.ndarray) -> tuple[list[Any], np.ndarray]:
        encoded = np.zeros((len(self.levels) + 1, self.width))
        self._write(np.append(range(len(self.levels)), self.unknown_position).astype(int), encoded)
        return [*self.levels, _UNSEEN_NAME], encoded

    def reported(self, values: np.ndarray, match: LevelMatch) -> np.ndarray:
        """A level that the model doesn't know loses its name."""
        found, values = match.found[match.codes], values.copy()
        values[np.isin(found, [*self.index.gaps, UNSEEN_GAP])] = None
        values[found == UNSEEN] = _UNSEEN_NAME
        return values

    def to_fields(self) -> Document:
        return text_fields("level", self.levels) | {
            "n_flags": self.n_flags,
            "scores": self.scores,
            "of_numbers": self.of_numbers,
            "commonest": self.commonest,
            "unknown_flags": self.unknown_flags,
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        levels = tuple(fields.texts("level"))
        expect(len(set(levels)) == len(levels), "a column's levels are repeated")
        n_flags = fields.sizes["flags"] = fields.count("n_flags", 0, len(levels))
        scores, unknown = fields.array("scores", "levels scores"), None
        n_scores = scores.shape[1]
        expect(n_flags + n_scores and n_scores <= 1 + MAX_CODES, "a column's width is out of range")
        if fields.has("unknown_flags"):
            expect(not n_scores, "a column with scores has flags for unknown levels")
            unknown = fields.array("unknown_flags", "flags", low=0, high=1)
        commonest = fields.count("commonest", 0, max(0, n_flags - 1))
        return cls(levels, n_flags, scores, fields.value("of_numbers", bool), commonest, unknown)

    def to_onnx(self, graph: Graph, name: str, markers: Markers) -> tuple[list[Value], Value]:
        positions, parts = self._onnx_positions(graph, name, markers), []
        if self.unknown_flags is not None:
            flags = np.vstack([self.unknown_flags, np.eye(self.n_flags)])
            parts.append(graph("Gather", flags, positions))
        elif self.n_flags:
            is_on = graph("Equal", graph("Unsqueeze", positions, [1]), 1 + np.arange(self.n_flags))
            parts.append(graph.cast(is_on, np.float64))
        if self.is_scored:
            parts.append(graph("Gather", np.pad(self.scores, ((1, 0), (0, 0))), positions))
        return parts, positions

    def _onnx_positions(self, graph: Graph, name: str, markers: Markers) -> Value:
        """A graph can only look text up, so it lists the usual spellings of each level."""
        levels = [level for level in self.levels if level is not None]
        for level in levels:
            check_text(f"Column {name!r}", level)
        spelt = chain.from_iterable(map(_spellings, [*levels, *markers.words]))
        texts = list(dict.fromkeys([*levels, *sorted(GAP_WORDS), *spelt]))
        found = np.array(self.index.find(None if markers.covers(text) else text for text in texts))
        return graph(
            "LabelEncoder",
            graph("Reshape", name, [-1]),
            domain="ai.onnx.ml",
            keys_strings=texts,
            values_int64s=(np.where(found < 0, self.unknown_position, found) + 1).tolist(),
            default_int64=self.unknown_position + 1,
        )


def _spellings(level: str) -> list[str]:
    if not spells_number(level):
        return [level, level.strip(), level.lower(), level.upper(), level.title()]
    word = _BOOLEANS.get(level, level)
    return [level, f"{level}.0", level.removesuffix(".0"), word.title(), word.lower(), word.upper()]


def _count_levels(column: Column) -> int:
    codes, values = column.levels
    return len(set(level_texts(values))) + bool((codes < 0).any())


def _flags_per_column(n_levels: list[int], style: Style) -> int:
    """Return the highest cap on a column's flags that keeps the table within its budget."""

    def n_flags(cap: int) -> int:
        return sum(n if n <= cap else min(cap, style.most_flags_of_many) for n in n_levels)

    caps = range(style.most_flags, _FEWEST_FLAGS, -1)
    return next((cap for cap in caps if n_flags(cap) <= FLAG_BUDGET), _FEWEST_FLAGS)


def _as_numbers(column: Column, levels: list[Level]) -> TrainingCoding | None:
    """The few blanks that made a column of whole numbers text may all lie outside the sample."""
    format = None if column.is_categorical() else find_number_format(column.name, levels)
    return NumberCoding.learn_written(column, format) if format else None


def _fit(
    training: TrainingLevels, most_flags: int, style: Style, sources: Sources
) -> tuple[CategoryCoding, np.ndarray, LevelShares]:
    """The coding; its scores from each set of sources, as (sets, levels, scores); its shares."""
    n_levels, commonest, unknown = len(training.levels), 0, None
    fewest_rows = 0 if style.is_published else FEWEST_STORED_ROWS
    is_common = training.n_rows >= fewest_rows
    if n_levels <= most_flags and training.complete and is_common.any():
        kept = flagged = np.flatnonzero(is_common)
        scores, of_sets = np.empty((n_levels, 0)), np.empty((1, n_levels, 0))
        if style.is_published:
            commonest = int(training.weight.argmax())
        else:
            unknown = _mean_flags(training.tally.counts[flagged].sum(axis=1))
    else:
        flagged = _heaviest(training, min(most_flags, style.most_flags_of_many))
        flagged = flagged[is_common[flagged]]
        scores, of_sets = training.tally.scores(sources.sets, style.prior_rare_rows)
        telling = is_common & (scores.any(axis=1) | of_sets.any(axis=(0, 2)))
        kept = np.concatenate([flagged, np.setdiff1d(np.flatnonzero(telling), flagged)])
        alike = _mistakable(training.levels, kept)
        kept = np.concatenate([kept, alike[is_common[alike]]])
    levels = tuple(training.levels[position] for position in kept.tolist())
    coding = CategoryCoding(
        levels, len(flagged), scores[kept], training.of_numbers, commonest, unknown
    )
    return coding, of_sets[:, kept], _level_shares(training, kept, coding, fewest_rows)


def _heaviest(training: TrainingLevels, most: int) -> np.ndarray:
    heaviest = np.argsort(-training.weight, kind="stable")[:most]
    # A flag that is nearly always zero is noise that dilutes the other columns.
    counts, total = training.tally.counts[heaviest].sum(axis=(1, 2)), training.tally.totals.sum()
    return np.sort(heaviest[counts > max(1, _LEAST_FLAGGED_SHARE * total)])


def _mean_flags(counts: np.ndarray) -> np.ndarray:
    """The levels' shares with the classes equally common, from (levels, classes).

    Networks mix flags in log odds, where that mix has about the overall risk. The plain shares
    would give much less, if the risk lies in a few levels.
    """
    counts = counts[:, counts.any(axis=0)]
    return (counts / counts.sum(axis=0)).mean(axis=1)


def _mistakable(levels: list[Level], kept: np.ndarray) -> np.ndarray:
    """The other levels that would be read as a spelling of a kept one, unless they are kept too."""
    others = np.setdiff1d(np.arange(len(levels)), kept, assume_unique=True)
    if len(others) == 0:
        return others
    index = LevelIndex([levels[position] for position in kept.tolist()])
    return others[np.array(index.find(levels[position] for position in others.tolist())) >= 0]


def _level_shares(
    training: TrainingLevels, kept: np.ndarray, coding: CategoryCoding, fewest_rows: int
) -> LevelShares:
    """New rows bring unseen levels about as often as a level wouldn't be kept without a row.

    For a scored column, a level must also occur in two cross folds, which keep groups whole.
    """
    counts = training.tally.counts
    tallied = counts.sum() / training.tally.totals.sum()
    shares = (training.weight / training.weight.sum() * tallied)[kept].clip(0, 1)
    is_folded = coding.is_scored and counts.shape[1] > 1
    recurs = (counts.any(axis=2) if is_folded else counts.sum(axis=2)).sum(axis=1)[kept] > 1
    recurs &= training.n_rows[kept] > fewest_rows
    return LevelShares(shares, shares[coding.index.gaps].sum(), max(0.0, 1 - shares[recurs].sum()))


class _LevelCounts:
    """A batch's rows, by what `LevelIndex.find` gives. Its two negative values wrap round."""

    def __init__(self, n_rows: np.ndarray, examples: list[str]) -> None:
        self.n_rows = n_rows
        self.examples = examples  # an unseen level from each block that had one

    def __add__(self, other: "_LevelCounts") -> "_LevelCounts":
        return _LevelCounts(self.n_rows + other.n_rows, self.examples + other.examples)


class _LevelDrift(ColumnDrift):
    """Judges a category by the shares of its levels. An unseen level is its `OUTSIDE`."""

    def __init__(self, training: ColumnProfile, coding: CategoryCoding) -> None:
        super().__init__(training)
        self._levels, self._index, self._shares = coding.levels, coding.index, training.level_shares
        self._gaps = np.array([*coding.index.gaps, UNSEEN_GAP])

    def count(self, match: LevelMatch, own: Any, oddities: np.ndarray) -> _LevelCounts:
        own = own or _LevelCounts(np.zeros(len(self._levels) + 2), [])
        np.add.at(own.n_rows, match.found[match.codes], 1.0)
        if own.n_rows[UNSEEN] > oddities[OUTSIDE]:
            own.examples.append(match.values[(match.found == UNSEEN).argmax()] or "")
        oddities[MISSING], oddities[OUTSIDE] = own.n_rows[self._gaps].sum(), own.n_rows[UNSEEN]
        return own

    def phrase(self, batch: ColumnCounts, oddity: int) -> str:
        if oddity != OUTSIDE:
            return super().phrase(batch, oddity)
        return f"are unseen levels, such as {min(batch.own.examples)[:40]!r}"

    def is_far_more(self, batch: ColumnCounts, oddity: int) -> bool:
        if oddity == OUTSIDE and self.training.rates[OUTSIDE] >= ID_LIKE:
            return False
        small_rise = _SMALL_UNSEEN_RISE if oddity == OUTSIDE else SMALL_RISE
        return self.has_risen(batch, oddity, small_rise) and (
            self._has_lost_a_level(batch) or self.is_surprising(batch, oddity)
        )

    def _has_lost_a_level(self, batch: ColumnCounts) -> bool:
        """Beside new or missing values, that shows a renamed level, however rare it is."""
        if len(self._levels) > _MOST_TRACKED_LEVELS:
            return False
        is_absent = batch.own.n_rows == 0
        is_absent[self._index.find([None])] = False  # fewer gaps are no such sign
        return bool(batch.n_rows * self._shares[is_absent[:-2]].max(initial=0) > LEAST_SURPRISE)

    def hidden_problem(self, own: _LevelCounts) -> str | None:
        for positions, shares in reversed(self._lookalikes):
            n_rows = own.n_rows[positions]
            vanished = (n_rows == 0) & ((1 - shares) ** n_rows.sum() < _MERGED_CHANCE)
            if vanished.any() and n_rows.sum() >= FEWEST_ODD_ROWS:
                lost, kept = (self._show(positions[each.argmax()]) for each in (vanished, n_rows))
                return (
                    f"no value is {lost}, which training kept apart from {kept}, so a file or its "
                    "reader may have merged the two"
                )
        return None

    @cached_property
    def _lookalikes(self) -> list[tuple[list[int], np.ndarray]]:
        """Sets of levels that a reader may merge: their positions, and shares of their rows."""
        common, found = np.flatnonzero(self._shares >= _LEAST_TRACKED_SHARE), []
        for members in confusable([self._levels[position] for position in common]):
            positions, shares = common[members].tolist(), self._shares[common[members]]
            if is_gap(self._levels[positions[0]]):  # all may become a gap that training lacked
                positions, shares = [*positions, UNSEEN_GAP], np.append(shares, 0)
            found.append((positions, shares / shares.sum()))
        return found

    def _show(self, position: int) -> str:
        level = None if position < 0 else self._levels[position]
        return "missing" if level is None else repr(level[:40])

    def histograms(self, bins: np.ndarray, spans: np.ndarray, own: _LevelCounts) -> list[Binned]:
        """Bin 0 is for gaps, and bin 1 for unseen and very rare levels."""
        n_old = self.training.n_rows
        shares = np.append(self._shares, [0, max(0, 1 - self._shares.sum() - 1e-9)])
        ranks = np.argsort(np.argsort(-shares, kind="stable"))
        bin_of = 2 + np.where(ranks < _OWN_BINS, ranks, _OWN_BINS + ranks % _SHARED_BINS)
        bin_of[shares * n_old < _FEWEST_BINNED_ROWS] = bin_of[UNSEEN] = 1
        bin_of[self._gaps] = 0
        return [Binned(np.bincount(bin_of, shares), n_old, np.bincount(bin_of, own.n_rows))]

    def named_rates(self, rates: np.ndarray) -> dict[str, float]:
        return {"missing": rates.item(MISSING), "unseen": rates.item(OUTSIDE), "out_of_range": 0.0}

    def shift(self, values: np.ndarray, match: LevelMatch, fewest_rows: int) -> Shift | None:
        """The common level whose share has changed most."""
        old, found = self._shares, match.found[match.codes]
        new = np.bincount(found[found >= 0], minlength=len(old)) / len(found)
        is_shown = old >= max(_LEAST_SHOWN_SHARE, fewest_rows / self.training.n_rows)
        is_shown[self._index.gaps] = False
        if not is_shown.any():
            return None
        at = np.where(is_shown, np.abs(new - old), -1).argmax()
        return f"{self._levels[at]} in {old[at]:.0%}", f"{self._levels[at]} in {new[at]:.0%}"
