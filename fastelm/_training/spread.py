"""Learn how large a regressor's errors are, row by row. `_fitted.spread` describes the result.

The network is a small ELM. Each node is a soft step along one score or one column of Z.
"""

import numpy as np
from scipy.linalg import eigh

from fastelm._fitted.layer import Layer
from fastelm._fitted.networks import DenseNetwork
from fastelm._fitted.spread import Spread
from fastelm.kernels.activations import ACTIVATIONS

MOST_ROWS = 4_096
_SCORE_NODES, _MOST_SCORE_NODES = 8, 64  # for each target, and in all
_DRAWN_NODES, _KEPT_NODES = 192, 24  # on columns of Z
_STEEPNESS = 4.0  # for each standard deviation
_RIDGES = np.geomspace(0.1, 1e4, 6)
_PASSES = 3
_LEAST_ERROR = 1e-9  # in the targets' standard deviations
_SIGMOID = ACTIVATIONS["sigmoid"]


def fit_spread(
    Z: np.ndarray, scores: np.ndarray, errors: np.ndarray, unit: np.ndarray, has_zeros: np.ndarray
) -> Spread:
    """From out-of-fold rows. `errors` are (rows, targets), in units of `unit`."""
    (n_targets, rng), inputs = (scores.shape[1], np.random.default_rng(0)), np.hstack([scores, Z])
    n_first, sizes = min(_MOST_SCORE_NODES, _SCORE_NODES * n_targets), np.abs(errors) + _LEAST_ERROR
    columns = np.append(
        np.arange(n_first) % n_targets, n_targets + rng.integers(Z.shape[1], size=_DRAWN_NODES)
    )
    values = inputs.take(columns, axis=1)
    slopes = _STEEPNESS / (values.std(axis=0) + 1e-6)
    # A step lies between two rows' values, which gives neither away.
    pairs = np.take_along_axis(values, rng.integers(len(values), size=(2, len(columns))), axis=0)
    biases = -slopes * (np.array([0.9, 0.1]) @ pairs + rng.normal(0, 0.1, len(columns)) / slopes)
    H = _SIGMOID(values * slopes + biases)
    H -= (means := H.mean(axis=0))

    # The logarithm of a tiny error is mostly noise, so each has half of its spread added.
    logs, kept = np.log(sizes.mean(axis=0)), np.arange(n_first)
    for number in range(_PASSES):
        wanted = np.log(sizes + np.exp(logs) / 2)
        if number == 1:  # the scores' nodes have had their turn
            pulls = np.square(H.T @ (wanted - logs - (wanted - logs).mean(axis=0))).sum(axis=1)
            pulls = (pulls / (np.square(H).sum(axis=0) + 1))[n_first:]
            kept = np.append(kept, n_first + np.argsort(-pulls, kind="stable")[:_KEPT_NODES])
        beta, logs = _leave_one_out(H[:, kept], wanted)

    weights = np.zeros((len(kept), inputs.shape[1]))
    weights[np.arange(len(kept)), columns[kept]] = slopes[kept]
    weights[:, -1] += biases[kept]
    intercept = wanted.mean(axis=0) - means[kept] @ beta + np.log(unit)
    network = DenseNetwork(Layer(weights, _SIGMOID, True), np.column_stack([beta.T, intercept]))
    return Spread(network, np.sort(errors / np.exp(logs), axis=0).astype(np.float32), has_zeros)


def _leave_one_out(H: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression on centred nodes: its weights, and each row's fit by the other rows."""
    squares, axes = eigh(H.T @ H)
    turned, centred = H @ axes, wanted - wanted.mean(axis=0)
    pulls, tried = turned.T @ centred, []
    for shrink in 1 / (squares + _RIDGES[:, None]):
        leverage = turned**2 @ shrink + 1 / max(2, len(H))
        missed = (centred - turned @ (shrink[:, None] * pulls)) / (1 - leverage)[:, None]
        tried.append((np.square(missed).sum(), axes @ (shrink[:, None] * pulls), wanted - missed))
    return min(tried, key=lambda own: own[0])[1:]
