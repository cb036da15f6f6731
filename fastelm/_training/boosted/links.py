"""A member's first stage: direct links from the columns of Z, solved by ridge regression.

Gates level off, so alone they leave the surest rows in no order, and they follow a weak trend only
noisily. The links take that trend, and leave the gates what is curved.
"""

from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from fastelm._base.pool import Pool
from fastelm._fitted.outputs import output_count, signs
from fastelm._rows.classes import balanced_weights
from fastelm._rows.sample import class_quotas
from fastelm._rows.splits import TRAIN, VALIDATE
from ..calibration import fit_slope
from .layout import Layout, Side

_MOST_ROWS, _MOST_COLUMNS = 8_192, 256  # which bound the Gram matrix's cost
_RIDGE = 6.0  # times columns / rows of the rarest class
# Links get this part of the slope that fits best, since gates must undo a trend that misleads.
# With `_HALF_TRUST_ROWS` in the rarest class they get half of that.
_TRUST, _HALF_TRUST_ROWS = 0.9, 40
_TARGET_TRUST = 0.9
_STEEPEST = 3.0  # slope for a target: enough to undo the ridge, and not to magnify mere noise


def class_links(layout: Layout, sides: list[Side], pool: Pool) -> list[np.ndarray]:
    """Each member's links, as (outputs, columns of Z), in log odds."""
    solved, (scores, rows, weight) = _solve_and_validate(layout, sides, pool)
    rarest = np.bincount(layout.codes[: layout.n_rows]).min()
    trust = _TRUST * rarest / (rarest + _HALF_TRUST_ROWS)
    slope = trust * fit_slope(scores, layout.codes[rows], weight, layout.n_classes)
    return [
        _with_prior(layout, side.role, slope * links)
        for side, links in zip(sides, solved, strict=True)
    ]


def target_links(layout: Layout, sides: list[Side], pool: Pool) -> list[np.ndarray]:
    """Each target's links are scaled by the slope that fits the validation rows best."""
    solved, (scores, rows, weight) = _solve_and_validate(layout, sides, pool)
    slopes = weight @ (scores * layout.targets[:, rows].T) / (weight @ scores**2 + 1e-20)
    slopes = _TARGET_TRUST * slopes.clip(0, _STEEPEST)[:, None]
    return [(slopes * links).astype(np.float32) for links in solved]


def _solve_and_validate(
    layout: Layout, sides: list[Side], pool: Pool
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each member's ridge solution; and some validation rows' scores, positions and weights."""
    flops = min(_MOST_ROWS, layout.n_rows) * min(_MOST_COLUMNS, layout.n_linear) ** 2
    solved = list(pool.map(partial(solve_ridge, layout), sides, flops))
    held_out = []
    for links, (role, columns) in zip(solved, sides, strict=True):
        rows, weight = _within_quotas(layout, role == VALIDATE, _MOST_ROWS // len(sides))
        held_out.append((layout.take(rows, columns) @ links.T, rows, weight))
    return solved, list(map(np.concatenate, zip(*held_out, strict=True)))


def solve_ridge(layout: Layout, side: Side) -> np.ndarray:
    """Against the targets, or balanced classes' ±1. Ranks level off as gates do, so get none."""
    rows, weight = _within_quotas(layout, side.role == TRAIN, _MOST_ROWS)
    if not len(rows):  # a tiny split's rows may all be outside the sample
        return np.zeros((len(layout.targets) or output_count(layout.n_classes), layout.width))
    codes, X = layout.codes[rows], layout.take(rows, side.columns[: layout.n_linear])
    share, targets = balanced_weights(codes, weight), layout.targets[:, rows].T
    if not targets.size:
        targets = signs(codes, output_count(layout.n_classes))
    mean = np.einsum("i,ij->j", share, X)
    X -= mean
    pulls = (targets.T * share).astype(np.float32) @ X
    columns = np.argsort(-np.abs(pulls).max(axis=0), kind="stable")[:_MOST_COLUMNS]
    weighted = X[:, columns] * np.sqrt(share)[:, None]
    gram = weighted.T @ weighted
    gram.flat[:: len(gram) + 1] += _RIDGE * layout.n_linear / max(1, np.bincount(codes).min())
    links = np.zeros((len(pulls), layout.width))
    links[:, columns] = cho_solve(cho_factor(gram), pulls[:, columns].T).T
    links[:, -1] = -links[:, : len(mean)] @ mean
    return links


def _with_prior(layout: Layout, role: np.ndarray, links: np.ndarray) -> np.ndarray:
    """A tenth of a row stands in for a class that the member never sees."""
    totals = np.log(np.bincount(layout.codes, layout.weight * (role == TRAIN)) + 0.1)
    links[:, -1] += totals[1:] - totals[0] if len(totals) == 2 else totals - totals.mean()
    return links.astype(np.float32)


def _within_quotas(layout: Layout, mask: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and weights. A class past its quota gives rows at even steps of its running weight."""
    rows, codes, parts = np.flatnonzero(mask), layout.codes[mask], []
    counts = np.bincount(codes, minlength=layout.n_classes)
    for code, quota in enumerate(class_quotas(counts, max(size, 2 * len(counts)))):
        own = rows[codes == code]
        weight = layout.weight[own].astype(np.float64)
        if len(own) > quota:
            step = weight.sum() / quota
            own = own[weight.cumsum().searchsorted((np.arange(quota) + 0.5) * step)]
            weight = np.full(quota, step)
        parts.append((own, weight))
    rows, weight = map(np.concatenate, zip(*parts, strict=True))
    return rows, weight
