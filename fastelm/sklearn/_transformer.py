"""A scikit-learn transformer from rows to a random hidden layer's outputs."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastelm._api.features import draw_features
from ._estimator import ReadsTables


class ELMTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ReadsTables):
    """The outputs of `n_hidden` random nodes, as features for another model.

    X may have text columns, NaN or be sparse. The nodes are drawn as the method "balanced" draws
    its first network's, but y is never read, so the features can't leak it.

    Attributes:
        n_features_in_: The number of input columns.
        feature_names_in_: Their names, if X was a table whose names are all text.
    """

    __module__ = "fastelm.sklearn"

    def __init__(
        self,
        *,
        n_hidden: int = 256,
        activation: str = "sigmoid",
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_hidden, self.activation = n_hidden, activation
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how to encode and scale X, and draw the nodes."""
        self._model = draw_features(
            X, self.n_hidden, self.activation, self.random_state, self.n_jobs
        )
        self._n_features_out = self._model.report.n_hidden
        self._note_inputs(self._model, X)
        return self

    def transform(self, X: Any) -> Any:
        """The nodes' outputs, as (rows, `n_hidden`)."""
        check_is_fitted(self)
        return self._model.transform(X, n_jobs=self.n_jobs)
