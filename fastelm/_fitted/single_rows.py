"""A boosted network's weights, laid out to score one row. `kernels.single_rows` has the details."""

from functools import partial
from typing import Any

import numpy as np

from fastelm.kernels._vectors import PIECE
from fastelm.kernels.rules import Rules
from fastelm.kernels.single_rows import fold_row, open_row, route_row
from fastelm.kernels.stages import Stages

_NO_CODES, _NO_VALUES = np.empty(0, np.int32), np.empty(0, np.float32)
_NO_RULES = Rules(_NO_CODES, _NO_CODES, _NO_VALUES, _NO_VALUES[:, None], _NO_CODES, _NO_VALUES)


class RowScorer:
    """Gives one scaled row's outputs. It is safe to share between threads."""

    def __init__(self, links: np.ndarray, stages: Stages, rules: Rules | None) -> None:
        rules, (_, n_outputs, n_leaves) = rules or _NO_RULES, stages.leaves.shape
        of_stages, of_rules = _side_by_side(stages.biases), _side_by_side(rules.biases)
        # Room follows the gates for `route_row`'s work, and then for the scores.
        self._starts = np.pad(np.append(of_stages, of_rules), (0, 2 * n_leaves + n_outputs))
        self._where_scores = None, slice(-n_outputs, None)

        # Each gate is a sum of terms, and so are each output's links.
        outputs, linked = links.nonzero()
        n_gates, all_places = of_stages.size + of_rules.size, np.arange(len(self._starts))
        places = [
            all_places[first : first + laid.size].reshape(laid.shape).T[: len(own.biases)].ravel()
            for first, laid, own in ((0, of_stages, stages), (of_stages.size, of_rules, rules))
        ]
        counts = np.diff(stages.bounds), np.diff(rules.bounds), np.count_nonzero(links, axis=1)
        n_terms = np.concatenate(counts)
        sums = np.concatenate([*places, all_places[-n_outputs:]], dtype=np.int32).repeat(n_terms)
        columns = np.concatenate([stages.columns, rules.columns, linked], dtype=np.int32)
        weights = np.concatenate([stages.weights, rules.weights, links[outputs, linked]])
        # Every sum's first term, then every second one: few then wait for the one before.
        turns = np.arange(len(sums)) - (n_terms.cumsum() - n_terms).repeat(n_terms)
        order = np.lexsort((sums, turns))
        self._terms = sums[order], columns[order], weights[order], n_gates

        products = _side_by_side(rules.values), rules.biases.shape[1]
        if n_outputs == 1:
            self._add_nodes = partial(fold_row, _side_by_side(stages.leaves[:, 0]), *products)
        else:
            self._add_nodes = partial(route_row, stages.leaves, *products, rules.outputs)

    def outputs(self, Z: np.ndarray) -> np.ndarray:
        given: Any = Z.astype(np.float32, "C"), *self._terms, (values := self._starts.copy())
        open_row(*given)
        self._add_nodes(values)
        return values[self._where_scores].astype(np.float64)


def _side_by_side(array: np.ndarray) -> np.ndarray:
    """With its axis of stages or rules last, and padded to a multiple of `PIECE`."""
    laid = np.zeros((*array.shape[1:], len(array) + -len(array) % PIECE), np.float32)
    laid[..., : len(array)] = array.T
    return laid
