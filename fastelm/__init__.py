"""Fast imbalanced classification with ensembles of extreme learning machines.

The names below, `fastelm.datasets`, `fastelm.plot` and `fastelm.sklearn` are public. The rest,
`fastelm.kernels` included, may change in any release.
"""

from importlib import import_module
from types import ModuleType

from fastelm._evaluate import evaluate
from fastelm._evaluation import Comparison, Evaluation
from fastelm._fit import fit
from fastelm._metrics import confusion_matrix, gmean, stratified_folds
from fastelm._model import Model, Network, load
from fastelm._report import Report

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "Evaluation",
    "Model",
    "Network",
    "Report",
    "confusion_matrix",
    "evaluate",
    "fit",
    "gmean",
    "load",
    "stratified_folds",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("datasets", "plot", "sklearn"):
        return import_module(f"fastelm.{name}")
    raise AttributeError(f"module 'fastelm' has no attribute {name!r}")
