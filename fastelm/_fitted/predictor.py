"""From raw rows to the ensemble's scores, a block at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastelm._base.errors import warn
from fastelm._base.pool import Pool, open_pool
from fastelm._columns.drift import FEWEST_ODD_ROWS
from fastelm._columns.encoding import Encoding
from fastelm._columns.profile import Watch
from fastelm._columns.scaling import InfiniteInput
from fastelm._data.arrays import Features, Raw, block_rows
from fastelm._data.tables import as_features, lone_record
from .layer import Layer
from .networks import DenseNetwork, Ensemble

# Turns a block's scores into what the caller asked for, such as labels or probabilities.
Finish = Callable[[np.ndarray], np.ndarray]
# A product this small never wakes BLAS's threads, so it needs neither the limiter nor a pool.
_TINY_PRODUCT = 2**16
# A table's levels are named again in each block, so blocks are large: but a batch has a few, to
# keep several threads busy, and each has little enough work for Ctrl-C to be heard.
_BLOCKS, _BLOCK_FLOPS = 4, (3e8, 2.5e9)


@dataclass(frozen=True)
class Predictor:
    encoding: Encoding
    ensemble: Ensemble

    def scores(
        self, raw: Raw, rows: np.ndarray | None = None, watch: Watch | None = None
    ) -> np.ndarray:
        return self.encoding.scaler.map(self.outputs, self.encoding.encode(raw, rows, watch))

    def outputs(self, Z: np.ndarray) -> np.ndarray:
        return self.ensemble.outputs(Z)

    @property
    def n_outputs(self) -> int:
        return self.ensemble.n_outputs

    @property
    def row_cost(self) -> tuple[float, int]:
        """As `BaseNetwork.row_cost`."""
        return self.ensemble.row_cost

    def nothing(self, finish: Finish) -> np.ndarray:
        """The result for no rows, which shows its type and its columns."""
        return finish(np.empty((0, self.n_outputs)))

    def apply(self, finish: Finish, n_jobs: int | None, X: Any) -> np.ndarray:
        """finish(scores) for all the rows of local input, with a warning if they have drifted."""
        if type(X) is list and not X:  # of no dicts, so it has no columns to check
            return self.nothing(finish)
        if lone_record(X) and self.encoding.encoder.names and self.row_cost[1] <= _TINY_PRODUCT:
            try:
                return finish(self.scores(X))
            except InfiniteInput:
                pass  # the longer way names the column
        features = as_features(X)
        watch = Watch(self.encoding.profile) if features.n_rows >= FEWEST_ODD_ROWS else None
        result = self.collect(finish, n_jobs, features, watch)
        if watch is not None and (warning := watch.warning()):
            warn(warning)
        return result

    def collect(
        self, finish: Finish, n_jobs: int | None, features: Features, watch: Watch | None
    ) -> np.ndarray:
        try:
            if features.n_rows * self.row_cost[1] <= _TINY_PRODUCT:
                blocks = list(features.blocks(_TINY_PRODUCT)) or [features.take(np.arange(0))]
                if len(blocks) == 1:
                    return finish(self.scores(blocks[0], None, watch))
            empty, start = self.nothing(finish), 0
            result = np.empty((features.n_rows, *empty.shape[1:]), empty.dtype)
            with open_pool(n_jobs) as pool:
                for block in self.stream(finish, features, pool, watch=watch):
                    result[start : start + len(block)] = block
                    start += len(block)
            return result
        except InfiniteInput:
            features.check()  # names the row and the column as the caller knows them
            raise

    def stream(
        self,
        finish: Finish,
        features: Features,
        pool: Pool,
        mask: np.ndarray | None = None,
        watch: Watch | None = None,
    ) -> Iterator[np.ndarray]:
        """finish(scores) of each block in order, for the rows in `mask`, or for all."""
        row_flops, width = self.row_cost[0], max(self.encoding.encoder.width, self.n_outputs)
        least, most = (int(flops / row_flops) for flops in _BLOCK_FLOPS)
        size = min(block_rows(width), max(512, least, min(most, features.n_rows // _BLOCKS + 1)))
        blocks = (
            (raw, None if mask is None else np.flatnonzero(mask[span]))
            for span, raw in features.placed_blocks(size)
        )
        flops = size * row_flops if features.n_rows > size else 0
        return pool.map(lambda block: finish(self.scores(block[0], block[1], watch)), blocks, flops)


# These predictors' scores are something else: a model's inputs or nodes, or several models' scores.
# So they read, check and stream rows exactly as a prediction does.


class ScaledInputs(Predictor):
    """Z, but for its column of ones."""

    @property
    def n_outputs(self) -> int:
        return self.encoding.scaler.width - 1

    def outputs(self, Z: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(Z[:, :-1])


class HiddenOutputs(Predictor):
    """Each network's H in turn."""

    @property
    def n_outputs(self) -> int:
        return sum(network.n_nodes for network in self.ensemble.networks)

    def outputs(self, Z: np.ndarray) -> np.ndarray:
        return np.hstack([network.hidden(Z) for network in self.ensemble.networks])


@dataclass(frozen=True)
class _SideBySide(Predictor):
    """Its own encoding and ensemble are those of the first part, which alone is watched."""

    parts: Sequence[Predictor]

    @property
    def n_outputs(self) -> int:
        return sum(part.n_outputs for part in self.parts)

    @property
    def row_cost(self) -> tuple[float, int]:
        flops, products = zip(*(part.row_cost for part in self.parts), strict=True)
        return sum(flops), max(products)

    def scores(
        self, raw: Raw, rows: np.ndarray | None = None, watch: Watch | None = None
    ) -> np.ndarray:
        first, *others = self.parts
        return np.hstack([first.scores(raw, rows, watch), *(p.scores(raw, rows) for p in others)])


def side_by_side(parts: Sequence[Predictor]) -> Predictor:
    first = parts[0]
    return first if len(parts) == 1 else _SideBySide(first.encoding, first.ensemble, parts)


def share_layers(predictors: Sequence[Predictor]) -> bool:
    """Whether these labels' predictors have flat networks on one encoding."""
    encoding = predictors[0].encoding
    return all(own.encoding is encoding for own in predictors) and all(
        isinstance(network, DenseNetwork) for own in predictors for network in own.ensemble.networks
    )


def distinct_layers(predictors: Sequence[Predictor]) -> tuple[list[Layer], list[list[int]]]:
    """The layers that they share, and where among those each one's networks' are."""
    found: dict[tuple[bytes, int], tuple[int, Layer]] = {}
    numbers: list[list[int]] = []
    for own in predictors:
        seen: Counter[bytes] = Counter()  # a label's own layers stay apart, even if they are equal
        numbers.append([])
        for network in own.ensemble.dense_networks():
            seen[key := network.layer.weights.tobytes()] += 1
            numbers[-1].append(found.setdefault((key, seen[key]), (len(found), network.layer))[0])
    return [layer for _, layer in found.values()], numbers


def merged(predictors: Sequence[Predictor]) -> Sequence[Predictor]:
    """Labels' predictors as one that projects each shared layer once, where that can be done."""
    if len(predictors) == 1 or not share_layers(predictors) or predictors[0].ensemble.vote:
        return predictors
    layers, numbers = distinct_layers(predictors)
    betas = [np.zeros((len(predictors), own.n_columns), own.weights.dtype) for own in layers]
    for label, (own, places) in enumerate(zip(predictors, numbers, strict=True)):
        for network, place in zip(own.ensemble.dense_networks(), places, strict=True):
            betas[place][label] += network.beta[0]
    ensemble = Ensemble(tuple(map(DenseNetwork, layers, betas)), len(predictors), vote=False)
    return [Predictor(predictors[0].encoding, ensemble)]
