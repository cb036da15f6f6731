"""From the scores to the graph's outputs, as `Decision` computes them."""

import numpy as np

from fastelm._base import labels
from fastelm._fitted.decision import Decision
from .graph import Graph, Value, check_text, refusal

OUTPUTS = "label", "probabilities", "observed_probabilities"
_LABEL_TYPES = {str: object, bool: np.bool_, int: np.int64, float: np.float64}


def add_decision(graph: Graph, decision: Decision, scores: Value) -> tuple[Value, Value, Value]:
    """The predicted classes' codes, and the probabilities under each prior."""
    is_binary = len(decision.classes) == 2
    decision_slope, observed_slope, intercepts = decision.calibration
    observed = graph("Mul", _logits(graph, scores, is_binary), observed_slope)
    observed = graph("Softmax", graph("Add", observed, intercepts), axis=1)
    if decision.costs is None:
        margins = graph("Sub", scores, decision.offsets)
        logits = graph("Mul", _logits(graph, margins, is_binary), decision_slope)
    else:
        costs = graph("Add", graph("MatMul", observed, decision.costs), np.finfo(float).tiny)
        margins = logits = graph("Neg", graph("Log", costs))
    if is_binary:
        codes = graph("Reshape", graph.cast(graph("Greater", margins, 0.0), np.int64), [-1])
    else:
        codes = graph("ArgMax", margins, axis=1, keepdims=0)
    return codes, graph("Softmax", logits, axis=1), observed


def _logits(graph: Graph, scores: Value, is_binary: bool) -> Value:
    """ONNX Runtime has no `Asinh` for doubles."""
    size = graph("Min", graph("Abs", scores), 1e150)
    root = graph("Sqrt", graph("Add", graph("Mul", size, size), 1.0))
    squashed = graph("Mul", graph("Sign", scores), graph("Log", graph("Add", size, root)))
    return graph("Mul", squashed, [0.0, 1.0]) if is_binary else squashed


def exported_classes(classes: np.ndarray) -> np.ndarray:
    plain = [label.item() if isinstance(label, np.generic) else label for label in classes]
    kinds, subject = set(map(type, plain)), f"The labels {labels.show(classes)}"
    if len(kinds) > 1 or not kinds <= _LABEL_TYPES.keys() or classes.dtype.kind in "mM":
        raise refusal(subject, "they must be all text, all numbers or all booleans")
    for label in plain if str in kinds else ():
        check_text(subject, label)
    try:
        return np.array(plain, _LABEL_TYPES[kinds.pop()])
    except OverflowError:
        raise refusal(subject, "they don't fit in 64 bits") from None
