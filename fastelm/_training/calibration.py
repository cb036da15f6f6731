"""Turn scores into probabilities, by logistic fits to the out-of-fold scores."""

import numpy as np

from fastelm._fitted.decision import Calibration, HeldOut, logits
from .loss import balanced_weights

# Scores that carry no signal still get a positive slope, so probabilities keep their order.
_SLOPE_RANGE = 1e-3, 1e3
_MAX_STEPS = 50
_FEW_REPEATS = 10  # of a row, which may as well be its weight, and so add no certainty


def calibrate(
    held_out: HeldOut, offsets: np.ndarray, support: np.ndarray, counts: np.ndarray
) -> Calibration:
    """`support` has each class's distinct rows, and `counts` all its rows.

    A few distinct rows can settle the chances, if each comes very often.
    """
    codes, prevalence = held_out.codes, held_out.prevalence
    balanced = held_out.weight / prevalence[codes] / len(support)
    targets = _platt_targets(codes, support)
    slope, _ = _fit_softmax(logits(held_out.scores - offsets), targets, balanced, np.ones(1))
    # Smoothing moves as much weight out of a class as into it, so the mean stays the prevalence.
    moved = (prevalence / (np.maximum(support, counts - _FEW_REPEATS * support) + 2)).min()
    targets = _smoothed(codes, moved / prevalence)
    start = np.append(slope, np.log(prevalence))
    observed = _fit_softmax(logits(held_out.scores), targets, held_out.weight, start)
    return Calibration(slope, *observed)


def fit_slope(scores: np.ndarray, codes: np.ndarray, weight: np.ndarray, n_classes: int) -> float:
    """The factor that best turns scores, (rows, outputs), into class-balanced log odds."""
    if not len(codes):
        return 1.0
    x = np.vstack([np.zeros((n_classes - scores.shape[1], len(codes))), scores.T])
    targets = _platt_targets(codes, np.bincount(codes, minlength=n_classes))
    return _fit_softmax(x, targets, balanced_weights(codes, weight), np.ones(1))[0]


def _platt_targets(codes: np.ndarray, support: np.ndarray) -> np.ndarray:
    """A class of n rows is trusted to 1 - 1/(n + 2), so that a clean separation of a few rows
    doesn't become certainty."""
    return _smoothed(codes, 1 / (support + 2))


def _smoothed(codes: np.ndarray, doubts: np.ndarray) -> np.ndarray:
    """Targets, as (classes, rows), in which each class gives its share `doubts` to the others."""
    doubt, own = doubts[codes], np.arange(len(doubts))[:, None] == codes
    return np.where(own, 1 - doubt, doubt / (len(doubts) - 1))


def _fit_softmax(
    x: np.ndarray, targets: np.ndarray, weight: np.ndarray, start: np.ndarray
) -> tuple[float, np.ndarray]:
    """Damped Newton on the cross-entropy of softmax(slope * x + intercepts).

    `start` is the slope and then the intercepts; if it has only the slope, they stay at 0.
    SciPy's optimisers would do, but importing them takes longer than a small fit.
    """
    weighted_targets = targets * weight
    wanted = np.append((weighted_targets * x).sum(), weighted_targets.sum(axis=1))
    theta = np.append(start, np.zeros(len(x) + 1 - len(start)))
    # Adding one number to every intercept changes nothing, so the last stays where it is.
    free = np.arange(min(len(start), len(x)))

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray]:
        values = theta[0] * x + theta[1:, None]
        top = values.max(axis=0)
        powers = np.exp(values - top)
        total = powers.sum(axis=0)
        return weight @ (top + np.log(total)) - theta @ wanted, powers / total

    loss, p = evaluate(theta)
    for _ in range(_MAX_STEPS):
        mass, mean = p * weight, (p * x).sum(axis=0)
        class_mass, spread = mass.sum(axis=1), mass * (x - mean)
        gradient = np.append(weight @ mean, class_mass) - wanted
        hessian = np.diag(np.append((spread * x).sum(), class_mass) * (1 + 1e-9) + 1e-300)
        hessian[1:, 1:] -= mass @ p.T
        hessian[0, 1:] = hessian[1:, 0] = spread.sum(axis=1)
        hessian[0, 0] += 1e-12
        pinned = theta[0] == _SLOPE_RANGE[int(gradient[0] < 0)]
        moving = free[int(pinned) :]
        step = np.zeros_like(theta)
        step[moving] = np.linalg.solve(hessian[np.ix_(moving, moving)], gradient[moving])
        if step @ gradient < 1e-10 * loss:
            break
        step /= max(1, np.abs(step).max() / 10)
        for _ in range(30):
            trial = theta - step
            trial[0] = min(max(trial[0], _SLOPE_RANGE[0]), _SLOPE_RANGE[1])
            trial_loss, trial_p = evaluate(trial)
            if trial_loss < loss:
                break
            step /= 2
        else:
            break
        theta, loss, p = trial, trial_loss, trial_p
    return float(theta[0]), theta[1:]
