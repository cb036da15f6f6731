"""Weighted confusion counting."""

from ._compile import Codes, Floats, Floats2, FloatsOut2, FloatsOut3, Indices, kernel
from ._intrinsics import keep_loops_plain


@kernel
def count_confusion(truth: Codes, predicted: Codes, weight: Floats, counts: FloatsOut2) -> None:
    """Add each row's weight to counts[true class, predicted class]."""
    for row in range(len(truth)):
        counts[truth[row], predicted[row]] += weight[row]


@kernel
def count_hits(
    outputs: Floats2, bounds: Indices, truth: Codes, weight: Floats, hits: FloatsOut3
) -> None:
    """Add up the confusion matrix's diagonal as hits[fold, candidate, class], from raw outputs.

    Fold k has rows bounds[k]:bounds[k + 1]. A row of `outputs` holds the candidates in turn,
    each with one output for two classes (positive means class 1), or else one for each class.
    """
    keep_loops_plain()
    n_candidates = hits.shape[1]
    n_outputs = outputs.shape[1] // n_candidates
    for fold in range(len(bounds) - 1):
        for row in range(bounds[fold], bounds[fold + 1]):
            for candidate in range(n_candidates):
                first = candidate * n_outputs
                predicted = 1 if n_outputs == 1 and outputs[row, first] > 0 else 0
                for code in range(1, n_outputs):
                    if outputs[row, first + code] > outputs[row, first + predicted]:
                        predicted = code
                if predicted == truth[row]:
                    hits[fold, candidate, predicted] += weight[row]
