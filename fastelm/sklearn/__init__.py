"""scikit-learn estimators: a classifier, a regressor, and a transformer to hidden nodes."""

from fastelm._base.errors import missing_extra

try:
    from sklearn.base import BaseEstimator  # noqa: F401
    from sklearn.utils import Tags  # noqa: F401  (new in 1.6)
except ImportError as error:
    raise missing_extra("scikit-learn 1.6 or later", "sklearn") from error

from ._estimators import ELMTransformer, EnsembleELMClassifier, EnsembleELMRegressor

__all__ = ["ELMTransformer", "EnsembleELMClassifier", "EnsembleELMRegressor"]
