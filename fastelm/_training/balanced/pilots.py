"""Pilot networks, which learn where the real networks' nodes should point.

Random nodes spread themselves over every column and direction, though the boundary may need few.
A pilot's input gradients show which ones its output depends on. The next pilot is drawn along
those, and so finds them more sharply.

Hidden weights that pilots shape have seen the pilots' labels, so out-of-fold scores of those rows
would flatter them. Only the last splits are therefore scored, and the pilots get the rows that
all of those train on. That keeps groups whole and time in order, whatever the splits are.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastelm._columns.scaling import Scaler
from fastelm._columns.target_encoding import fewer_targets
from fastelm._rows.census import balanced_weights
from fastelm._rows.splits import sides
from fastelm._solve.least_squares import solve_networks
from fastelm._solve.problem import ResidentFeed
from fastelm._training.learner import FitContext
from fastelm._training.rows import pose
from fastelm.kernels.activations import Activation
from ..rows import ScaledBlock, TrainingRows
from .nodes import Anchors, Directions, centred, dense_nodes, sparse_nodes
from .settings import BalancedSettings

_GRADIENT_ROWS = 256  # a tile of gradients then stays in the cache


def reserve_pilots(
    rows: TrainingRows, settings: BalancedSettings
) -> tuple[TrainingRows, np.ndarray | None]:
    """The sample alone, with only its scored splits; and the pilots' rows, in its sorted order."""
    block, order, support, n_splits = rows.sample, rows.order, rows.support, len(rows.splits)
    dropped, pilot = int(settings.pilot_share * n_splits), None
    if support.sum() >= settings.pilot_rows and support.min() >= settings.pilot_class_rows:
        pilot = _pilot_mask(block, range(dropped, n_splits))
    if pilot is None:
        return rows.last_splits(n_splits), None
    return rows.last_splits(n_splits - dropped), order[pilot[order]]


def _pilot_mask(block: ScaledBlock, scored_splits: range) -> np.ndarray | None:
    """None if either the pilots or the scores would get under a tenth of some class."""
    pilot, scored = np.ones(len(block.codes), bool), np.zeros(len(block.codes), bool)
    for split in scored_splits:
        train, valid = sides(block.folds, split)
        pilot &= train
        scored |= valid
    least = np.bincount(block.codes, block.weight) / 10
    enough = ((np.bincount(block.codes, block.weight * s) >= least).all() for s in (pilot, scored))
    return pilot if all(enough) else None


class Pilots:
    def __init__(
        self,
        sample: ScaledBlock,
        rows: np.ndarray,
        activation: Activation,
        n_hidden: int,
        settings: BalancedSettings,
        context: FitContext,
    ) -> None:
        rows = _thin(rows, sample.codes, settings.most_pilot_rows)
        self.settings = settings
        codes, self.plain_weight = sample.codes[rows], sample.weight[rows]
        self.Z, self.weight = sample.Z[rows], balanced_weights(codes, self.plain_weight)
        self.anchors = Anchors(self.Z, np.arange(len(rows)), self.weight.cumsum(), activation)
        self.n_hidden, self.rng, self.pool = n_hidden, context.rng, context.pool
        # Two subsets, only so that two threads can work on a pilot.
        targets = fewer_targets(sample.targets[rows])
        block = ScaledBlock(self.Z, codes, self.weight, np.arange(len(rows)) % 2, targets)
        self.problem = pose(ResidentFeed(block), np.ones((2, codes.max() + 1)), targets.shape[1])

    def learn_columns(self, chances: np.ndarray, scaler: Scaler) -> np.ndarray:
        """Each column's chance of being read by a sparse node."""
        d, first_rank = scaler.n_scaled, scaler.first_rank
        for _ in range(self.settings.pilot_rounds):
            weights = (
                sparse_nodes(chances, self.n_hidden, self.rng) * self.settings.pilot_sparse_scale
            )
            energy = self._gradients(weights, weights, lambda g: np.einsum("ij,ij->j", g, g))
            energy[:d] = energy[first_rank:-1] = energy[:d] + energy[first_rank:-1]  # both views
            chances = _saturate(energy)
        return chances

    def learn_directions(self, blind: Directions, chances: np.ndarray) -> Directions:
        """Shrink the directions along which the output is flat, starting from the columns'."""
        d = len(blind.shape)
        U = centred(self.Z[:, :d], self.plain_weight) @ blind.shape  # the whitened coordinates
        covariance = U.T @ U
        to_whitened = blind.shape / (blind.shape**2).sum(axis=0)

        def shrunk(keep: np.ndarray) -> Directions:
            spread = np.sqrt(max((covariance @ keep * keep).sum(), 1e-20))
            return blind._replace(
                shape=blind.shape @ keep * (self.settings.pilot_dense_scale / spread)
            )

        directions = shrunk(to_whitened.T @ (chances[:d, None] ** 2 * blind.shape))
        for _ in range(self.settings.pilot_rounds):
            weights = dense_nodes(directions, self.n_hidden, self.rng)
            moments = self._gradients(weights, weights[:, :d] @ to_whitened, lambda g: g.T @ g)
            energy, axes = np.linalg.eigh(moments)
            directions = shrunk(axes * _saturate(energy) @ axes.T)
        return directions

    def _gradients(self, weights: np.ndarray, coordinates: np.ndarray, moments: Callable) -> Any:
        """Fit a pilot with these nodes, and add up moments(gradients) over rows and outputs.

        Gradients are taken in the coordinates in which node j's weights are coordinates[j].
        """
        layer = self.anchors.place(weights, self.rng)
        alpha = self.settings.pilot_alpha * self.n_hidden
        (betas,) = solve_networks(self.problem, [layer], (alpha,), self.pool)
        pulls = betas[-1, 0, :, :-1, None] * coordinates

        def of_tile(start: int) -> np.ndarray:
            rows = slice(start, start + _GRADIENT_ROWS)
            slopes = layer.activation.slope(self.Z[rows] @ layer.weights.T)
            gradients = slopes @ pulls * np.sqrt(self.weight[rows])[:, None]
            return moments(gradients.reshape(-1, coordinates.shape[1]))

        flops = _GRADIENT_ROWS * (layer.row_flops + 2 * pulls.size)
        return sum(self.pool.map(of_tile, range(0, len(self.Z), _GRADIENT_ROWS), flops))


def _saturate(energy: np.ndarray) -> np.ndarray:
    """Near 1 for what matters and near 0 for the rest, so that the strongest can't take all."""
    return (energy + 1e-300) / (energy + energy.mean() + 1e-300)


def _thin(rows: np.ndarray, codes: np.ndarray, size: int) -> np.ndarray:
    """Evenly spaced rows of each class. They come sorted by a projection, so all regions show."""
    n_classes, kept = codes.max() + 1, []
    for code in range(n_classes):
        own = rows[codes[rows] == code]
        count = min(len(own), size // n_classes)
        kept.append(own[np.arange(count) * len(own) // count])
    return np.concatenate(kept)
