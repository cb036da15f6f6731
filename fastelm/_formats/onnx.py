"""Export a model as one ONNX graph, which repeats each step of a prediction.

The encoding gives its own steps up to Z. The networks and the decision are added here.
"""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from fastelm._base import labels
from fastelm._base.onnx_graph import Graph, Value, check_text, refusal
from fastelm._columns.encoders import Encoder
from fastelm._fitted.fitted import Fitted, FittedModel
from fastelm._fitted.heads import FURTHEST_LOGIT, ClassHead, TargetHead
from fastelm._fitted.money import LARGEST_COST, SUREST
from fastelm._fitted.networks import BaseNetwork, BoostedNetwork, DenseNetwork, Ensemble
from fastelm._fitted.predictor import Predictor, merged
from fastelm.kernels.rules import Rules
from fastelm.kernels.stages import Stages

_OUTPUTS = "label", "probabilities", "observed_probabilities"
_PREDICTION, _ENDS = "prediction", ["lower", "upper"]  # a regressor's outputs
_EXPOSURE = "exposure"
_LABEL_TYPES = {str: object, bool: np.bool_, int: np.int64, float: np.float64}
_OPERATORS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu", "sine": "Sin"}
# Stages that are run side by side. More would take more memory for each row, and fewer more calls.
_BATCHED_STAGES, _BATCHED_RULES = 40, 256


def export(model: FittedModel, confidence: float | None) -> bytes:
    """With a `confidence`, a regressor's graph gives its intervals too."""
    if model.labels:
        return _export_labels(model.parts)
    (fitted,) = model.parts
    if isinstance(fitted.head, ClassHead):
        return _export_classifier(fitted)
    return _export_regressor(fitted, confidence)


def _export_classifier(fitted: Fitted[ClassHead]) -> bytes:
    graph, classes = Graph(reserved=_OUTPUTS), _exported_classes(fitted.head.classes)
    encoder = fitted.predictor.encoding.encoder.base
    graph.extra_inputs = fitted.head.cost_columns if encoder.names else []
    scores, thresholds = _add_scores(graph, fitted.predictor), None
    if fitted.head.cost_columns:
        thresholds = _add_thresholds(graph, fitted.head, encoder)
    codes, *chances = _add_decision(graph, fitted.head, scores, thresholds)
    graph.output(_OUTPUTS[0], graph("Gather", classes, codes), classes.dtype)
    for name, own in zip(_OUTPUTS[1:], chances, strict=True):
        graph.output(name, own, np.float64, len(classes))
    return graph.serialise(fitted.report.operating_point)


def _export_regressor(fitted: Fitted[TargetHead], confidence: float | None) -> bytes:
    head, graph = fitted.head, Graph([_PREDICTION, *_ENDS * bool(confidence)])
    graph.extra_inputs = [_EXPOSURE] * head.has_exposure
    if head.has_exposure and _EXPOSURE in (fitted.predictor.encoding.encoder.names or ()):
        raise refusal(
            f"Column {_EXPOSURE!r}", "its name is that of the graph's input for the exposure"
        )
    Z = fitted.predictor.encoding.to_onnx(graph)
    scores = _add_ensemble(graph, fitted.predictor.ensemble, Z)
    # By `Sum`, as ONNX Runtime drops an `Add` of one value that is 0 as a float32.
    values = graph("Sum", graph("Mul", scores, head.units.scale), head.units.centre)
    if operator := head.loss.link.onnx_inverse:
        values = graph(operator, values)
    if head.ceiling is not None:
        values = graph("Min", values, head.ceiling)

    def bounded(own: Value) -> Value:
        return graph("Min", graph("Max", own, head.bounds[0]), head.bounds[1])

    size = _EXPOSURE if head.has_exposure else graph.constant(1.0)
    outputs = {_PREDICTION: (values := graph("Mul", bounded(values), size))}
    if confidence:
        spread = head.checked_spread()
        logs = _add_network(graph, spread.network, graph("Concat", scores, Z, axis=1))
        logs = graph("Add", logs, graph("Mul", scores, head.loss.spread_slope))
        spreads = graph("Mul", graph("Exp", logs), graph("Sqrt", size))
        for name, reach, is_inner in zip(
            _ENDS, spread.reach(confidence), head.ends_at_zero, strict=True
        ):
            end = bounded(graph("Add", values, graph("Mul", spreads, reach.astype(np.float64))))
            is_near = graph(
                "And", is_inner, graph("Less", graph("Abs", end), graph("Mul", spreads, 0.5))
            )
            outputs[name] = graph("Where", is_near, 0.0, end)
    for name, own in outputs.items():
        if head.targets.is_flat:
            graph.output(name, graph("Reshape", own, [-1]), np.float64)
        else:
            graph.output(name, own, np.float64, head.targets.width)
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


def _add_thresholds(graph: Graph, head: ClassHead, encoder: Encoder) -> Value:
    """As `ClassHead.thresholds`. A row with a missing cost gets no alert."""
    assert head.money and head.goal

    def read(cost: float | str) -> Value:
        return encoder.onnx_amounts(graph, cost) if isinstance(cost, str) else graph.constant(cost)

    (miss, alert), (_, slope, intercepts, is_linear) = map(read, head.money), head.calibration
    chance = graph("Div", alert, graph("Max", miss, 1 / LARGEST_COST))
    is_known = graph("And", graph("Greater", miss, 0.0), graph("Not", graph("IsNaN", alert)))
    chance = graph("Min", graph("Max", graph("Where", is_known, chance, 1.0), SUREST), 1 - SUREST)
    odds = graph("Div", chance, graph("Sub", 1.0, chance))
    logit = graph("Mul", graph("Log", odds), (1 if head.goal.code else -1) / slope)
    logit = graph("Sum", logit, -np.diff(intercepts) / slope)
    logit = graph("Min", graph("Max", logit, -FURTHEST_LOGIT), FURTHEST_LOGIT)
    if is_linear:
        return logit
    return graph("Mul", graph("Sub", graph("Exp", logit), graph("Exp", graph("Neg", logit))), 0.5)


def _add_decision(
    graph: Graph, head: ClassHead, scores: Value, thresholds: Value | None = None
) -> tuple[Value, Value, Value]:
    """The predicted classes' codes, and the probabilities under each prior."""
    is_binary = len(head.classes) == 2
    decision_slope, observed_slope, intercepts, _ = head.calibration
    observed = graph("Mul", _logits(graph, scores, head), observed_slope)
    observed = graph("Softmax", graph("Add", observed, intercepts), axis=1)
    if head.costs is None:
        margins = graph("Sub", scores, thresholds or head.offsets)
        logits = graph("Mul", _logits(graph, margins, head), decision_slope)
    else:
        costs = graph("Add", graph("MatMul", observed, head.costs), np.finfo(float).tiny)
        margins = logits = graph("Neg", graph("Log", costs))
    if is_binary:
        codes = graph("Reshape", graph.cast(graph("Greater", margins, 0.0), np.int64), [-1])
    else:
        codes = graph("ArgMax", margins, axis=1, keepdims=0)
    return codes, graph("Softmax", logits, axis=1), observed


def _logits(graph: Graph, scores: Value, head: ClassHead) -> Value:
    """ONNX Runtime has no `Asinh` for doubles."""
    if not head.calibration.is_linear:
        size = graph("Min", graph("Abs", scores), 1e150)
        root = graph("Sqrt", graph("Add", graph("Mul", size, size), 1.0))
        scores = graph("Mul", graph("Sign", scores), graph("Log", graph("Add", size, root)))
    return graph("Mul", scores, [0.0, 1.0]) if len(head.classes) == 2 else scores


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
