"""Turn scores into probabilities, by logistic fits to the out-of-fold scores."""

from dataclasses import replace

import numpy as np

from fastelm._fitted.heads import Calibration, ClassHead, HeldOut, logits
from fastelm._fitted.operating import positive_code
from fastelm._rows.census import balanced_weights
from .threshold import best_offsets, row_spans

# Scores that carry no signal still get a positive slope, so probabilities keep their order.
_SLOPE_RANGE = 1e-3, 1e3
_MAX_STEPS = 50
_MOST_BIAS = 0.01  # of the mean probability, relative to the prevalence
# The first repeats of a row add no certainty, nor those past a limit: they may be a weight's unit.
_FEW_REPEATS, _MOST_REPEATS = 10, 100


def calibrate(
    held_out: HeldOut, offsets: np.ndarray, support: np.ndarray, counts: np.ndarray, is_linear: bool
) -> Calibration:
    """`support` has each class's distinct rows, and `counts` all its rows.

    A few distinct rows can settle the chances, if each comes very often.
    """
    codes, prevalence = held_out.codes, held_out.prevalence
    balanced = held_out.weight / prevalence[codes] / len(support)
    doubts, start = _platt_doubts(support), np.ones(1)
    slope, _ = _fit_softmax(
        logits(held_out.scores, is_linear, offsets), codes, doubts, balanced, start
    )
    doubts = 1 / (support * (counts / support - _FEW_REPEATS).clip(1, _MOST_REPEATS) + 2)
    # Smoothing must move about as much weight into each class as out of it.
    moved = prevalence * doubts
    if (np.abs((moved.sum() - moved) / (len(moved) - 1) - moved) > _MOST_BIAS * prevalence).any():
        doubts = moved.min() / prevalence
    start = np.append(slope, np.log(prevalence))
    observed = _fit_softmax(
        logits(held_out.scores, is_linear), codes, doubts, held_out.weight, start
    )
    return Calibration(slope, *observed, is_linear)


def log_odds_slope(scores: np.ndarray, codes: np.ndarray, weight: np.ndarray) -> float:
    """The factor that best turns scores, (rows, outputs), into class-balanced log odds."""
    if not len(codes):
        return 1.0
    n_classes = max(2, scores.shape[1])
    x = np.vstack([np.zeros((n_classes - scores.shape[1], len(codes))), scores.T])
    doubts = _platt_doubts(np.bincount(codes, minlength=n_classes))
    return _fit_softmax(x, codes, doubts, balanced_weights(codes, weight), np.ones(1))[0]


def _platt_doubts(support: np.ndarray) -> np.ndarray:
    """A class of n rows is trusted to 1 - 1/(n + 2), so that a clean separation of a few rows
    doesn't become certainty."""
    return 1 / (support + 2)


def _fit_softmax(
    x: np.ndarray, codes: np.ndarray, doubts: np.ndarray, weight: np.ndarray, start: np.ndarray
) -> tuple[float, np.ndarray]:
    """Damped Newton on the cross-entropy of softmax(slope * x + intercepts).

    In the targets, each class gives its share `doubts` to the others. `start` is the slope and then
    the intercepts; if it has only the slope, they stay at 0. SciPy's optimisers would do, but
    importing them takes longer than a small fit.
    """
    to_each = weight * doubts[codes] / (len(x) - 1)
    to_own = weight - len(x) * to_each
    of_slope = to_own @ x[codes, np.arange(len(codes))] + (x @ to_each).sum()
    wanted = np.append(of_slope, np.bincount(codes, to_own, len(x)) + to_each.sum())
    theta = np.append(start, np.zeros(len(x) + 1 - len(start)))
    # Adding one number to every intercept changes nothing, so the last stays where it is.
    free, spans = np.arange(min(len(start), len(x))), row_spans(len(codes), len(x))

    def evaluate(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        loss, gradient, hessian = -theta @ wanted, -wanted, np.zeros((len(theta), len(theta)))
        for span in spans:
            own = _log_partition(x[:, span], weight[span], theta)
            loss, gradient, hessian = loss + own[0], gradient + own[1], hessian + own[2]
        return loss, gradient, hessian

    loss, gradient, hessian = evaluate(theta)
    for _ in range(_MAX_STEPS):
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
            if (found := evaluate(trial))[0] < loss:
                break
            step /= 2
        else:
            break
        theta, (loss, gradient, hessian) = trial, found
    return float(theta[0]), theta[1:]


def _log_partition(
    x: np.ndarray, weight: np.ndarray, theta: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The rows' weighted sum of log Σ exp(slope * x + intercepts), its gradient and its Hessian."""
    p = theta[0] * x + theta[1:, None]
    top = p.max(axis=0)
    total = np.exp(p - top, out=p).sum(axis=0)
    p /= total
    mass, mean = p * weight, (p * x).sum(axis=0)
    class_mass, spread = mass.sum(axis=1), mass * (x - mean)
    hessian = np.diag(np.append((spread * x).sum(), class_mass) * (1 + 1e-9) + 1e-300)
    hessian[1:, 1:] -= mass @ p.T
    hessian[0, 1:] = hessian[1:, 0] = spread.sum(axis=1)
    hessian[0, 0] += 1e-12
    return weight @ (top + np.log(total)), np.append(weight @ mean, class_mass), hessian


def recalibrated(head: ClassHead, recent: HeldOut, counts: np.ndarray) -> ClassHead:
    """The decision that a fit would have made from these scores, before any operating point."""
    # An offset of 0 shows a fit that tuned none: a published method's, or one with class weights.
    offsets = best_offsets(recent, counts) if head.offsets.all() else 0 * head.offsets
    return replace(
        head,
        offsets=offsets,
        calibration=calibrate(recent, offsets, counts, counts, head.calibration.is_linear),
        held_out=recent,
        periods=None,
        clustering=None,
        doubt=0.0,
        costs=None,
        averaged_away=0.0,
        recent_counts=counts,
        positive=positive_code(head, None),
        unlabelled=None,
        is_stale=False,
    )
