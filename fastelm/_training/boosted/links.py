"""A member's first stage: direct links from the columns of Z, solved by ridge regression.

Gates level off, so alone they leave the surest rows in no order, and they follow a weak trend only
noisily. The links take that trend, and leave the gates what is curved.
"""

from functools import partial

import numpy as np

from fastelm._base.pool import Pool
from fastelm._rows.census import balanced_weights
from fastelm._rows.sample import class_quotas
from fastelm._rows.splits import TRAIN, VALIDATE
from fastelm._training.objectives import Objective
from .layout import Layout, Side
from .limits import solve_with_signs, take_limits, usable
from .settings import BoostSettings


def fit_links(
    layout: Layout, sides: list[Side], objective: Objective, settings: BoostSettings, pool: Pool
) -> list[np.ndarray]:
    """Each member's links, as (outputs, columns of Z). They give its first scores."""
    n_columns = min(settings.link_columns, len(layout.linked))
    flops = min(settings.link_rows, layout.n_rows) * n_columns**2
    solved = list(pool.map(partial(_solve_ridge, layout, objective, settings), sides, flops))

    # The ridge shrinks a line, and least squares doesn't give log odds. So held-out rows scale it.
    held_out = []
    for links, (role, columns) in zip(solved, sides, strict=True):
        rows, weight = _within_quotas(layout, role == VALIDATE, settings.link_rows // len(sides))
        held_out.append((layout.take(rows, columns) @ links.T, rows, weight))
    lines, rows, weight = map(np.concatenate, zip(*held_out, strict=True))
    codes, trust = layout.codes[rows], settings.link_trust
    if layout.n_classes > 1:
        rarest = np.bincount(layout.codes[: layout.n_rows]).min()
        trust = trust * rarest / (rarest + settings.half_trust_rows)
    wanted = objective.linear_targets(codes, layout.responses[:, rows], layout.n_outputs)
    slopes = trust * objective.fit_slope(lines, codes, wanted, weight)

    for links, side in zip(solved, sides, strict=True):
        links *= slopes
        totals = np.bincount(layout.codes, layout.weight * (side.role == TRAIN))
        # A tenth of a row stands in for a class that the member never sees.
        links[:, -1] += objective.start(np.log(totals + 0.1))
    if len(rows):
        scores, responses = lines.T * slopes, layout.responses[:, rows]
        level = objective.level(scores, responses, weight)
        for links in solved:
            links[:, -1] += level
    return [links.astype(np.float32) for links in solved]


def _solve_ridge(
    layout: Layout, objective: Objective, settings: BoostSettings, side: Side
) -> np.ndarray:
    """With the classes balanced. Ranks mostly get no link, as they can't order extreme rows."""
    links = np.zeros((layout.n_outputs, layout.width))
    rows, weight = _within_quotas(layout, side.role == TRAIN, settings.link_rows)
    if not len(rows):  # a tiny split's rows may all be outside the sample
        return links
    codes, X = layout.codes[rows], layout.take(rows, side.columns[layout.linked])
    targets = objective.linear_targets(codes, layout.responses[:, rows], layout.n_outputs)
    share = balanced_weights(codes, weight)
    mean = np.einsum("i,ij->j", share, X)
    X -= mean
    limits = take_limits(layout.limits, layout.linked)
    pulls = np.einsum("ki,ij->kj", targets.T * share, X)
    columns = np.argsort(-np.abs(pulls).max(axis=0), kind="stable")
    columns = columns[usable(limits, len(mean))[columns]][: settings.link_columns]
    weighted = X[:, columns] * np.sqrt(share)[:, None]
    gram, rarest = weighted.T @ weighted, max(1, np.bincount(codes).min())
    gram.flat[:: len(gram) + 1] += settings.link_ridge * len(mean) / rarest
    signs = take_limits(limits, columns).signs
    links[:, layout.linked[columns]] = solve_with_signs(gram, pulls[:, columns].T, signs).T
    links[:, -1] = -links[:, layout.linked] @ mean
    return links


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
