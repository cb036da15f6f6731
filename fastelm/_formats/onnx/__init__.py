"""Export a model as one ONNX graph, which repeats each step of a prediction."""

from fastelm._fitted.fitted import Fitted
from .decision import OUTPUTS, add_decision
from .encoding import add_encoding
from .graph import Graph
from .networks import add_ensemble


def export(fitted: Fitted) -> bytes:
    graph = Graph(reserved=OUTPUTS)
    Z = add_encoding(graph, fitted.predictor.encoding)
    add_decision(graph, fitted.decision, add_ensemble(graph, fitted.predictor.ensemble, Z))
    return graph.serialise(fitted.report.operating_point)
