"""What rules read: each input's rank, and the directions that helped a member's stages most."""

from typing import NamedTuple

import numpy as np

from fastelm.kernels.constraints import Limits
from fastelm.kernels.rules import BIAS, FEATURE, SLOPE, TOP_BYTE, Rules
from .directions import Direction, Inputs
from .layout import Layout, Side
from .limits import joint_limits

# A range is rounded outwards to about this share of itself, so that it gives away no row's value.
_RANGE_STEP = 1 / 32


class ByteFeatures(NamedTuple):
    """Each is a gate that rises from 0 to 1 over the sample's range. Members share what they can.

    The first four are as in `Stages`, and read all the versions of Z.
    """

    bounds: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    biases: np.ndarray
    of_members: list[np.ndarray]
    limits: list[Limits]  # of each member's

    def as_rules(
        self, ramps: np.ndarray, outputs: np.ndarray, values: np.ndarray, side: Side
    ) -> Rules:
        """Rules that read Z itself, from those of one member."""
        feature, slope, bias = (ramps[..., own].ravel() for own in (FEATURE, SLOPE, BIAS))
        is_used, feature = feature >= 0, feature.astype(np.intp)
        n_terms = np.diff(self.bounds)[feature] * is_used
        bounds, gates = np.append(0, n_terms.cumsum()), np.repeat(np.arange(len(slope)), n_terms)
        terms = self.bounds[feature[gates]] + np.arange(len(gates)) - bounds[gates]
        columns, slope = side.as_columns_of_z(self.columns[terms]), slope * np.float32(TOP_BYTE)
        biases = np.where(is_used, bias + slope * self.biases[feature], np.float32(1))
        weights, biases = self.weights[terms] * slope[gates], biases.reshape(ramps.shape[:2])
        return Rules(bounds.astype(np.int32), columns, weights, biases, outputs, values)


def choose_features(
    layout: Layout, inputs: Inputs, sides: list[Side], directions: list[list[Direction]]
) -> ByteFeatures:
    """`directions` has each member's."""
    found: dict[tuple[tuple[int, ...], tuple[float, ...]], int] = {}
    ranks, of_members = [Direction(own, np.ones(1)) for own in inputs.views[0][:, None]], []
    for side, own in zip(sides, directions, strict=True):
        keys = ((tuple(side.columns[columns]), tuple(shares)) for columns, shares in ranks + own)
        of_members.append(np.array([found.setdefault(key, len(found)) for key in keys], np.int32))
    weights, biases = [], []
    for columns, shares in found:
        values = layout.Z[:, list(columns)] @ np.array(shares, np.float32)
        low, high = float(values.min()), float(values.max())
        step = 2.0 ** np.floor(np.log2(max(high - low, 1e-6) * _RANGE_STEP))
        low, high = np.floor(low / step) * step, np.floor(high / step + 1) * step
        weights += [share / (high - low) for share in shares]
        biases.append(-low / (high - low))
    bounds = np.cumsum([0, *(len(columns) for columns, _ in found)], dtype=np.int32)
    terms = np.array([column for columns, _ in found for column in columns], np.int32)
    singles = np.array(weights, np.float32), np.array(biases, np.float32)
    limits = [_limits_of(ranks + own, layout.limits) for own in directions]
    return ByteFeatures(bounds, terms, *singles, of_members, limits)


def _limits_of(directions: list[Direction], of_columns: Limits) -> Limits:
    shape = len(directions), max(len(own.columns) for own in directions)
    places, slopes = np.full(shape, -1), np.zeros(shape)
    for at, (columns, shares) in enumerate(directions):
        places[at, : len(columns)], slopes[at, : len(columns)] = columns, shares
    return joint_limits(of_columns, places, slopes)
