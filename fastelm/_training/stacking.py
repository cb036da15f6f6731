"""Stacking: the networks' shares, from a fit to their out-of-fold scores.

A G-mean sees only the rows near the boundary. But squared loss flattens a network's output at ±1,
so two networks of equal G-mean may order the surest rows very differently. The log loss sees all
the rows, and also what one network adds to another.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastelm._rows.census import balanced_weights
from .rows import TrainingRows

# An output that varies less than this is taken to be flat, and isn't magnified further.
_LEAST_SPREAD = 1e-3
# Outputs have a spread of 1, so longer Newton steps may overshoot.
_LONGEST_STEP, _MAX_STEPS, _TOLERANCE = 2.0, 20, 1e-8


@dataclass(frozen=True)
class StackSettings:
    """The tuned numbers by which flat networks get their shares."""

    # Divided by the root of the rarest class's size, this is about a G-mean's standard error.
    # It turns the networks' G-means into their prior shares.
    temperature: float = 0.2
    # A network with less than this part of the largest share isn't worth its time in prediction.
    least_part: float = 0.01

    # For classes
    prior_rows: float = 2.0  # the pull toward the prior shares, in rows of the rarest class
    # Past this many rare rows the pull fades fast, since the prior favours outputs that level off.
    fading_rows: int = 60
    # A far weaker pull toward 0 keeps the coefficients finite when the classes don't overlap.
    shrinkage: float = 0.01
    # Divided by the root of the rarest class's size, this is about what chance alone lets a network
    # gain. Curved networks must gain more, since their ranking varies with the seed.
    curve_toll: float = 0.25

    # For targets, networks' errors are taken to be this much less alike than they look, over the
    # root of the rows. Few rows then give a mix near the inverse of each one's squared error.
    doubt: float = 1.0


class OutOfFold(NamedTuple):
    """What the shares are fitted to."""

    outputs: np.ndarray  # (networks, scored rows, outputs)
    rows: TrainingRows
    scored: np.ndarray  # positions in the sample


def stack_by_log_loss(
    held_out: OutOfFold, prior: np.ndarray, is_linear: np.ndarray, settings: StackSettings
) -> np.ndarray:
    """Shares in proportion to the c ≥ 0 that minimise the class-balanced log loss of Σ c outputs.

    A ridge on c - Σc prior keeps a few rare rows from deciding everything.
    """
    outputs, rows, scored = held_out
    codes, rarest_rows = rows.sample.codes[scored], rows.support.min()
    k, weight = len(outputs), balanced_weights(codes, rows.sample.weight[scored])
    x = np.ascontiguousarray(outputs.transpose(0, 2, 1))
    # A strong ridge shrinks a network's output, which mustn't count against it.
    x = x - (x @ weight)[..., None]
    spread = np.sqrt((x**2 @ weight).mean(axis=1)).clip(_LEAST_SPREAD)
    x /= spread[:, None, None]
    away = np.eye(k) - prior[:, None]
    pull = k * away.T @ away / (1 + (rarest_rows / settings.fading_rows) ** 3)
    ridge = (pull + settings.shrinkage / k) * settings.prior_rows / rarest_rows
    toll = ~is_linear * settings.curve_toll / rarest_rows**0.5
    logits = np.concatenate([-x / 2, x / 2], axis=1) if x.shape[1] == 1 else x
    c = _fit_softmax(logits, codes, weight, ridge, toll, prior)
    shares = c * (c > settings.least_part * c.max()) / spread
    return shares / shares.sum() if shares.any() else prior


def _fit_softmax(
    x: np.ndarray,
    codes: np.ndarray,
    weight: np.ndarray,
    ridge: np.ndarray,
    toll: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """Newton's method on the cross-entropy of softmax(Σ c x + b), plus ½ cᵀ ridge c + toll · c.

    `x` is (networks, classes, rows). Returns c, which has no negative entry.
    """
    k, n_classes, _ = x.shape
    own, theta = np.arange(n_classes)[:, None] == codes, np.append(start, np.zeros(n_classes))
    for _ in range(_MAX_STEPS):
        values = np.einsum("k,kcn->cn", theta[:k], x) + theta[k:, None]
        p = np.exp(values - values.max(axis=0))
        p /= p.sum(axis=0)
        mass, errors = p * weight, (p - own) * weight
        slopes = x.reshape(k, -1) @ errors.ravel() + ridge @ theta[:k] + toll
        gradient = np.append(slopes, errors.sum(axis=1))

        centred = x - (x * p).sum(axis=1, keepdims=True)
        weighted = centred * mass
        # Adding one number to every intercept changes nothing, so they need a ridge of their own.
        hessian = np.diag(np.append(np.zeros(k), mass.sum(axis=1)) + 1e-6)
        hessian[:k, :k] += weighted.reshape(k, -1) @ centred.reshape(k, -1).T + ridge
        hessian[:k, k:] = weighted.sum(axis=2)
        hessian[k:, :k] = hessian[:k, k:].T
        hessian[k:, k:] -= mass @ p.T

        step = _solve_without_negatives(hessian, hessian @ theta - gradient, k) - theta
        theta += step / max(1, np.abs(step).max() / _LONGEST_STEP)
        if step @ hessian @ step < _TOLERANCE:
            break
    return theta[:k]


def _solve_without_negatives(matrix: np.ndarray, target: np.ndarray, k: int) -> np.ndarray:
    """Solve, pinning the most negative of the first k unknowns at 0 until none is left."""
    free = np.ones(len(target), bool)
    while True:
        solution = np.zeros(len(target))
        solution[free] = np.linalg.solve(matrix[free][:, free], target[free])
        if not solution[:k].min() < 0:
            return solution
        free[solution[:k].argmin()] = False


def stack_by_least_squares(held_out: OutOfFold, settings: StackSettings) -> np.ndarray:
    """Shares from 0 up, adding up to 1."""
    outputs, rows, scored = held_out
    weight = rows.sample.weight[scored]
    errors = (outputs - rows.sample.targets[scored]) * np.sqrt(weight / weight.sum())[:, None]
    errors = errors.reshape(len(outputs), -1)
    products = errors @ errors.T
    products += np.diag(products.diagonal() * settings.doubt / rows.support.sum() ** 0.5 + 1e-20)
    return least_quadratic(products, settings.least_part, len(outputs))


def least_quadratic(products: np.ndarray, least_part: float, most: int) -> np.ndarray:
    """The shares w that add up to 1 and minimise wᵀ products w.

    The least is dropped until at most `most` are left, each with `least_part` of the largest.
    """
    kept = np.ones(len(products), bool)
    while True:
        shares = np.zeros(len(products))
        shares[kept] = np.linalg.solve(products[np.ix_(kept, kept)], np.ones(kept.sum()))
        shares /= shares.sum()
        least = int(np.where(kept, shares, np.inf).argmin())
        if shares[least] >= least_part * shares.max() and kept.sum() <= most:
            return shares
        kept[least] = False
