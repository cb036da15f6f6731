"""The sample as the members read it: equal rows merged, and each fold's rows side by side."""

from typing import NamedTuple

import numpy as np

from fastelm._fitted.networks import BoostedNetwork, as_inputs, padded
from fastelm._fitted.outputs import output_count
from fastelm._rows.census import Census
from fastelm._rows.splits import TRAIN, VALIDATE
from fastelm._training.objectives import Objective
from fastelm.kernels.constraints import Limits
from fastelm.kernels.stages import Stages
from ..rows import TrainingRows
from .limits import column_limits
from .settings import BoostSettings

WEIGHT_RANGE = 1e-6, 1e6  # keeps squared gradients well within float32
_SAMPLE_BYTES, _BYTES_AN_INPUT_ROW = 128 << 20, 16  # the memory that the sample may take
_MOST_SAMPLE_BYTES = 144 << 20  # so that a huge file can be fitted under a small cap on memory
_BYTES_A_CELL = 10  # Z is held twice in float32, and its freed blocks leave more behind
_BYTES_A_ROW, _BYTES_AN_OUTPUT = 60, 100  # besides Z, with five members on two threads
_FEWEST_ROWS, _FEWEST_CLASS_ROWS = 10_000, 40  # however wide the rows are


class Layout(NamedTuple):
    """Arrays have an entry for each merged row, and then padding of weight 0."""

    Z: np.ndarray  # the sample's, unmerged, in all its versions
    inputs: np.ndarray
    sources: np.ndarray  # positions in Z
    codes: np.ndarray
    responses: np.ndarray  # (targets, rows), as the objective gives them
    weight: np.ndarray  # 1 for a typical row of the rarest class
    roles: np.ndarray  # (validating members, rows), holding TRAIN, VALIDATE or 0
    places: np.ndarray  # of the sample's rows
    n_rows: int  # before the padding
    n_classes: int
    n_outputs: int
    width: int  # of one version of Z
    linked: np.ndarray  # the columns of Z that may get a link: values, flags and at times ranks
    limits: Limits  # of Z's columns

    def take(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A copy of these merged rows of Z."""
        return self.Z.take(self.sources[rows], axis=0).take(columns, axis=1)


class Side(NamedTuple):
    """What one member learns from."""

    role: np.ndarray  # of each row of the layout
    columns: np.ndarray  # of the layout, which make up the member's version of Z

    def as_columns_of_z(self, columns: np.ndarray) -> np.ndarray:
        """Some of `self.columns`, by their places there."""
        places = np.zeros(self.columns.max() + 1, np.int32)
        places[self.columns] = np.arange(len(self.columns))
        return places[columns]

    def widened(self, links: np.ndarray, width: int) -> np.ndarray:
        """Links from Z, as links from all the `width` columns of the layout."""
        wide = np.zeros((len(links), width), np.float32)
        wide[:, self.columns] = links
        return wide

    def in_versions(self, network: BoostedNetwork, width: int) -> tuple[np.ndarray, Stages]:
        """Its links and stages, made to read the member's own version."""
        columns = self.columns[network.stages.columns].astype(np.int32)
        return self.widened(network.links, width), network.stages._replace(columns=columns)


def row_bytes(width: int, n_outputs: int) -> int:
    """The memory that boosting takes for a sampled row. Members keep their best scores too."""
    return _BYTES_A_CELL * width + _BYTES_A_ROW + _BYTES_AN_OUTPUT * n_outputs


def rows_within_memory(census: Census, width: int) -> int:
    """The sample's size by default."""
    n_classes = len(census.classes)
    n_outputs = census.n_targets or output_count(n_classes)
    budget = min(_MOST_SAMPLE_BYTES, _SAMPLE_BYTES + _BYTES_AN_INPUT_ROW * int(census.counts.sum()))
    return max(_FEWEST_ROWS, _FEWEST_CLASS_ROWS * n_classes, budget // row_bytes(width, n_outputs))


def lay_out(rows: TrainingRows, objective: Objective, settings: BoostSettings) -> Layout:
    """Neither the order of the input, nor repeats in the place of weights, changes the result."""
    Z, (_, codes, weight, folds, targets) = rows.all_versions, rows.sample
    roles = deal_members(folds, len(rows.splits), settings.most_members)
    pattern = np.zeros(len(codes), np.int64)
    for role in roles:
        pattern = 3 * pattern + role
    _, first, places = np.unique(pattern * len(codes) + rows.kinds, True, True)
    sources = padded(first)

    def widened(values: np.ndarray, dtype: type) -> np.ndarray:
        result: np.ndarray = np.zeros((*values.shape[:-1], len(sources)), dtype)
        result[..., : len(first)] = values
        return result

    codes, weight = codes[first], np.bincount(places, weight)
    totals = np.bincount(codes, weight)
    weight = np.clip(weight / np.median(weight[codes == totals.argmin()]), *WEIGHT_RANGE)
    responses = objective.responses(targets[first], rows.census)
    known = widened(codes, np.int32), widened(responses.T, np.float32)
    arrays = *known, widened(weight, np.float32), widened(roles[:, first], np.int8)
    scaler = rows.encoding.scaler
    linked = np.arange(scaler.first_rank)
    if objective.is_exponential:  # a line along a long tail would give its rows absurd predictions
        judged = Z[first[:: 1 + len(first) // settings.link_rows], : scaler.n_scaled]
        linked[: scaler.n_scaled] += scaler.first_rank * _has_long_tail(judged, settings)
    # A cross repeats its columns' own effects with noise, and new rows may all be in unknown cells.
    linked = np.delete(linked, range(rows.encoding.encoder.base.width, scaler.n_scaled))
    sizes = len(first), len(totals), rows.n_outputs, scaler.width
    of_columns = linked, column_limits(rows)
    return Layout(Z, as_inputs(Z, sources), sources, *arrays, places, *sizes, *of_columns)


def _has_long_tail(Z: np.ndarray, settings: BoostSettings) -> np.ndarray:
    """Of each column. A rare flag has none, since its few rows all have one value."""
    squares = np.square(Z - Z.mean(axis=0), dtype=float)
    is_flag = ((Z.min(axis=0) == Z) | (Z.max(axis=0) == Z)).all(axis=0)
    kurtosis = np.square(squares / (squares.mean(axis=0) + 1e-30)).mean(axis=0)
    return ~is_flag & (kurtosis > settings.link_kurtosis)


def deal_members(folds: np.ndarray, n_splits: int, most: int) -> np.ndarray:
    """Member m validates on split m, and of many folds on every `most`th from there."""
    if folds.ndim == 2:
        return folds.T
    n_members = min(n_splits, most)
    own = np.where(folds < 0, -1, folds % n_members) == np.arange(n_members)[:, None]
    return np.where(own, np.int8(VALIDATE), np.int8(TRAIN))
