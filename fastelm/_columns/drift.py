"""Compare a batch with the training rows, a block at a time, and say which columns differ."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastelm._base.errors import DriftWarning, IdLikeWarning
from fastelm._data.ids import ID_LIKE
from fastelm.kernels.oddities import FAINT, MISSING, OUTSIDE, count_oddities
from .categories import Match
from .encoder import Matches, Watched
from .profile import FEWEST_ODD_ROWS, LEAST_SURPRISE, ODDS_RATIO, Profile

NO_PROFILE = (
    "This model has no profile of its training rows, so it can't check ranges, except against "
    "the extremes in its scaling. Fit it again to give it one."
)
# A rare class may lie in very few rows, so a small rise counts too, if its odds ratio is stark.
_STARK_ODDS_RATIO, _SMALL_RISE, _SMALL_UNSEEN_RISE = 10, 0.05, 0.02
_MERGED_CHANCE = 0.01  # few models have lookalike levels, so they can have a lower bar
_FEWEST_BLANK_ROWS = 100  # to call a column blanked, if it is unknown how often it was missing
_MOST_TRACKED_LEVELS = 256
_MOST_LISTED = 12
_LEFT_OUT = {
    "id": "looks like an id, being nearly all distinct, so it is left out",
    "row number": "looks like a saved row number, so it is left out (rename it if it is a feature)",
}


class Watch:
    """The counts of one batch. Its blocks may come in any order, and from several threads."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self.n_rows = profile, 0
        self._counts = np.zeros(profile.rates.shape)
        self._lookalike_rows: dict[tuple[int, int], int] = defaultdict(int)  # by input, position
        self._examples: dict[int, str] = {}  # by input: an unseen level
        self._present: dict[int, set[int]] = {}  # by input: the positions of the levels found
        self._lock = threading.Lock()

    def add(self, encoded: np.ndarray, matches: Matches) -> None:
        """`encoded` is contiguous float64."""
        with self._lock:
            self.n_rows += len(encoded)
            count_oddities(encoded, self.profile.limits, self._counts)
            for input, match in matches.items():
                self._add_category(input, match)

    def tallies(self) -> Any:
        """What `absorb` adds to another watch, such as one in another process."""
        return self.n_rows, self._counts, self._lookalike_rows, self._examples, self._present

    def absorb(self, tallies: Any) -> None:
        n_rows, counts, lookalike_rows, examples, present = tallies
        self.n_rows += n_rows
        self._counts += counts
        for key, count in lookalike_rows.items():
            self._lookalike_rows[key] += count
        for input, example in examples.items():
            self._examples[input] = min(example, self._examples.get(input, example))
        for input, positions in present.items():
            self._present.setdefault(input, set()).update(positions)

    @property
    def rates(self) -> np.ndarray:
        """As the profile's, for the rows so far."""
        return self._counts / self.n_rows

    def _add_category(self, input: int, match: Match) -> None:
        profile, found = self.profile, match.found
        oddity_of = profile.level_oddities[input]
        if len(oddity_of) <= _MOST_TRACKED_LEVELS:
            self._present.setdefault(input, set()).update(found.tolist())
        oddities = oddity_of[found]
        _, n_missing, n_unseen = np.bincount(oddities[match.codes], minlength=3).tolist()
        if n_missing:
            self._counts[MISSING, profile.encoder.starts[input]] += n_missing
        if n_unseen:
            self._counts[OUTSIDE, profile.encoder.starts[input]] += n_unseen
            example = match.values[oddities.argmax()] or ""
            self._examples[input] = min(example, self._examples.get(input, example))
        for each in profile.lookalikes:
            for position in each.positions if each.input == input else ():
                n_rows = np.count_nonzero((found == position)[match.codes])
                self._lookalike_rows[input, position] += int(n_rows)

    def notes(self) -> list[Warning]:
        """The `warning`, if there is one and the batch is large enough to show a pattern."""
        warning = self.n_rows >= FEWEST_ODD_ROWS and self.warning()
        return [warning] if warning else []

    def warning(self, advice: str | None = None) -> DriftWarning | None:
        # Most batches end here, which keeps a small one's check to a few microseconds.
        suspects = self._counts >= self.profile.suspect_counts
        if np.count_nonzero(suspects):
            suspects &= self._counts >= self.n_rows * self.profile.suspect_rates
        if not self._lookalike_rows and not np.count_nonzero(suspects):
            return None
        lines = dict(self._merged_levels())
        suspected = set(suspects.nonzero()[1].tolist())
        for each in self.profile.watched:
            if each.column in suspected and (line := self._describe(each)):
                lines[each.name] = line
        if not lines:
            return None
        listed = [f"- Column {name!r}: {line}." for name, line in lines.items()][:_MOST_LISTED]
        if len(lines) > len(listed):
            listed.append(f"- {len(lines) - len(listed):,} more columns.")
        advice = advice or "Their predictions may be wrong."
        heading = f"These {self.n_rows:,} rows differ from the training rows. {advice}"
        note = [] if self.profile.is_measured else [NO_PROFILE]
        return DriftWarning("\n".join([heading, *listed, *note]), tuple(lines))

    def _describe(self, watched: Watched) -> str | None:
        """The column's first oddity that is far more common than it was."""
        for oddity in MISSING, OUTSIDE, FAINT:
            count = self._counts.item(oddity, watched.column)
            usual = self.profile.rates.item(oddity, watched.column)
            if math.isnan(usual):
                if count == self.n_rows >= _FEWEST_BLANK_ROWS:
                    return "100% are missing, against only some in training"
            elif self._is_far_more(count, usual, watched.input, oddity):
                rates = show_share(count / self.n_rows), show_share(usual)
                return f"{rates[0]} {self._phrase(watched, oddity)}, against {rates[1]} in training"
        return None

    def _phrase(self, watched: Watched, oddity: int) -> str:
        low, high, least, _ = self.profile.limits[:, watched.column]
        if oddity == MISSING:
            return "are missing"
        if oddity == FAINT:
            return f"are out of range, being nearer to 0 than {least:.3g}"
        if watched.input in self.profile.encoder.categories:
            return f"are unseen levels, such as {self._examples.get(watched.input, '')[:40]!r}"
        return f"are outside the usual range of {low:.6g} to {high:.6g}"

    def _has_lost_a_level(self, input: int) -> bool:
        """Beside new or missing values, that shows a renamed level, however rare it is."""
        if input not in self._present:
            return False
        absent = np.delete(
            self.profile.level_shares[input], [p for p in self._present[input] if p >= 0]
        )
        return bool(self.n_rows * absent.max(initial=0) > LEAST_SURPRISE)

    def _is_far_more(self, count: float, usual: float, input: int, oddity: int) -> bool:
        are_unseen = oddity == OUTSIDE and input in self.profile.encoder.categories
        if count < FEWEST_ODD_ROWS or (are_unseen and usual >= ID_LIKE):
            return False
        rate, m = count / self.n_rows, self.profile.n_rows
        rise = min(_SMALL_UNSEEN_RISE if are_unseen else _SMALL_RISE, (1 - usual) / 2)
        ratio = _STARK_ODDS_RATIO if rate < usual + rise else ODDS_RATIO
        if rate <= usual or rate * (1 - usual) < ratio * usual * (1 - rate):
            return False
        if self._has_lost_a_level(input):
            return True
        # The likelihood ratio of two rates against one, since training was only a sample too.
        pooled = (count + usual * m) / (self.n_rows + m)
        surprise = self.n_rows * _divergence(rate, pooled) + m * _divergence(usual, pooled)
        return surprise > LEAST_SURPRISE

    def _merged_levels(self) -> Iterator[tuple[str | int, str]]:
        for input, positions, shares in self.profile.lookalikes:
            n_rows = np.array([self._lookalike_rows[input, position] for position in positions])
            vanished = (n_rows == 0) & ((1 - shares) ** n_rows.sum() < _MERGED_CHANCE)
            if vanished.any() and n_rows.sum() >= FEWEST_ODD_ROWS:
                levels = dict(enumerate(self.profile.encoder.categories[input].levels))
                lost, kept = (_show(levels.get(positions[a.argmax()])) for a in (vanished, n_rows))
                name = next(each.name for each in self.profile.watched if each.input == input)
                problem = f"no value is {lost}, which training kept apart from {kept}"
                yield name, f"{problem}, so a file or its reader may have merged the two"


def id_warnings(profile: Profile) -> Iterator[IdLikeWarning]:
    """One for all the columns that the model leaves out."""
    left_out = profile.encoder.left_out
    if lines := [f"Column {name!r} {_LEFT_OUT[own.reason]}." for name, own in left_out.items()]:
        more = f" So are {len(lines) - _MOST_LISTED:,} more." * (len(lines) > _MOST_LISTED)
        yield IdLikeWarning(" ".join(lines[:_MOST_LISTED]) + more)


def _divergence(rate: float, expected: float) -> float:
    pairs = (rate, expected), (1 - rate, 1 - expected)
    return sum(p * math.log(p / q) for p, q in pairs if p > 0 and q > 0)


def show_share(share: float) -> str:
    if math.isnan(share):
        return "-"
    return f"{round(100 * share, 3 if share < 0.001 else 1):g}%"


def _show(level: str | None) -> str:
    return "missing" if level is None else repr(level[:40])
