"""The offsets that maximise a smoothed out-of-fold G-mean."""

import numpy as np

from fastelm._engine.held_out import HeldOut


def best_offsets(held_out: HeldOut, support: np.ndarray) -> np.ndarray:
    if held_out.n_classes > 2:
        return np.zeros(held_out.n_classes)
    scores, codes = held_out.scores[:, 0], held_out.codes
    return np.array([(np.bincount(codes, held_out.weight * scores) / held_out.prevalence).mean()])
