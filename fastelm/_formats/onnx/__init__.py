"""Export a model as one ONNX graph, which repeats each step of a prediction."""

import numpy as np

from fastelm._fitted.fitted import Fitted, FittedLabels, FittedRegressor
from fastelm._fitted.predictor import Predictor
from fastelm._fitted.views import merged
from .decision import OUTPUTS, add_decision, exported_classes
from .encoding import add_encoding
from .graph import Graph, Value
from .networks import add_ensemble

_PREDICTION = "prediction"


def export_classifier(fitted: Fitted) -> bytes:
    graph, classes = Graph(reserved=OUTPUTS), exported_classes(fitted.decision.classes)
    codes, *chances = add_decision(graph, fitted.decision, _add_scores(graph, fitted.predictor))
    graph.output(OUTPUTS[0], graph("Gather", classes, codes), classes.dtype)
    for name, own in zip(OUTPUTS[1:], chances, strict=True):
        graph.output(name, own, np.float64, len(classes))
    return graph.serialise(fitted.report.operating_point)


def export_regressor(fitted: FittedRegressor) -> bytes:
    graph, (targets, units) = Graph([_PREDICTION]), (fitted.decision.targets, fitted.decision.units)
    # By `Sum`, as ONNX Runtime drops an `Add` of one value that is 0 as a float32.
    scaled = graph("Mul", _add_scores(graph, fitted.predictor), units.scale)
    values = graph("Sum", scaled, units.centre)
    if fitted.decision.signs.any():
        lowest, highest = fitted.decision.bounds
        values = graph("Min", graph("Max", values, lowest), highest)
    if targets.is_flat:
        graph.output(_PREDICTION, graph("Reshape", values, [-1]), np.float64)
    else:
        graph.output(_PREDICTION, values, np.float64, targets.width)
    return graph.serialise(None)


def export_labels(fitted: FittedLabels) -> bytes:
    """Each output has a column for each label."""
    graph, classes = Graph(reserved=OUTPUTS), exported_classes(fitted.each[0].decision.classes)
    predictors = merged([own.predictor for own in fitted.each])
    scores = graph("Concat", *(_add_scores(graph, own) for own in predictors), axis=1)
    codes, *chances = zip(
        *(
            add_decision(graph, own.decision, graph.columns(scores, label, label + 1))
            for label, own in enumerate(fitted.each)
        ),
        strict=True,
    )
    joined = graph("Concat", *(graph("Unsqueeze", own, [1]) for own in codes), axis=1)
    graph.output(OUTPUTS[0], graph("Gather", classes, joined), classes.dtype, len(codes))
    for name, each in zip(OUTPUTS[1:], chances, strict=True):
        joined = graph("Concat", *(graph.columns(own, 1, 2) for own in each), axis=1)
        graph.output(name, joined, np.float64, len(codes))
    return graph.serialise(None)


def _add_scores(graph: Graph, predictor: Predictor) -> Value:
    return add_ensemble(graph, predictor.ensemble, add_encoding(graph, predictor.encoding))
