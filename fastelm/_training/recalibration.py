"""Rest a fitted model's calibration and threshold on recent labelled rows."""

from dataclasses import replace

import numpy as np

from fastelm._fitted.decision import Decision, HeldOut
from fastelm._fitted.operating import positive_code
from .calibration import calibrate
from .threshold import best_offsets


def recalibrated(decision: Decision, recent: HeldOut, counts: np.ndarray) -> Decision:
    """The decision that a fit would have made from these scores, before any operating point."""
    # An offset of 0 shows a fit that tuned none: a published method's, or one with class weights.
    offsets = best_offsets(recent, counts) if decision.offsets.all() else 0 * decision.offsets
    return replace(
        decision,
        offsets=offsets,
        calibration=calibrate(recent, offsets, counts, counts),
        held_out=recent,
        periods=None,
        doubt=0.0,
        costs=None,
        averaged_away=0.0,
        recent_counts=counts,
        positive=positive_code(decision, None),
        unlabelled=None,
        is_stale=False,
    )
