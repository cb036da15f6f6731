"""Ridge solutions from fewer rows than nodes, by systems of the rows' size.

Let A be √weight * H without its intercept, r be √weight, and M be (AAᵀ + alpha I)⁻¹ over a split's
training rows. The free intercept is then b = rᵀMt / rᵀMr, and the other weights are AᵀM(t - br).
"""

import numpy as np

from fastelm._fitted.layer import Layer
from fastelm.kernels.least_squares import solve_duals
from fastelm.kernels.projection import weighted_columns
from .problem import WeightedBlock


def solve_by_rows(
    block: WeightedBlock, layer: Layer, alphas: np.ndarray, trusted: float
) -> np.ndarray | None:
    """As `solve_networks`, for splits that each train on all the other subsets.

    None if a ridge is below the share `trusted` of AAᵀ's trace, where rounding could spoil it.
    """
    Z, targets, (rows, bounds), root_weight = block
    h, n = len(layer.weights), len(rows)
    columns = np.empty((layer.n_columns + targets.shape[1], n))
    space = np.empty(n * Z.shape[1]), columns.ravel()
    weighted_columns(layer.activation, Z, targets, rows, root_weight, layer.weights, *space)
    products, sides = columns[:h].T @ columns[:h], columns[h:]
    solutions = np.zeros((len(bounds) - 1, len(alphas), len(sides), n))
    if not alphas.min() >= trusted * products.trace():
        return None
    scratch = np.empty((n, n + len(sides))), np.empty_like(sides)
    if not solve_duals(products, sides, bounds, alphas, *scratch, solutions):
        return None
    pulls = solutions @ root_weight
    intercepts = (pulls[..., 1:] / pulls[..., :1])[..., None]
    duals = solutions[:, :, 1:] - intercepts * solutions[:, :, :1]
    weights = (duals.reshape(-1, n) @ columns[:h].T).reshape(*duals.shape[:3], h)
    return np.concatenate([weights, intercepts], axis=3)
