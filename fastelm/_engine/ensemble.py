"""The fitted networks, and their combined output."""

from dataclasses import dataclass

import numpy as np

from fastelm._engine.project import projection_flops, scratch
from fastelm.kernels.projection import ensemble_outputs


def winners(scores: np.ndarray) -> np.ndarray:
    """Class codes from (rows, outputs). One output means two classes, and positive is class 1."""
    return (scores[:, 0] > 0).view(np.int8) if scores.shape[1] == 1 else scores.argmax(axis=1)


def as_votes(outputs: np.ndarray) -> np.ndarray:
    """+1 for the class that wins and -1 for the others, as the targets are coded."""
    codes = np.arange(outputs.shape[1]) if outputs.shape[1] > 1 else 1
    return np.where(winners(outputs)[:, None] == codes, 1.0, -1.0)


@dataclass(frozen=True)
class Ensemble:
    layers: np.ndarray  # (networks, nodes, width of Z)
    betas: np.ndarray  # (networks, outputs, nodes), each already multiplied by its share
    vote: bool

    @property
    def row_flops(self) -> float:
        return len(self.layers) * projection_flops(self.layers[0])

    def outputs(self, Z: np.ndarray) -> np.ndarray:
        if not self.vote:
            return _outputs(Z, self.layers, self.betas)
        members = zip(self.layers[:, None], self.betas[:, None], strict=True)
        return np.divide(
            sum(as_votes(_outputs(Z, *member)) for member in members), len(self.layers)
        )


def _outputs(Z: np.ndarray, layers: np.ndarray, betas: np.ndarray) -> np.ndarray:
    _, n_outputs, h = betas.shape
    outputs = np.zeros((len(Z), n_outputs))
    ensemble_outputs(
        Z, np.arange(len(Z)), layers, betas, *scratch(Z, len(Z), h + n_outputs), outputs
    )
    return outputs
