"""The public view of one of a model's networks."""

from dataclasses import dataclass

import numpy as np

from fastelm._base.records import freeze
from fastelm._fitted.boosted import BoostedNetwork
from fastelm._fitted.ensemble import BaseNetwork, DenseNetwork


@dataclass(frozen=True, eq=False)
class Network:
    """One member: its output is H @ output_weights, where H holds its hidden nodes' outputs.

    For Z = model.scaled_inputs(X), H is activation(Z @ weights + biases), where "rbf" is exp(-x²).
    An intercept shows as a last node with no weights, whose output is always 1.

    A boosted network has `parents`, and the activation "ramp". Its node j gives
    clip(Z @ weights + biases, 0, 1)[:, j] times the output of the earlier node parents[j], or times
    1 where that is -1. Z @ links is added to the network's output.
    """

    __module__ = "fastelm"

    weights: np.ndarray
    biases: np.ndarray
    output_weights: np.ndarray
    share: float
    parents: np.ndarray | None = None
    links: np.ndarray | None = None
    activation: str = "sigmoid"

    def __post_init__(self) -> None:
        freeze(self)


def describe(network: BaseNetwork, share: float, scale: np.ndarray | None) -> Network:
    """A regressor's `scale` puts the outputs in the units of its targets."""

    def own(weights: np.ndarray) -> np.ndarray:
        return weights if scale is None else weights * scale

    if isinstance(network, BoostedNetwork):
        nodes, beta, parents = network.as_nodes()
        links = own(network.links[:, :-1].T / share)
        return Network(
            nodes[:, :-1].T, nodes[:, -1], own(beta / share), share, parents, links, "ramp"
        )
    assert isinstance(network, DenseNetwork)
    nodes, beta = network.layer.as_nodes().copy(), own(network.beta.T / np.float64(share))
    return Network(
        nodes[:, :-1].T, nodes[:, -1], beta, share, activation=network.layer.activation.name
    )
