"""The published algorithm on other ELM implementations, with fastelm's networks and folds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

import fastelm
from bench.suite.workloads import Task

Predict = Callable[[np.ndarray], np.ndarray]
# Given a network, scaled rows and ±1 targets, train, and return the function that scores rows.
Trainer = Callable[[fastelm.Network, np.ndarray, np.ndarray], Predict]


def with_hpelm(
    network: fastelm.Network, Z: np.ndarray, t: np.ndarray, batch: int = 1000
) -> Predict:
    import hpelm

    elm = hpelm.ELM(Z.shape[1], 1, batch=batch)
    # Its sigmoid is 1 / (1 + exp(+x)).
    elm.add_neurons(len(network.biases), "sigm", -network.weights, -network.biases)
    elm.train(Z, t[:, None])
    return lambda rows: elm.predict(rows)[:, 0]


def with_scikit_elm(network: fastelm.Network, Z: np.ndarray, t: np.ndarray) -> Predict:
    """It can't be given weights, so it draws its own of the same size."""
    from skelm import ELMRegressor

    elm = ELMRegressor(n_neurons=len(network.biases), ufunc="sigm", random_state=0)
    return elm.fit(Z, t).predict


@dataclass
class Experiment:
    """One run of the published algorithm: 11 networks, 10 folds."""

    train: Task
    test: Task
    nodes: int

    def __post_init__(self) -> None:
        X, y = self.train
        self.folds = fastelm.stratified_folds(y, 10, random_state=0)
        self.networks = self.ours(combine="mean").networks
        self.low, self.span = X.min(axis=0), np.maximum(np.ptp(X, axis=0), 1e-300)

    def ours(self, **options: Any) -> fastelm.Model:
        options.update(method="stratified", n_hidden=self.nodes, cv=self.folds, random_state=0)
        return fastelm.fit(*self.train, **options)

    def scale(self, X: np.ndarray) -> np.ndarray:
        return (2 * (X - self.low) - self.span) / self.span

    def _select(
        self, fold_outputs: Callable[[fastelm.Network], list[np.ndarray]]
    ) -> fastelm.Network:
        y = self.train[1]

        def score(network: fastelm.Network) -> float:
            scores = []
            for fold, outputs in enumerate(fold_outputs(network)):
                truth = y[self.folds == fold] == 1
                if truth.any() and not truth.all():
                    scores.append(
                        np.sqrt((outputs[truth] > 0).mean() * (outputs[~truth] <= 0).mean())
                    )
            return float(np.mean(scores))

        return max(self.networks, key=score)

    def peer(self, trainer: Trainer) -> Predict:
        Z, t = self.scale(self.train[0]), 2.0 * self.train[1] - 1
        sides = [(Z[self.folds != k], t[self.folds != k], Z[self.folds == k]) for k in range(10)]
        best = self._select(lambda net: [trainer(net, a, b)(valid) for a, b, valid in sides])
        predict = trainer(best, Z, t)
        return lambda X: predict(self.scale(X)) > 0

    def plain_numpy(self) -> Predict:
        """One projection for each network, and one pinv for each fold."""
        Z, t = self.scale(self.train[0]), 2.0 * self.train[1] - 1
        masks = [self.folds == fold for fold in range(10)]

        def fold_outputs(network: fastelm.Network) -> list[np.ndarray]:
            H = expit(Z @ network.weights + network.biases)
            return [H[valid] @ (np.linalg.pinv(H[~valid]) @ t[~valid]) for valid in masks]

        best = self._select(fold_outputs)
        beta = np.linalg.pinv(expit(Z @ best.weights + best.biases)) @ t
        return lambda X: expit(self.scale(X) @ best.weights + best.biases) @ beta > 0

    def gmean(self, predict: Predict) -> float:
        return 100 * fastelm.gmean(self.test[1], predict(self.test[0]))
