"""How a network's outputs, (rows, outputs), stand for classes."""

import numpy as np


def output_count(n_classes: int) -> int:
    """Two classes need one output, as the other would be its negative."""
    return 1 if n_classes == 2 else n_classes


def signs(codes: np.ndarray, n_outputs: int) -> np.ndarray:
    """+1 in the output of each row's class, and -1 in the others. A single output is class 1's."""
    return np.where(codes[:, None] == (np.arange(n_outputs) if n_outputs > 1 else 1), 1.0, -1.0)


def winners(scores: np.ndarray) -> np.ndarray:
    """Each row's class code: the inverse of `signs`."""
    return (scores.ravel() > 0.0).view(np.int8) if scores.shape[1] == 1 else scores.argmax(axis=1)


def class_margin(margins: np.ndarray, code: int) -> np.ndarray:
    """How far a class is ahead of its nearest rival. Above 0, it is predicted."""
    if margins.shape[1] == 1:
        return margins[:, 0] if code == 1 else -margins[:, 0]
    return margins[:, code] - np.delete(margins, code, axis=1).max(axis=1)
