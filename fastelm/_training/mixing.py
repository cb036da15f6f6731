"""The shares in which regression networks are mixed, by least squares on out-of-fold outputs."""

import numpy as np

from .rows import TrainingRows

# Networks' errors are taken to be this much less alike than they look, over the root of the rows.
# Few rows then give a mix near the inverse of each one's squared error.
_DOUBT = 1.0
_LEAST_SHARE = 0.01  # a network with less isn't worth its time in prediction


def mix(
    outputs: np.ndarray, rows: TrainingRows, scored: np.ndarray, _: object = None
) -> np.ndarray:
    """Shares from 0 up, adding up to 1, for `outputs` of (networks, scored rows, targets).

    It is a `Reweigh` that has no use for the earlier shares.
    """
    weight = rows.sample.weight[scored]
    errors = (outputs - rows.sample.targets[scored]) * np.sqrt(weight / weight.sum())[:, None]
    errors = errors.reshape(len(outputs), -1)
    products = errors @ errors.T
    products += np.diag(products.diagonal() * _DOUBT / rows.support.sum() ** 0.5 + 1e-20)
    kept = np.ones(len(outputs), bool)
    while True:
        shares = np.zeros(len(outputs))
        shares[kept] = np.linalg.solve(products[np.ix_(kept, kept)], np.ones(kept.sum()))
        shares /= shares.sum()
        least = int(np.where(kept, shares, np.inf).argmin())
        if shares[least] >= _LEAST_SHARE * shares.max():
            return shares
        kept[least] = False
