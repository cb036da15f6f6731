"""The measures of accuracy on held-out rows."""

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

import fastelm

TITLES = {"gmean": "G-mean", "average_precision": "Average precision", "roc_auc": "ROC AUC"}


def score(y: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """Each measure of `TITLES` in percent, for class codes `y` and a probability column a class.

    The two ranking measures are of the rarer class if there are two classes. With more, they are
    the plain mean over the classes, each against the rest.
    """
    is_class = y[:, None] == np.arange(probabilities.shape[1])
    if is_class.shape[1] == 2:
        rare = is_class.sum(axis=0).argmin()
        is_class, probabilities = is_class[:, rare], probabilities[:, rare]
    return {
        "gmean": 100 * float(fastelm.gmean(y, predicted)),
        "average_precision": 100 * float(average_precision_score(is_class, probabilities)),
        "roc_auc": 100 * float(roc_auc_score(is_class, probabilities)),
    }
