"""A member's first stage: direct links from the columns of Z, solved by class-balanced ridge.

Gates level off, so alone they leave the surest rows in no order, and they follow a weak trend only
noisily. The links take that trend, and leave the gates what is curved.
"""

from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from fastelm._base.pool import Pool
from fastelm._data.sample import class_quotas
from fastelm._fitted.outputs import output_count, signs
from ..calibration import fit_slope
from ..loss import balanced_weights
from .layout import Layout

_MOST_ROWS, _MOST_COLUMNS = 8_192, 256  # which bound the Gram matrix's cost
_RIDGE = 6.0  # times columns / rows of the rarest class
_TRUST = 0.85  # of the slope that fits best: where the trend misleads, gates must undo it


def fit_links(
    layout: Layout, training: list[np.ndarray], validation: list[np.ndarray], pool: Pool
) -> list[np.ndarray]:
    """Each member's (outputs, columns of Z), in log odds. Both lists hold each member's rows."""
    flops = min(_MOST_ROWS, layout.n_rows) * min(_MOST_COLUMNS, layout.n_linear) ** 2
    solved = list(pool.map(partial(solve_ridge, layout), training, flops))
    held_out = []
    for links, own in zip(solved, validation, strict=True):
        rows, weight = _thin(layout, own, _MOST_ROWS // len(solved))
        held_out.append((layout.take(rows) @ links.T, layout.codes[rows], weight))
    scores, codes, weight = map(np.concatenate, zip(*held_out, strict=True))
    slope = _TRUST * fit_slope(scores, codes, weight, layout.n_classes)
    return [
        _with_prior(layout, rows, slope * own) for rows, own in zip(training, solved, strict=True)
    ]


def solve_ridge(layout: Layout, rows: np.ndarray) -> np.ndarray:
    """Least squares against ±1 targets. Ranks level off as gates do, so they get no link."""
    rows, weight = _thin(layout, rows, _MOST_ROWS)
    codes, X = layout.codes[rows], layout.take(rows, layout.n_linear)
    share, targets = balanced_weights(codes, weight), signs(codes, output_count(layout.n_classes))
    mean = np.einsum("i,ij->j", share, X)
    X -= mean
    pulls = (targets.T * share).astype(np.float32) @ X
    columns = np.argsort(-np.abs(pulls).max(axis=0), kind="stable")[:_MOST_COLUMNS]
    weighted = X[:, columns] * np.sqrt(share)[:, None]
    gram = weighted.T @ weighted
    gram.flat[:: len(gram) + 1] += _RIDGE * layout.n_linear / max(1, np.bincount(codes).min())
    links = np.zeros((len(pulls), layout.Z.shape[1]))
    links[:, columns] = cho_solve(cho_factor(gram), pulls[:, columns].T).T
    links[:, -1] = -links[:, : len(mean)] @ mean
    return links


def _with_prior(layout: Layout, rows: np.ndarray, links: np.ndarray) -> np.ndarray:
    """A tenth of a row stands in for a class that these rows lack."""
    totals = np.log(np.bincount(layout.codes[rows], layout.weight[rows], layout.n_classes) + 0.1)
    links[:, -1] += totals[1:] - totals[0] if len(totals) == 2 else totals - totals.mean()
    return links.astype(np.float32)


def _thin(layout: Layout, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and weights. A class past its quota gives rows at even steps of its running weight."""
    codes, parts = layout.codes[rows], []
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
