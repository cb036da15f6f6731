"""One hidden layer that has seen no label, for use as features. Nothing is solved."""

from dataclasses import replace

import numpy as np

from fastelm._columns.fitting.encodings import encode_without_labels
from fastelm._fitted.ensemble import DenseNetwork, Ensemble
from .balanced import BALANCED, draw
from .loss import SquaredLoss
from .method import Options, Run
from .rows import TrainingRows
from .select import Learnt


def _learn(rows: TrainingRows, loss: SquaredLoss, options: Options, run: Run) -> Learnt:
    """The target is 0 in every row, so output weights of 0 fit it exactly."""
    (layer,), *_ = draw(rows, loss, options, run, with_pilots=False)
    layer = replace(layer, intercept=False)
    ensemble = Ensemble((DenseNetwork(layer, np.zeros((1, layer.n_columns))),), 1, vote=False)
    return Learnt(
        ensemble=ensemble,
        of_split=lambda _: ensemble,
        rows=rows,
        scored_rows=np.zeros(1, int),
        held_out_scores=np.zeros((1, 1)),
        dtype="float64",
        n_hidden=layer.n_columns,
        fold_scores=np.ones((1, len(rows.splits))),
        selection_scores=np.ones(1),
        alphas=np.zeros(1),
        shares=np.ones(1),
        best=0,
    )


FEATURES = replace(
    BALANCED, encode=encode_without_labels, learn=_learn, cross_fitted=False, merges_copies=False
)
