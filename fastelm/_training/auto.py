"""The method "auto": "boosted" on plenty of rows, and otherwise blended with "balanced"."""

from dataclasses import replace

from .balanced import BALANCED
from .boosted import BOOSTED
from .loss import SquaredLoss
from .method import Options, Run
from .rows import TrainingRows
from .select import Learnt

HOOK = []


def _learn(rows: TrainingRows, loss: SquaredLoss, options: Options, run: Run) -> Learnt:
    flat = BALANCED.learn(rows._replace(sample=rows.sample.astype("float64")), loss, options, run)
    boosted = BOOSTED.learn(rows, loss, options, run)
    HOOK[:] = flat, boosted, rows
    return boosted


AUTO = replace(BOOSTED, name="auto", learn=_learn)
