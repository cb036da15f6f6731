"""Columns of free text, which become their length and a linear score of their terms.

A *term* is a token, a pair of neighbouring tokens, or a word's *stem*: its first few letters, which
its other forms share in most languages. As with a category's scores, a training row is scored by
weights that never saw its label.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, groupby, repeat
from typing import Any, NamedTuple, Self

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.fields import Document, Fields, expect, text_fields
from fastelm._base.forking import cached_property, no_fork
from fastelm._base.onnx_graph import Graph, Value, refusal
from fastelm._data.columns import Column
from fastelm._data.spelling import Markers, is_gap, level_texts
from fastelm._data.words import END, Tokens, join_tokens
from .coding import ColumnCoding, InputColumn, TableSample, TrainingCoding
from .drift import Binned, ColumnDrift, ColumnProfile
from .evidence import fit_evidence
from .target_encoding import FEWEST_STORED_ROWS, MAX_CODES

_STEM_LETTERS = 4
# A text's terms count as its number of tokens to the minus this power. At 0 a long text would
# drown the short ones, and at a half its few telling words would be diluted.
_LENGTH_POWER = 0.25
_RIDGE = 6.0
_MOST_TERMS, _MOST_WEIGHTS = 1 << 16, 1 << 23  # of a column: in a model, and while it is fitted
_LEAST_NAMED = 0.25  # of the strongest word's weight, for another word to be named


@dataclass(eq=False)
class Terms:
    """They are numbered: first the `words`, which are tokens and stems, and then the `pairs`."""

    words: list[str]
    pairs: np.ndarray  # ascending: the first token's number times len(words), plus the second's

    @classmethod
    def among(cls, tokens: Tokens) -> Self:
        words = list(dict.fromkeys([*tokens.distinct, *filter(None, _stems(tokens))]))
        codes = tokens.codes.astype(np.int64)
        return cls(words, np.unique(codes[:-1] * len(words) + codes[1:]))

    def __len__(self) -> int:
        return len(self.words) + len(self.pairs)

    def only(self, is_kept: np.ndarray) -> "Terms":
        """A pair's tokens must be kept with it."""
        of_words, of_pairs = np.split(is_kept, [len(self.words)])
        first, second = (of_words.cumsum() - 1)[
            [*np.divmod(self.pairs[of_pairs], len(self.words))],
        ]
        return Terms(list(compress(self.words, of_words)), first * of_words.sum() + second)

    @cached_property
    def _numbers(self) -> dict[str | None, int]:
        return {word: number for number, word in enumerate(self.words)}

    def find(self, tokens: Tokens) -> np.ndarray:
        """For each token but the first: its number, its stem's, and its pair's with the one before.

        An unknown term has -1.
        """
        words, stems = (
            np.fromiter(map(self._numbers.get, own, repeat(-1)), np.int64)[tokens.codes]
            for own in (tokens.distinct, _stems(tokens))
        )
        keys = np.where(
            np.minimum(words[:-1], words[1:]) < 0, -1, words[:-1] * len(self.words) + words[1:]
        )
        places = self.pairs.searchsorted(keys)
        pairs = np.where(np.append(self.pairs, -2)[places] == keys, len(self.words) + places, -1)
        return np.column_stack([words[1:], stems[1:], pairs])

    def in_texts(self, tokens: Tokens) -> Any:
        """A sparse matrix of (texts, terms), in which a text's entries all have one value."""
        with no_fork:
            from scipy.sparse import csr_array

        found, ends = self.find(tokens), np.flatnonzero(tokens.codes == 0)
        bounds = np.append(0, (found >= 0).sum(axis=1).cumsum())[ends]
        entries = np.ones(bounds[-1], np.float32), found[found >= 0], bounds
        matrix = csr_array(entries, shape=(len(ends) - 1, len(self)))
        matrix.sum_duplicates()
        matrix.data = np.repeat((tokens.lengths + 1.0) ** -_LENGTH_POWER, np.diff(matrix.indptr))
        return matrix


def _stems(tokens: Tokens) -> list[str | None]:
    """The star, which no word holds, keeps a stem apart from a word of the same letters."""
    n = _STEM_LETTERS
    return [own[:n] + "*" if len(own) >= n else None for own in tokens.distinct]


class TextMatch(NamedTuple):
    terms: Any  # as `Terms.in_texts` gives them, for a block's distinct texts
    lengths: np.ndarray  # of those, in tokens
    codes: np.ndarray  # each row's text


def _texts(column: Column) -> tuple[list[str], np.ndarray]:
    """The column's distinct texts, of which a gap is empty and last; and each row's."""
    codes, values = column.distinct
    texts, markers = level_texts(values), column.markers
    is_blank = (is_gap(text) or (markers.words and markers.covers(text)) for text in texts)
    return [
        *("" if blank else text for text, blank in zip(texts, is_blank, strict=True)),
        "",
    ], codes


@dataclass(eq=False)
class TextCoding(ColumnCoding):
    """The logarithm of the number of tokens, or NaN for a gap; and then the scores."""

    kind = "text"

    terms: Terms
    weights: np.ndarray  # (terms, scores)

    def __post_init__(self) -> None:
        self.n_informed = self.weights.shape[1]
        self.width = 1 + self.n_informed

    @classmethod
    def learn_all(cls, names: list[str], sample: TableSample) -> dict[str, TrainingCoding]:
        """Which columns are text was settled before the search for copies of rows."""
        wanted = sample.rows.sample.text
        if wanted and not sample.labels.n_scores:
            raise ParameterError(
                f"Column {wanted[0]!r} is free text, which an updatable fit can learn only if its "
                f"sample holds all the rows. Raise {named('max_rows')}, or drop the column."
            )
        return super().learn_all([name for name in names if name in wanted], sample)

    @classmethod
    def learn(cls, column: Column, sample: TableSample) -> TrainingCoding:
        (texts, codes), labels = _texts(column), sample.labels
        matrix = (terms := Terms.among(tokens := Tokens.of(texts))).in_texts(tokens)
        # Weights play no part: a word that one heavy row has is still that row's secret.
        n_rows = np.bincount(matrix[codes].indices, minlength=len(terms))
        most = min(_MOST_TERMS, _MOST_WEIGHTS // (len(labels.sources.sets) * labels.n_scores))
        too_rare = np.sort(n_rows)[-1 - most] if len(terms) > most else 0
        is_kept = n_rows > max(too_rare, FEWEST_STORED_ROWS - 1)
        is_kept[0] = True  # `END`, so that there is always a term
        seen = TextMatch(matrix[:, is_kept], tokens.lengths, codes)
        weights, of_sets = fit_evidence(seen.terms[codes], labels, _RIDGE, is_balanced=False)
        known = terms.only(is_kept), weights.astype(np.float32)
        reader = _SampleReader(*known, seen, dict(zip(texts, range(len(texts)), strict=True)))
        fits = np.ascontiguousarray(of_sets.swapaxes(0, 1), np.float32)
        return TrainingCoding(cls(*known), fits, reader=reader)

    def encode(self, column: Column, out: np.ndarray) -> TextMatch:
        matrix, lengths, codes = match = self._match(*_texts(column))
        out[:, 0] = np.log(np.where(lengths > 0, lengths, np.nan))[codes]
        out[:, 1:] = (matrix @ self.weights)[codes]
        return match

    def _match(self, texts: list[str], codes: np.ndarray) -> TextMatch:
        return TextMatch(self.terms.in_texts(tokens := Tokens.of(texts)), tokens.lengths, codes)

    def cross_fitted(self, fold_fits: np.ndarray, match: TextMatch, sets: np.ndarray) -> np.ndarray:
        scores = match.terms.astype(np.float32) @ fold_fits.reshape(len(fold_fits), -1)
        return scores.reshape(-1, *fold_fits.shape[1:])[match.codes, sets]

    @property
    def crossed_parts(self) -> Sequence[int]:
        return (self.width - 1,)

    def drift(self, training: ColumnProfile) -> ColumnDrift:
        return _TextDrift(training)

    def phrases(self, text: Any, output: int, sign: float) -> list[str]:
        tokens = Tokens.of(level_texts([text]))
        weights = np.append(sign * self.weights[:, output % self.n_informed], 0)
        own, stems, pairs = weights[self.terms.find(tokens)].T
        sizes = (own + stems + pairs / 2)[:-1] + pairs[1:] / 2  # a pair is shared by its tokens
        each = zip(map(tokens.distinct.__getitem__, tokens.codes[1:]), sizes, strict=False)
        least, found = _LEAST_NAMED * sizes.max(initial=0), {}
        for is_strong, run in groupby(each, lambda token: token[1] > least):
            words, strengths = zip(*run, strict=True)
            if is_strong:
                found[join_tokens(words)] = sum(strengths)
        return sorted(found, key=lambda phrase: -found[phrase])

    def reported(self, values: np.ndarray, match: TextMatch) -> np.ndarray:
        """A text goes by its strongest known word."""
        words, is_word = self.terms.words, np.zeros(len(self.terms))
        is_word[: len(words)] = [own != END and own[-1].isalnum() for own in words]
        sizes = match.terms.multiply(np.abs(self.weights).max(axis=1) * is_word).tocsr()
        strongest = np.ravel(sizes.argmax(axis=1))[match.codes]
        names = (f"with “{words[at]}”" if is_word[at] else "(other texts)" for at in strongest)
        each = zip(values, names, strict=True)
        return np.fromiter((None if text is None else name for text, name in each), object)

    def describe(self) -> InputColumn:
        return InputColumn("text")

    def to_fields(self) -> Document:
        words = text_fields("word", self.terms.words)
        return words | {"pairs": self.terms.pairs, "weights": self.weights}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        words = [word or "" for word in fields.texts("word")]
        expect(words and all(words), "a column of text has no words, or an empty one")
        pairs = fields.array("pairs", "pairs", "int64", 0, len(words) ** 2 - 1)
        expect((np.diff(pairs) > 0).all(), "its pairs of words are out of order")
        terms = Terms(words, pairs)
        weights = fields.array("weights", f"{len(terms)} scores", "float32", -1e15, 1e15)
        expect(0 < weights.shape[1] <= MAX_CODES, "a column's width is out of range")
        return cls(terms, weights)

    def to_onnx(self, graph: Graph, name: str, markers: Markers) -> tuple[list[Value], None]:
        problem = "it holds free text, which no standard operator can cut into words"
        raise refusal(f"Column {name!r}", f"{problem}. Fit without it")


@dataclass(eq=False)
class _SampleReader(TextCoding):
    """A fit reads its sample several times, and needn't cut those texts into words again."""

    seen: TextMatch
    places: dict[str, int]

    def _match(self, texts: list[str], codes: np.ndarray) -> TextMatch:
        places = np.fromiter(map(self.places.get, texts, repeat(-1)), np.intp)
        if places.min() < 0:
            return super()._match(texts, codes)
        return TextMatch(self.seen.terms[places], self.seen.lengths[places], codes)

    def __reduce__(self) -> Any:
        """Dask's workers have other texts."""
        return TextCoding, (self.terms, self.weights)


class _TextDrift(ColumnDrift):
    """Other words move the scores, even where the texts are as long as before.

    Training's scores are cross-fitted, and differ in detail from the model's own. So only their
    lowest and highest fifths are told from the rest.
    """

    def histograms(self, bins: np.ndarray, spans: np.ndarray, own: Any) -> list[Binned]:
        old = self.training.histograms
        assert old is not None
        coarse = (np.add.reduceat(each[:, 1:], [0, 2, 8]).T for each in (old.shares, bins))
        of_scores = [Binned(was, old.n_rows, now) for was, now in zip(*coarse, strict=True)]
        return [*super().histograms(bins, spans, own), *of_scores]
