"""Fit on each outer training set, whatever is predicted, and score the rows that were left out."""

import operator
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.errors import ParameterError, ParameterWarning, named, template_of
from fastelm._base.pool import Pool, Progress
from fastelm._data.arrays import Features
from fastelm._fitted.predictor import Predictor
from fastelm._rows.classes import Census, shuffle_rows
from fastelm._rows.duplicates import find_copies, find_repeats
from fastelm._rows.partitions import Partitions, RowInfo
from fastelm._rows.sample import SAMPLE_ROWS, draw_sample
from fastelm._rows.splits import assign_splits, collect, is_splitter, run_splitter, sides
from fastelm._training.labels import train_model
from fastelm._training.learner import Options
from fastelm._training.objectives import Objective
from .applying import Result

_PRINTED_SPLITS = 15


class TestRows(NamedTuple):
    rows: np.ndarray  # positions in X
    scores: np.ndarray
    truth: np.ndarray  # class codes, or else the rows of y
    weight: np.ndarray


Score = Callable[[Predictor], TestRows]


class Study(NamedTuple):
    task: Objective
    data: Partitions
    census: Census
    methods: list[Options]
    outer_cv: Any
    n_repeats: int
    pool: Pool
    progress: Progress

    def run(self, test: Callable[[Any, Score], Result]) -> list[list[Result]]:
        """The results of test(fitted parts, scorer of the test rows), as [method][split]."""
        self.progress.start("evaluating", self.n_repeats * len(self.methods))
        outcomes = list(self._outcomes(test))
        return [outcomes[first :: len(self.methods)] for first in range(len(self.methods))]

    def _outcomes(self, test: Callable[[Any, Score], Result]) -> Iterator[Result]:
        task, data, census, methods, outer_cv, n_repeats, pool, progress = self
        rng = np.random.default_rng(methods[0].random_state)
        for repeat in range(n_repeats):
            shuffled = shuffle_rows(data, census, rng)
            dealt, splits = assign_splits(shuffled, census, outer_cv, rng, name="outer_cv")
            if repeat == 0:
                _warn_of_copies(dealt, census, methods[0].max_rows, pool)
            del shuffled
            dealt = dealt.annotate("places", lambda _: np.empty(0))  # no longer needed, and large
            for split in range(len(splits)):
                seed, score = int(rng.integers(2**32)), partial(_score, dealt, split, pool)
                for each in methods:
                    try:
                        options = replace(each, random_state=seed)
                        yield test(_fit_on(task, dealt, split, options, pool), score)
                    except ValueError as error:
                        problem = f"In the fit for outer split {split}: {template_of(error)}"
                        raise ParameterError(problem) from error
                    progress.advance(1 / len(splits))


def _training_weights(split: int, info: RowInfo) -> np.ndarray:
    training = sides(info.folds, split)[0] & (info.codes >= 0)
    return training * (1.0 if info.weight is None else info.weight)


def _fit_on(task: Objective, dealt: Partitions, split: int, options: Options, pool: Pool) -> Any:
    """A weight of 0 removes a row from every stage, so X needn't be copied to hide test rows."""
    data = dealt.annotate("weight", partial(_training_weights, split))
    if is_splitter(options.cv):
        rows = np.flatnonzero(collect(data, "weight"))
        groups = collect(data, "groups")[rows] if data.grouped else None
        pairs = run_splitter(options.cv, collect(data, "y")[rows], groups)
        try:
            options = replace(options, cv=[(rows[inner], rows[valid]) for inner, valid in pairs])
        except IndexError:
            raise ParameterError(
                f"The splitter in {named('cv')} gave rows beyond the outer training set. To fix "
                "inner folds for all the rows of X, pass their fold ids as cv."
            ) from None
    return train_model(data, task, options, pool)


def _score(dealt: Partitions, split: int, pool: Pool, predictor: Predictor) -> TestRows:
    parts = dealt.reduce(partial(_score_test_rows, predictor, split), operator.add, pool)
    return TestRows(*map(np.concatenate, zip(*parts, strict=True)))


def _score_test_rows(
    predictor: Predictor, split: int, features: Features, info: RowInfo, pool: Pool
) -> list[TestRows]:
    test = sides(info.folds, split)[1] & (info.codes >= 0)
    scores, rows = predictor.stream(np.asarray, features, pool, test), np.flatnonzero(test)
    truth = info.codes[rows] if info.units is None else info.y[rows]
    return [TestRows(info.start + rows, np.concatenate(list(scores)), truth, info.weights(rows))]


def _warn_of_copies(dealt: Partitions, census: Census, max_rows: int | None, pool: Pool) -> None:
    size = max(len(census.classes), min(SAMPLE_ROWS, max_rows or SAMPLE_ROWS))
    raw, sample = draw_sample(dealt, census, size, pool)
    if copies := find_copies(raw, sample, find_repeats(raw, sample), census):
        message = (
            f"Rows{census.of_class(copies.codes)} are repeated or "
            "oversampled, and test rows have copies in training. Unless new rows will repeat these "
            "too, the scores are too high. Drop the duplicates, or keep copies together with "
            f"{named('groups')}."
        )
        warnings.warn(ParameterWarning(message), stacklevel=6)


def show_splits(values: np.ndarray, show: Callable[[float], str]) -> str:
    shown = " ".join(map(show, values[:_PRINTED_SPLITS]))
    return shown + (" ..." if len(values) > _PRINTED_SPLITS else "")


def join_splits(splits: list[dict[str, np.ndarray]], n_repeats: int) -> dict[str, np.ndarray]:
    """Each repeat in the order of X, so that with plain folds the first lines up with y.

    The splits are emptied on the way, so that only one field is ever held twice.
    """
    numbers = np.repeat(np.arange(len(splits)), [len(own["row"]) for own in splits])
    order = np.lexsort(
        (np.concatenate([own["row"] for own in splits]), numbers * n_repeats // len(splits))
    )
    joined = {
        name: np.concatenate([own.pop(name) for own in splits])[order] for name in list(splits[0])
    }
    return joined | {"split": numbers[order]}
