"""What the training rows were like, for later rows to be compared with and explained against.

The profile has each column's usual range, rates and histogram, and some *typical rows*. Those are
made up, since a model file must hold no training row. They are kept compact: an input with levels
takes one column, which holds the level's position, and any other keeps its encoded columns. Wide
sparse input is kept as a list of (row, column, value).
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from fastelm._base.errors import DriftWarning, IdLikeWarning
from fastelm._base.fields import Cutter, Document, Fields, expect
from fastelm._base.forking import cached_property
from fastelm._data.arrays import BLOCK_CELLS, Raw, canonical, entry_rows
from fastelm._data.tables import as_features
from fastelm._rows.sample import Sample, resample, thin_sample
from fastelm.kernels.oddities import MISSING, N_ODDITIES, OUTSIDE, count_oddities
from .coding import Matches
from .drift import (
    FEWEST_ODD_ROWS,
    LEAST_SURPRISE,
    N_BINS,
    N_EDGES,
    ODDS_RATIO,
    ColumnCounts,
    ColumnDrift,
    ColumnProfile,
    Histograms,
    LevelShares,
    column_edges,
    count_bins,
)
from .encoders import Encoder, Input, TrainingEncoder
from .scaling import Scaler, pooled, row_counts
from .sparse import WideEncoder

NO_PROFILE = (
    "This model has no profile of its training rows, so it can't check ranges, except against "
    "the extremes in its scaling. Fit it again to give it one."
)
_MOST_LISTED = 12  # columns in a warning

_MOST_ROWS, _FEWEST_ROWS = 8_192, 512  # that are profiled; the second is for the widest rows
_HISTOGRAM_ROWS = 4_096
# A range leaves out this share of each class at each end. By its extremes alone, one wild value
# in training would let any other unit pass.
_TAIL = 0.01
_MARGIN = 0.1  # of a range's length, at each end: a slow rise in prices is no fault
_LEAST_LENGTH = 0.01  # of its values' size, so that rounding can't put a value out of range
_NO_LIMIT = np.finfo(float).max

_USUAL_ROWS, _BALANCED_ROWS = 128, 256  # typical rows of each set
_FEWEST_TYPICAL, _KEPT_CELLS = 64, 1 << 15  # wide rows get fewer, to keep the model file small
_DRAWN_ROWS, _DRAWN_CELLS = 512, 1 << 18  # of the real rows that each set is made from
_RANK_STEPS = 8
_MOST_ENTRIES = 1 << 15  # of wide sparse rows
_MOST_STORED_ROWS = 4_096


class Typical(NamedTuple):
    usual: np.ndarray  # with the classes as common as they were; none for wide sparse input
    balanced: np.ndarray  # with the classes equally common


@dataclass(frozen=True, eq=False)
class Profile:
    """Its arrays have a column for each that the base encoder makes, as `count_oddities` wants."""

    encoder: Encoder  # the base
    limits: np.ndarray
    rates: np.ndarray  # the share of rows with each oddity; NaN if it is unknown
    n_rows: float  # as many rows of equal weight would give rates this sure
    level_shares: dict[int, np.ndarray]  # by the inputs' positions
    histograms: Histograms | None = None
    typical: Typical | None = None

    @property
    def is_measured(self) -> bool:
        """False for what `guess_profile` gives to a model that was saved without a profile."""
        return self.typical is not None

    @cached_property
    def drifts(self) -> dict[int, tuple[Input, ColumnDrift]]:
        """Each input with its measure of drift, by its position."""
        found, whole = {}, self.histograms
        for own in self.encoder.inputs:
            part = whole and Histograms(
                whole.edges[:, own.columns], whole.shares[:, own.columns], whole.n_rows
            )
            first = self.limits[:, own.start], self.rates[:, own.start]
            shares = self.level_shares.get(own.position, np.empty(0))
            training = ColumnProfile(*first, self.n_rows, shares, part)
            found[own.position] = own, own.coding.drift(training)
        return found

    @cached_property
    def suspect_counts(self) -> np.ndarray:
        """Fewer odd rows are no surprise, even if they are the whole batch."""
        with np.errstate(divide="ignore", over="ignore"):
            return np.fmax(FEWEST_ODD_ROWS, LEAST_SURPRISE / np.log(1 / self.rates))

    @cached_property
    def suspect_rates(self) -> np.ndarray:
        """No lower rate is worth a closer look."""
        rates = np.nan_to_num(self.rates, nan=1.0)
        return ODDS_RATIO * rates / (1 + (ODDS_RATIO - 1) * rates)

    def to_fields(self) -> Document:
        """The level shares are laid end to end, in the order of the inputs."""
        assert self.histograms is not None and self.typical is not None
        shares = [self.level_shares[position] for position in self.encoder.categories]
        return {
            "n_rows": self.n_rows,
            "limits": self.limits,
            "rates": self.rates,
            "level_shares": np.concatenate([np.empty(0), *shares]),
            "bin_edges": self.histograms.edges,
            "bin_shares": self.histograms.shares,
            "binned_rows": self.histograms.n_rows,
            "usual_rows": self.typical.usual,
            "balanced_rows": self.typical.balanced,
        }

    @classmethod
    def from_fields(cls, fields: Fields, base: Encoder) -> Self:
        n_levels = {position: own.n_levels for position, own in base.categories.items()}
        fields.sizes["profiled"] = base.width
        shares = Cutter(fields.array("level_shares", str(sum(n_levels.values())), low=0, high=1))
        return cls(
            encoder=base,
            limits=fields.array("limits", "4 profiled"),
            rates=fields.array("rates", f"{N_ODDITIES} profiled", low=0, high=1),
            n_rows=fields.number("n_rows", 1, 1e18),
            level_shares={position: shares.cut(n) for position, n in n_levels.items()},
            histograms=Histograms(
                fields.array("bin_edges", f"{N_EDGES} profiled"),
                fields.array("bin_shares", f"{N_BINS} profiled", low=0, high=1),
                fields.number("binned_rows", 1, 1e18),
            ),
            typical=Typical(
                _read_typical(fields, "usual_rows", base),
                _read_typical(fields, "balanced_rows", base),
            ),
        )


class Watch:
    """The counts of one batch. Its blocks may come in any order, and from several threads."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.n_rows = profile, 0
        self._oddities = np.zeros(profile.rates.shape)
        self._own: dict[int, Any] = {}  # by position: what an input's `ColumnDrift` has counted
        self._lock = threading.Lock()

    def add(self, encoded: np.ndarray, matches: Matches) -> None:
        """`encoded` is contiguous float64."""
        with self._lock:
            self.n_rows += len(encoded)
            count_oddities(encoded, self.profile.limits, self._oddities)
            for position, match in matches.items():
                input, drift = self.profile.drifts[position]
                oddities = self._oddities[:, input.start]
                self._own[position] = drift.count(match, self._own.get(position), oddities)

    def tallies(self) -> Any:
        """What `absorb` adds to another watch, such as one in another process."""
        return self.n_rows, self._oddities, self._own

    def absorb(self, tallies: Any) -> None:
        n_rows, oddities, each = tallies
        self.n_rows += n_rows
        self._oddities += oddities
        for position, new in each.items():
            own = self._own.get(position)
            self._own[position] = new if own is None else own + new

    @property
    def rates(self) -> np.ndarray:
        """As the profile's, for the rows so far."""
        return self._oddities / self.n_rows

    def counts(self, input: Input) -> ColumnCounts:
        oddities = self._oddities[:, input.start]
        return ColumnCounts(self.n_rows, oddities, self._own.get(input.position))

    def notes(self) -> list[Warning]:
        """The `warning`, if there is one and the batch is large enough to show a pattern."""
        warning = self.n_rows >= FEWEST_ODD_ROWS and self.warning()
        return [warning] if warning else []

    def warning(self, advice: str | None = None) -> DriftWarning | None:
        if not (lines := self._problems()):
            return None
        listed = [f"- Column {name!r}: {line}." for name, line in lines.items()][:_MOST_LISTED]
        if len(lines) > len(listed):
            listed.append(f"- {len(lines) - len(listed):,} more columns.")
        advice = advice or "Their predictions may be wrong."
        heading = f"These {self.n_rows:,} rows differ from the training rows. {advice}"
        note = [] if self.profile.is_measured else [NO_PROFILE]
        return DriftWarning("\n".join([heading, *listed, *note]), tuple(lines))

    def _problems(self) -> dict[Any, str]:
        """By the columns' names."""
        profile, lines = self.profile, {}
        for position, own in self._own.items():
            input, drift = profile.drifts[position]
            if line := drift.hidden_problem(own):
                lines[input.name] = line
        suspects = self._oddities >= profile.suspect_counts
        if not np.count_nonzero(suspects):
            return lines  # most batches end here, which keeps a small one's check to microseconds
        suspects &= self._oddities >= self.n_rows * profile.suspect_rates
        suspected = set(suspects.nonzero()[1].tolist())
        for input, drift in profile.drifts.values() if suspected else ():
            if input.start in suspected and (line := drift.problem(self.counts(input))):
                lines[input.name] = line
        return lines


def id_warnings(profile: Profile) -> Iterator[IdLikeWarning]:
    """One for all the columns that the model leaves out."""
    if lines := [f"Column {name!r} {why}." for name, why in profile.encoder.left_out.items()]:
        more = f" So are {len(lines) - _MOST_LISTED:,} more." * (len(lines) > _MOST_LISTED)
        yield IdLikeWarning(" ".join(lines[:_MOST_LISTED]) + more)


def fit_profile(
    training: TrainingEncoder,
    raw: Raw,
    sample: Sample,
    encoded: np.ndarray,
    stored: np.ndarray | None = None,
) -> Profile:
    """`raw` and `encoded` are the sample's rows. `stored` has them pooled, if that is at hand."""
    base = training.encoder.base
    rows, repeats = np.arange(len(sample.codes)), row_counts(sample.weight)
    size = min(_MOST_ROWS, max(_FEWEST_ROWS, BLOCK_CELLS // base.width))
    if len(sample.codes) > size:
        rows, sample = thin_sample(sample, size)
        encoded, repeats, stored = encoded[rows], repeats[rows], None
    encoded = encoded.astype(np.float64, copy=False)[:, : base.width]
    stored = pooled(encoded, repeats) if stored is None else stored[:, : base.width]

    by_class = [sample.codes == code for code in range(sample.codes.max() + 1)]
    limits = _no_limits(base.width)
    varied = _varied_ranges(base, np.fmin.reduce(stored), np.fmax.reduce(stored))
    limits[:, varied] = _usual_limits([stored.T[varied].compress(own, 1) for own in by_class])

    counts, sizes = np.zeros((len(by_class), N_ODDITIES, base.width)), np.bincount(sample.codes)
    for own, own_counts in zip(by_class, counts, strict=True):
        count_oddities(np.ascontiguousarray(encoded[own]), limits, own_counts)
    class_shares = np.bincount(sample.codes, sample.weight) / sample.weight.sum()
    rates = np.einsum("c,coj->oj", class_shares / sizes, counts)
    level_shares = _note_levels(base, training.level_shares, rates)
    n_rows = max(1.0, float(1 / (class_shares**2 / sizes).sum()))

    histograms = _histograms(encoded, stored, sample.weight, n_rows)
    typical = _fit_typical(base, raw, rows, stored, sample)
    return Profile(base, limits, rates.clip(0, 1), n_rows, level_shares, histograms, typical)


def guess_profile(base: Encoder, scaler: Scaler, n_rows: int) -> Profile:
    """For a model that was saved without one: what its encoding and scaling give away."""
    limits, rates = _no_limits(base.width), np.zeros((N_ODDITIES, base.width))
    low, high = scaler.knots()[[0, -1], : base.width]
    varied = _varied_ranges(base, low, high)
    limits[:2, varied] = _widened(low[varied], high[varied])
    rates[MISSING, scaler.flagged[scaler.flagged < base.width]] = np.nan
    each = ((own.position, own.coding.guessed_shares(n_rows)) for own in base.inputs)
    level_shares = _note_levels(base, {at: shares for at, shares in each if shares}, rates)
    return Profile(base, limits, rates, n_rows, level_shares)


def _varied_ranges(base: Encoder, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The encoded columns that have a range to check."""
    ranged = np.array([own.start for own in base.inputs if own.coding.has_range], np.intp)
    return ranged[low[ranged] < high[ranged]]


def _note_levels(
    base: Encoder, each: dict[int, LevelShares], rates: np.ndarray
) -> dict[int, np.ndarray]:
    """Write the rates of gaps and unseen levels, and return the levels' own shares."""
    for position, own in each.items():
        rates[[MISSING, OUTSIDE], base.starts[position]] = own.missing, own.unseen
    return {position: own.shares for position, own in each.items()}


def _no_limits(width: int) -> np.ndarray:
    return np.repeat([[-_NO_LIMIT], [_NO_LIMIT], [0.0], [0.0]], width, axis=1)


def _widened(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        margin = _MARGIN * np.maximum(high - low, _LEAST_LENGTH * np.maximum(-low, high))
        return np.array([low - margin, high + margin]).clip(-_NO_LIMIT, _NO_LIMIT)


def _usual_limits(by_class: list[np.ndarray]) -> np.ndarray:
    """Limits that hold nearly all of every class, from each one's (columns, rows).

    Zeros are set aside, since they are the same in any unit. The least size catches a unit that
    is too large, whose values all fall inside the range, but next to 0.
    """
    ends = np.array([_ends(np.where(own == 0, np.nan, own)) for own in by_class])
    (low, _, least), high = np.fmin.reduce(ends), np.fmax.reduce(ends[:, 1])
    has_zeros = np.any([np.mean(own == 0, axis=1) >= _TAIL for own in by_class], axis=0)
    low, high = np.where(has_zeros, [np.minimum(low, 0), np.maximum(high, 0)], [low, high])
    return np.array([*_widened(low, high), least / 2, np.where(has_zeros, 0, least)])


def _ends(values: np.ndarray) -> list[np.ndarray]:
    """Each column's low and high quantile, and the low one of its sizes. NaN sorts last."""
    last = values.shape[1] - 1 - np.isnan(values).sum(axis=1)
    skipped, columns = (last * _TAIL).astype(np.intp), np.arange(len(values))
    values.sort()
    ends = [values[columns, skipped], values[columns, last - skipped]]
    np.abs(values, out=values).sort()
    return [*ends, values[columns, skipped]]


def _histograms(
    encoded: np.ndarray, stored: np.ndarray, weight: np.ndarray, n_rows: float
) -> Histograms:
    drawn = resample(weight, min(len(weight), _HISTOGRAM_ROWS))
    values, edges = encoded[drawn], column_edges(stored[drawn])
    return Histograms(
        edges, count_bins(values, edges) / len(values), min(n_rows, float(len(values)))
    )


def compact_columns(base: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """For each column of compact rows, its encoded column and its input's position."""
    pairs = [
        (own.start + part, own.position)
        for own in base.inputs
        for part in range(own.coding.width if own.coding.n_levels is None else 1)
    ]
    columns, positions = np.array(pairs).T
    return columns, positions


def compact(base: Encoder, encoded: np.ndarray, matches: Matches) -> np.ndarray:
    columns, positions = compact_columns(base)
    rows = encoded[:, columns].astype(np.float64, copy=False)
    for position in base.categories:
        rows[:, positions.searchsorted(position)] = matches[position].positions
    return rows


def expand(base: Encoder, rows: np.ndarray) -> tuple[np.ndarray, Matches]:
    """The inverse of `compact`. The matches have only their positions."""
    columns, positions = compact_columns(base)
    encoded, matches = np.zeros((len(rows), base.width)), {}
    encoded[:, columns] = rows
    for position, coding in base.categories.items():
        own = encoded[:, base.starts[position] :][:, : coding.width]
        own[:] = 0
        levels = rows[:, positions.searchsorted(position)].astype(np.intp)
        matches[position] = coding.encode_levels(levels, own)
    return encoded, matches


def _fit_typical(
    base: Encoder, raw: Raw, places: np.ndarray, stored: np.ndarray, sample: Sample
) -> Typical:
    """The sample's rows have these `places` in `raw`. `stored` has them encoded and pooled."""
    size = min(len(sample.codes), _DRAWN_ROWS, max(_FEWEST_TYPICAL, _DRAWN_CELLS // base.width))
    balance = sample.weight / np.bincount(sample.codes, sample.weight)[sample.codes]
    drawn = np.array([resample(sample.weight, size), resample(balance, size)])
    if isinstance(base, WideEncoder):
        entries = _scattered(base, raw, places[drawn[1]], sample.codes[drawn[1]])
        return Typical(entries[:0], entries)
    taken = np.unique(drawn)
    rows = compact(base, stored[taken], base.read(as_features(raw).take(places[taken]))[1])
    usual, balanced = rows[taken.searchsorted(drawn)]
    return Typical(_imitate(base, usual, _USUAL_ROWS), _imitate(base, balanced, _BALANCED_ROWS))


def _imitate(base: Encoder, rows: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` compact rows, with the quantiles and about the rank correlations of these.

    Each input's quantiles are put in the order of random mixtures of all the rows' ranks, which
    are correlated as the ranks are.
    """
    (n, _), inputs = rows.shape, compact_columns(base)[1]
    count = min(count, n, max(_FEWEST_TYPICAL, _KEPT_CELLS // len(inputs)))
    # A column that is left out has no values, and its neighbour's stand in.
    keys = rows.take(inputs.searchsorted(np.arange(base.n_features)), 1, mode="clip").T.copy()
    for position, coding in base.categories.items():
        keys[position] = coding.level_keys(keys[position].astype(np.intp))
    keys[np.isnan(keys)] = np.inf
    order = keys.argsort(kind="stable")
    steps = np.take_along_axis(keys, order[:, :: -(-n // _RANK_STEPS)], axis=1)
    ranks = (keys[:, None] > steps[:, :, None]).sum(axis=1, dtype=float)
    mixtures = (ranks - ranks.mean(axis=1, keepdims=True)) @ _mixing()[:n, :count]
    quantiles = order[:, (2 * np.arange(count) + 1) * n // (2 * count)]
    sources = np.empty_like(quantiles)
    np.put_along_axis(sources, mixtures.argsort(kind="stable"), quantiles, axis=1)
    return np.take_along_axis(rows, sources[inputs].T, axis=0)


@cache
def _mixing() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((_DRAWN_ROWS, _BALANCED_ROWS), np.float32)


def _scattered(base: WideEncoder, raw: Raw, rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """These rows' entries, each moved to a random row of its class."""
    taken, rng = np.unique(rows), np.random.default_rng(0)
    matrix = canonical(base.as_matrix(raw)[taken]).astype(np.float64)
    matrix.data = pooled(matrix.data[:, None], np.ones(matrix.nnz))[:, 0]
    matrix = matrix[taken.searchsorted(rows)]
    n_rows = max(1, int(matrix.indptr.searchsorted(_MOST_ENTRIES, "right")) - 1)
    matrix, codes = matrix[:n_rows], codes[:n_rows]
    counts, own = np.bincount(codes), codes[entry_rows(matrix)]
    moved = (counts.cumsum() - counts)[own] + rng.integers(counts[own])
    entries = np.column_stack([moved, matrix.indices, matrix.data])
    # Sorted, since their order would still tell the rows apart; and a cell can hold one value.
    return entries[np.unique(entries[:, :2], axis=0, return_index=True)[1]]


def _read_typical(fields: Fields, key: str, base: Encoder) -> np.ndarray:
    """Some columns are positions, which must be whole and within their bounds."""
    if isinstance(base, WideEncoder):
        rows = fields.array(key, f"{key} 3", gaps=True)
        bounds = {0: (0, _MOST_STORED_ROWS), 1: (0, base.n_features)}
    else:
        inputs = compact_columns(base)[1]
        fields.sizes["compact"] = len(inputs)
        rows = fields.array(key, f"{key} compact", gaps=True)
        expect(0 < len(rows) <= _MOST_STORED_ROWS, f"profile.{key} has too few or too many rows")
        categories = base.categories.items()
        bounds = {int(inputs.searchsorted(at)): (-1, own.n_levels) for at, own in categories}
    for column, (low, stop) in bounds.items():
        values = rows[:, column]
        is_sound = (values == np.floor(values)) & (low <= values) & (values < stop)
        expect(is_sound.all(), f"profile.{key} holds positions that are out of range")
    return rows
