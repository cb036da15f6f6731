"""G-mean, the confusion matrix and stratified folds, for any labels."""

from typing import Any

import numpy as np

from fastelm._base import labels
from fastelm._base.parameters import check
from fastelm._fitted.metrics import geometric_mean
from fastelm._rows.census import encode_classes, find_classes, shuffle_rows
from fastelm._rows.partitions import PerRow, check_pairing, local_partitions
from fastelm._rows.splits import deal_folds
from fastelm.kernels.confusion import count_confusion


def confusion_matrix(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> np.ndarray:
    """Count how many rows of each class were predicted as each class.

    Args:
        y_true: Each row's true class.
        y_pred: Each row's predicted class.
        sample_weight: A weight for each row. The matrix then holds sums of weights.

    Returns:
        A square array with a row for each true class and a column for each predicted class. It
        covers the classes that occur in either argument, in sorted order.

    Examples:
        >>> fastelm.confusion_matrix(["ok", "ok", "fraud"], ["ok", "fraud", "fraud"]).tolist()
        [[1, 0], [1, 1]]
    """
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
    """Measure predictions by the G-mean, which is the geometric mean of the classes' recalls.

    Unlike accuracy, the G-mean is 0 for a model that ignores a rare class.

    Args:
        y_true: Each row's true class. There must be at least two classes.
        y_pred: Each row's predicted class.
        sample_weight: A weight for each row.

    Returns:
        A number from 0 to 1, taken over the classes that occur in `y_true`.

    Examples:
        >>> round(fastelm.gmean([0, 0, 0, 0, 1], [0, 1, 1, 1, 1]), 3)
        0.5
    """
    counts = confusion_matrix(y_true, y_pred, sample_weight=sample_weight)
    totals = counts.sum(axis=1)
    if np.count_nonzero(totals) < 2:
        raise ValueError("y_true has only one class, and a G-mean needs at least two.")
    return float(geometric_mean(counts.diagonal()[totals > 0] / totals[totals > 0]))


def stratified_folds(
    y: Any, n_folds: int, groups: Any = None, random_state: Any = None
) -> np.ndarray:
    """Divide rows into folds that each get an even part of every class.

    Args:
        y: Each row's class.
        n_folds: The number of folds, from 2 to 10,000.
        groups: A group for each row. Every group stays in one fold, and the folds are as even as
            that allows. Without groups, fold sizes differ by at most 1, in all and in each class.
        random_state: A seed, or a NumPy `Generator` or `RandomState`.

    Returns:
        An array with each row's fold, counted from 0. You can pass it as `cv` or `outer_cv`.

    Examples:
        >>> folds = fastelm.stratified_folds(y, 3, random_state=0)
        >>> np.bincount(folds).tolist()
        [200, 200, 200]
    """
    n_folds = check("n_folds", n_folds)
    rng = np.random.default_rng(check("random_state", random_state))
    check_pairing(None, y=y, groups=groups)
    y = labels.as_column(y, "y")
    data = local_partitions(np.broadcast_to(np.False_, (len(y), 1)), PerRow(y, groups=groups))
    coded, census = encode_classes(data, find_classes(data))
    shuffled = shuffle_rows(coded, census, rng)
    dealt, _ = deal_folds(shuffled, census, n_folds, rng, keep_classes=False)
    return dealt.survey(lambda info: info.folds)[0]
