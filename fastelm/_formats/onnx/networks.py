"""From Z to the ensemble's scores."""

from functools import reduce

import numpy as np

from fastelm._fitted.boosted import BoostedNetwork
from fastelm._fitted.ensemble import BaseNetwork, DenseNetwork, Ensemble
from fastelm.kernels.stages import Stages
from .graph import Graph, Value

_OPERATORS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu", "sine": "Sin"}
# Stages that are run side by side. More would take more memory for each row, and fewer more calls.
_BATCHED_STAGES = 40


def add_ensemble(graph: Graph, ensemble: Ensemble, Z: Value) -> Value:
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


def _dense_gates(stages: Stages, start: int, count: int) -> tuple[np.ndarray, np.ndarray]:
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
