"""An ensemble's networks may differ in width, activation and kind."""

from dataclasses import dataclass

import numpy as np
import pytest
import twins

from fastelm._fitted.layer import Layer
from fastelm._fitted.networks import BaseNetwork, DenseNetwork, Ensemble
from fastelm.kernels.activations import SIGMOID, SINE


@dataclass
class Linear(BaseNetwork):
    weights: np.ndarray
    n_nodes = 0

    def hidden(self, Z):
        return Z[:, :0]

    def outputs(self, Z):
        return Z @ self.weights

    def row_cost(self):
        return 2 * self.weights.size, self.weights.size

    def times(self, factor):
        return Linear(self.weights * factor)


@pytest.mark.parametrize("n_rows", [1, 500])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_mixed_networks_add_up_or_vote(n_rows, n_outputs):
    rng = np.random.default_rng(0)
    Z = np.c_[rng.normal(size=(n_rows, 4)), np.ones(n_rows)]
    networks, expected = [], []
    shapes = [(7, SIGMOID, 1), (300, SIGMOID, 1), (1, SIGMOID, 0), (9, SIGMOID, 0), (5, SINE, 0)]
    for nodes, activation, intercept in shapes:
        W, beta = rng.normal(size=(nodes, 5)), rng.normal(size=(n_outputs, nodes + intercept))
        H = (np.sin if activation is SINE else twins.sigmoid)(Z @ W.T)
        networks.append(DenseNetwork(Layer(W, activation, bool(intercept)), beta))
        expected.append(np.c_[H, np.ones((n_rows, intercept))] @ beta.T)
    networks.append(Linear(rng.normal(size=(5, n_outputs))))
    expected.append(Z @ networks[-1].weights)

    total, vote = (Ensemble(tuple(networks), n_outputs, vote).outputs(Z) for vote in (False, True))
    np.testing.assert_allclose(total, sum(expected), atol=1e-12)
    ballots = [twins.targets(twins.decide(own), max(2, n_outputs)) for own in expected]
    np.testing.assert_allclose(vote, np.mean(ballots, axis=0))
