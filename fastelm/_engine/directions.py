"""The directions in input space along which dense nodes are drawn."""

import numpy as np

from fastelm._engine.nodes import Anchors, Directions, dense_nodes, draw_rows, node_penalties
from fastelm._engine.prepare import Prepared
from fastelm._engine.project import projection_flops
from fastelm._engine.rows import Layout, ResidentRows, balanced_weights, normalise
from fastelm._engine.solve import solve_networks
from fastelm._runtime.pool import Pool
from fastelm.kernels.sigmoid import sigmoid

# Wider data is represented by this many rows, which bounds the eigenproblems.
_MAX_RANK = 1024
_PILOTS, _PILOT_ROWS, _PILOT_ALPHA, _LEARNT_SCALE = 4, 16_000, 7e-8, 1.5
_GRADIENT_ROWS = 256


def whitening_directions(prepared: Prepared, rng: np.random.Generator) -> Directions:
    """Partly undo the columns' correlations, so that what they share doesn't drown the rest.

    The fewer the rows for each column, the less is undone; nodes stay within the rows' span.
    """
    S, weight = prepared.Z[:, : prepared.scaler.linear_width], prepared.sample.weight
    n, d = int(prepared.support.sum()), S.shape[1]
    if min(n, d) > _MAX_RANK:
        n, order = _MAX_RANK, prepared.order
        S, weight = S[draw_rows(order, weight[order].cumsum(), n, rng)], np.ones(n)
    Q = _centred(S, weight)
    if len(Q) >= d:
        variance, axes = np.linalg.eigh(Q.T @ Q)
    else:
        variance, row_axes = np.linalg.eigh(Q @ Q.T)
        axes = Q.T @ row_axes / np.sqrt(np.maximum(variance, 1e-300))
    mean_variance = variance.sum() / d
    kept = variance > max(1e-8 * mean_variance, 1e-20)
    gain = 1 / np.sqrt(variance[kept] + mean_variance * (0.02 + (d / n) ** 2))
    return Directions(axes[:, kept], axes[:, kept] * gain / np.sqrt(variance[kept] @ gain**2))


def _centred(S: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Q such that QᵀQ is the weighted covariance."""
    share = weight / weight.sum()
    Q = S - share @ S
    Q *= np.sqrt(share)[:, None]
    return Q


def learn_directions(
    prepared: Prepared, blind: Directions, n_hidden: int, rng: np.random.Generator, pool: Pool
) -> Directions:
    """Fit pilot networks in turn, and shrink the directions along which their output is flat.

    Random nodes spread their variance over every direction, though the boundary may need few.
    Each pilot is drawn along the directions that the one before it found.
    """
    assert prepared.pilot_rows is not None
    rows = _thin(prepared.pilot_rows, prepared.sample.codes)
    Z, codes = prepared.Z[rows], prepared.sample.codes[rows]
    weight = balanced_weights(codes, prepared.sample.weight[rows])
    anchors = Anchors.of(Z, np.arange(len(Z)), codes, weight)
    layout = Layout(True, normalise(None, np.tile(np.bincount(codes, weight), (2, 1))))
    halves = ResidentRows(layout.block(Z, codes, weight, np.arange(len(Z)) % 2), layout)
    ridges = node_penalties((_PILOT_ALPHA * n_hidden,), n_hidden, n_hidden + 1)

    # Gradients are compared in the whitened coordinates U = Z blind.shape.
    d = len(blind.shape)
    U = _centred(Z[:, :d], prepared.sample.weight[rows]) @ blind.shape
    covariance = U.T @ U
    to_whitened = blind.shape / (blind.shape**2).sum(axis=0)
    directions = blind._replace(shape=blind.shape * _LEARNT_SCALE)
    for _ in range(_PILOTS):
        layer = anchors.place(dense_nodes(directions, n_hidden, Z.shape[1], rng), rng)
        beta = solve_networks(halves, layer[None], ridges, pool)[0, -1, 0]
        whitened = layer[:, :d] @ to_whitened
        energy, axes = np.linalg.eigh(_gradient_moments(Z, weight, layer, whitened, beta, pool))
        if not energy.sum() > 0:
            break
        keep = axes * (energy / (energy + energy.mean())) @ axes.T
        spread = np.sqrt(max((covariance @ keep * keep).sum(), 1e-20))
        directions = blind._replace(shape=blind.shape @ keep * (_LEARNT_SCALE / spread))
    return directions


def _thin(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Evenly spaced rows of each class. They come sorted by a projection, so all parts show."""
    n_classes = codes.max() + 1
    members = (rows[codes[rows] == code] for code in range(n_classes))
    quota = _PILOT_ROWS // n_classes
    return np.concatenate(
        [
            own[np.linspace(0, len(own) - 1, min(quota, len(own))).round().astype(int)]
            for own in members
        ]
    )


def _gradient_moments(
    Z: np.ndarray,
    weight: np.ndarray,
    layer: np.ndarray,
    whitened: np.ndarray,
    beta: np.ndarray,
    pool: Pool,
) -> np.ndarray:
    """The weighted sum of g gᵀ over rows and outputs, where g is an output's input gradient."""

    def moments(start: int) -> np.ndarray:
        rows = slice(start, start + _GRADIENT_ROWS)
        H = Z[rows] @ layer.T
        sigmoid(H.reshape(-1))
        H -= H * H
        root = np.sqrt(weight[rows])[:, None]
        gradients = (root * (H @ (whitened * output[:, None])) for output in beta)
        return sum((g.T @ g for g in gradients), np.zeros(2 * whitened.shape[1:]))

    flops = _GRADIENT_ROWS * projection_flops(layer) * (1 + len(beta))
    total = np.zeros(2 * whitened.shape[1:])
    for part in pool.map(moments, range(0, len(Z), _GRADIENT_ROWS), flops):
        total += part
    return total
