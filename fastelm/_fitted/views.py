"""Predictors whose scores are something else: a model's inputs or nodes, or several models' scores.

So they read, check and stream rows exactly as a prediction does.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastelm._columns.profile import Watch
from fastelm._data.arrays import Raw
from .ensemble import DenseNetwork, Ensemble
from .layer import Layer
from .predictor import Predictor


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
    if not share_layers(predictors) or predictors[0].ensemble.vote:
        return predictors
    layers, numbers = distinct_layers(predictors)
    betas = [np.zeros((len(predictors), own.n_columns), own.weights.dtype) for own in layers]
    for label, (own, places) in enumerate(zip(predictors, numbers, strict=True)):
        for network, place in zip(own.ensemble.dense_networks(), places, strict=True):
            betas[place][label] += network.beta[0]
    ensemble = Ensemble(tuple(map(DenseNetwork, layers, betas)), len(predictors), vote=False)
    return [Predictor(predictors[0].encoding, ensemble)]
