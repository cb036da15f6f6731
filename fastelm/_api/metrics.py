"""G-mean, the confusion matrix and stratified folds, for any labels."""

from typing import Any

import numpy as np

from fastelm._base import labels
from fastelm._base.parameters import check
from fastelm._fitted.metrics import geometric_mean
from fastelm._rows.classes import encode_classes, find_classes, shuffle_rows
from fastelm._rows.partitions import check_pairing, local_partitions
from fastelm._rows.splits import deal_folds
from fastelm.kernels.confusion import count_confusion


def confusion_matrix(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> np.ndarray:
    """counts[true, predicted], over the sorted labels that occur in either argument."""
    check_pairing(None, y_true=y_true, y_pred=y_pred, sample_weight=sample_weight)
    truth = labels.as_column(y_true, "y_true")
    predicted = labels.as_column(y_pred, "y_pred", len(truth))
    weight = labels.as_weights(sample_weight, len(truth))
    if len(truth) == 0:
        raise ValueError("y_true and y_pred are empty.")
    found = [labels.distinct(truth, "y_true"), labels.distinct(predicted, "y_pred")]
    labels.check_discrete(found[0], "y_true")
    labels.check_discrete(found[1], "y_pred")
    textual = [{isinstance(label, str) for label in own.tolist()} for own in found]
    if textual[0].isdisjoint(textual[1]):
        raise ValueError(
            f"y_true holds {labels.show(found[0])} and y_pred holds {labels.show(found[1])}: "
            "one is text and the other isn't. Convert them to one type."
        )
    classes = labels.union(found)
    codes = labels.encode(truth, classes), labels.encode(predicted, classes)
    counts = np.zeros((len(classes), len(classes)))
    count_confusion(*codes, np.ones(len(truth)) if weight is None else weight, counts)
    return counts.astype(np.int64) if weight is None else counts


def gmean(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The geometric mean of the recalls of the classes in `y_true`."""
    counts = confusion_matrix(y_true, y_pred, sample_weight=sample_weight)
    totals = counts.sum(axis=1)
    if np.count_nonzero(totals) < 2:
        raise ValueError("y_true has only one class, and a G-mean needs at least two.")
    return float(geometric_mean(counts.diagonal()[totals > 0] / totals[totals > 0]))


def stratified_folds(
    y: Any, n_folds: int, groups: Any = None, random_state: Any = None
) -> np.ndarray:
    """A fold id for each row. Each class's fold sizes, and the totals, differ by at most 1.

    With `groups`, every group stays whole, and the folds are as even as that allows.
    """
    n_folds = check("n_folds", n_folds)
    rng = np.random.default_rng(check("random_state", random_state))
    check_pairing(None, y=y, groups=groups)
    y = labels.as_column(y, "y")
    data = local_partitions(np.broadcast_to(np.False_, (len(y), 1)), y, None, groups)
    coded, census = encode_classes(data, find_classes(data))
    shuffled = shuffle_rows(coded, census, rng)
    dealt, _ = deal_folds(shuffled, census, n_folds, rng, keep_classes=False)
    return dealt.survey(lambda info: info.folds)[0]
