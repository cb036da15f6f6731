"""Export a model as one ONNX graph, which repeats each step of a prediction.

The encoding gives its own steps up to Z. The networks and the decision are added here.
"""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from fastelm._base import labels
from fastelm._base.onnx_graph import Graph, Value, check_text, refusal
from fastelm._fitted.fitted import Fitted, FittedModel
from fastelm._fitted.heads import ClassHead, TargetHead
from fastelm._fitted.networks import BaseNetwork, BoostedNetwork, DenseNetwork, Ensemble
from fastelm._fitted.predictor import Predictor, merged
from fastelm.kernels.rules import Rules
from fastelm.kernels.stages import Stages

_OUTPUTS = "label", "probabilities", "observed_probabilities"
_PREDICTION = "prediction"  # a regressor's one output
_LABEL_TYPES = {str: object, bool: np.bool_, int: np.int64, float: np.float64}
_OPERATORS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu", "sine": "Sin"}
# Stages that are run side by side. More would take more memory for each row, and fewer more calls.
_BATCHED_STAGES, _BATCHED_RULES = 40, 256


def export(model: FittedModel) -> bytes:
    if model.labels:
        return _export_labels(model.parts)
    (fitted,) = model.parts
    return (_export_classifier if isinstance(fitted.head, ClassHead) else _export_regressor)(fitted)


def _export_classifier(fitted: Fitted) -> bytes:
    graph, classes = Graph(reserved=_OUTPUTS), _exported_classes(fitted.head.classes)
    codes, *chances = _add_decision(graph, fitted.head, _add_scores(graph, fitted.predictor))
    graph.output(_OUTPUTS[0], graph("Gather", classes, codes), classes.dtype)
    for name, own in zip(_OUTPUTS[1:], chances, strict=True):
        graph.output(name, own, np.float64, len(classes))
    return graph.serialise(fitted.report.operating_point)


def _export_regressor(fitted: Fitted[TargetHead]) -> bytes:
    graph, (targets, units) = Graph([_PREDICTION]), (fitted.head.targets, fitted.head.units)
    # By `Sum`, as ONNX Runtime drops an `Add` of one value that is 0 as a float32.
    scaled = graph("Mul", _add_scores(graph, fitted.predictor), units.scale)
    values = graph("Sum", scaled, units.centre)
    if operator := fitted.head.link.onnx_inverse:
        values = graph(operator, values)
    if fitted.head.signs.any():
        lowest, highest = fitted.head.bounds
        values = graph("Min", graph("Max", values, lowest), highest)
    if targets.is_flat:
        graph.output(_PREDICTION, graph("Reshape", values, [-1]), np.float64)
    else:
        graph.output(_PREDICTION, values, np.float64, targets.width)
    return graph.serialise(None)


def _export_labels(parts: Sequence[Fitted]) -> bytes:
    """Each output has a column for each label."""
    graph, classes = Graph(reserved=_OUTPUTS), _exported_classes(parts[0].head.classes)
    predictors = merged([own.predictor for own in parts])
    scores = graph("Concat", *(_add_scores(graph, own) for own in predictors), axis=1)
    codes, *chances = zip(
        *(
            _add_decision(graph, own.head, graph.columns(scores, label, label + 1))
            for label, own in enumerate(parts)
        ),
        strict=True,
    )
    joined = graph("Concat", *(graph("Unsqueeze", own, [1]) for own in codes), axis=1)
    graph.output(_OUTPUTS[0], graph("Gather", classes, joined), classes.dtype, len(codes))
    for name, each in zip(_OUTPUTS[1:], chances, strict=True):
        joined = graph("Concat", *(graph.columns(own, 1, 2) for own in each), axis=1)
        graph.output(name, joined, np.float64, len(codes))
    return graph.serialise(None)


def _add_scores(graph: Graph, predictor: Predictor) -> Value:
    return _add_ensemble(graph, predictor.ensemble, predictor.encoding.to_onnx(graph))


def _exported_classes(classes: np.ndarray) -> np.ndarray:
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


def _add_decision(graph: Graph, head: ClassHead, scores: Value) -> tuple[Value, Value, Value]:
    """The predicted classes' codes, and the probabilities under each prior."""
    is_binary = len(head.classes) == 2
    decision_slope, observed_slope, intercepts = head.calibration
    observed = graph("Mul", _logits(graph, scores, is_binary), observed_slope)
    observed = graph("Softmax", graph("Add", observed, intercepts), axis=1)
    if head.costs is None:
        margins = graph("Sub", scores, head.offsets)
        logits = graph("Mul", _logits(graph, margins, is_binary), decision_slope)
    else:
        costs = graph("Add", graph("MatMul", observed, head.costs), np.finfo(float).tiny)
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


def _add_ensemble(graph: Graph, ensemble: Ensemble, Z: Value) -> Value:
    outputs = [_add_network(graph, network, Z) for network in ensemble.networks]
    if not ensemble.vote:
        return _total(graph, outputs)
    votes = [_add_vote(graph, own, ensemble.n_outputs) for own in outputs]
    return graph("Div", _total(graph, votes), float(len(votes)))


def _total(graph: Graph, values: list[Value]) -> Value:
    return reduce(lambda first, second: graph("Add", first, second), values)


def _add_vote(graph: Graph, outputs: Value, n_outputs: int) -> Value:
    if n_outputs == 1:
        return graph("Where", graph("Greater", outputs, 0.0), 1.0, -1.0)
    is_winner = graph("Equal", graph("ArgMax", outputs, axis=1), np.arange(n_outputs))
    return graph("Where", is_winner, 1.0, -1.0)


def _add_network(graph: Graph, network: BaseNetwork, Z: Value) -> Value:
    if isinstance(network, BoostedNetwork):
        return _add_boosted(graph, network, Z)
    assert isinstance(network, DenseNetwork)
    layer, beta = network.layer.astype("float64"), network.beta.astype(np.float64)
    inputs, n_nodes = graph("MatMul", Z, layer.weights.T), len(layer.weights)
    if layer.activation.name == "rbf":
        hidden = graph("Exp", graph("Neg", graph("Mul", inputs, inputs)))
    else:
        hidden = graph(_OPERATORS[layer.activation.name], inputs)
    return graph("Add", graph("MatMul", hidden, beta[:, :n_nodes].T), beta[:, n_nodes:].sum(axis=1))


def _add_boosted(graph: Graph, network: BoostedNetwork, Z: Value) -> Value:
    inputs = graph("Transpose", graph.cast(Z, np.float32))
    starts = range(0, len(network.stages.biases), _BATCHED_STAGES)
    parts = [_add_stages(graph, network.stages, start, inputs) for start in starts]
    if rules := network.rules:
        starts = range(0, len(rules.biases), _BATCHED_RULES)
        parts += [_add_rules(graph, rules, start, inputs, len(network.links)) for start in starts]
    of_stages = graph.cast(graph("Transpose", _total(graph, parts)), np.float64)
    return graph("Add", graph("MatMul", Z, network.links.T.astype(np.float64)), of_stages)


def _add_stages(graph: Graph, stages: Stages, start: int, inputs: Value) -> Value:
    """(outputs, rows) for one batch of stages. `inputs` is Z transposed."""
    leaves = stages.leaves[start : start + _BATCHED_STAGES]
    columns, weights = _dense_gates(stages, start, len(leaves))
    # Joining a level's kept shares to its passed ones lists the next level in this order.
    levels = [np.zeros(1, int)]
    while len(levels[-1]) <= stages.biases.shape[1]:
        levels.append(np.concatenate([2 * levels[-1] + 1, 2 * levels[-1] + 2]))
    gates = np.concatenate(levels[:-1])
    values = graph("MatMul", weights[:, gates], graph("Gather", inputs, columns))
    values = graph("Clip", values, np.float32(0), np.float32(1))
    reach = graph.constant(np.float32(1))
    for level in levels[:-1]:
        passed = graph("Mul", reach, graph.columns(values, len(level) - 1, 2 * len(level) - 1))
        reach = graph("Concat", graph("Sub", reach, passed), passed, axis=1)
    by_output = (
        leaves[:, :, levels[-1] - len(gates)].transpose(1, 0, 2).reshape(leaves.shape[1], -1)
    )
    return graph("MatMul", by_output, graph("Flatten", reach, axis=2))


def _add_rules(graph: Graph, rules: Rules, start: int, inputs: Value, n_outputs: int) -> Value:
    """As `_add_stages`."""
    outputs, values = (own[start : start + _BATCHED_RULES] for own in rules[-2:])
    columns, weights = _dense_gates(rules, start, len(values))
    gates = graph("MatMul", weights, graph("Gather", inputs, columns))
    gates = graph("Clip", gates, np.float32(0), np.float32(1))
    each = (graph.columns(gates, at, at + 1) for at in range(weights.shape[1]))
    products = graph("Flatten", reduce(partial(graph, "Mul"), each), axis=2)
    return graph("MatMul", (np.arange(n_outputs)[:, None] == outputs) * values, products)


def _dense_gates(stages: Stages | Rules, start: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each stage's terms: their columns of Z, and their weights as (stages, gates, terms).

    The bias comes first, on Z's column of ones, and the terms keep their order, so that they round
    as in the kernel. A sharp gate has huge weights, whose rounding shows in the probabilities.
    """
    n_gates = stages.biases.shape[1]
    bounds = stages.bounds[start * n_gates : (start + count) * n_gates + 1]
    terms, firsts = np.arange(bounds[0], bounds[-1]), bounds[::n_gates]
    own, gates = np.divmod(np.repeat(np.arange(count * n_gates), np.diff(bounds)), n_gates)
    places, width = 1 + terms - firsts[own], 1 + np.diff(firsts).max()
    columns, weights = (
        np.zeros((count, width), np.int32),
        np.zeros((count, n_gates, width), np.float32),
    )
    columns[:, 0], weights[..., 0] = -1, stages.biases[start : start + count]
    columns[own, places], weights[own, gates, places] = stages.columns[terms], stages.weights[terms]
    return columns, weights
