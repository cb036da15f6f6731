"""Fast imbalanced classification with ensembles of extreme learning machines.

The names below, `fastelm.datasets`, `fastelm.plot` and `fastelm.sklearn` are public. The rest,
`fastelm.kernels` included, may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._api.evaluation import Comparison, Evaluation
from ._api.metrics import confusion_matrix, gmean, stratified_folds
from ._api.model import Model, load
from ._api.network import Network
from ._base.forking import no_fork
from ._fitted.report import Report

if TYPE_CHECKING:
    from ._api.evaluate import evaluate
    from ._api.fit import fit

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

# A pickle names its class by this, and so stays readable when private modules move.
for _class in (Comparison, Evaluation, Model, Network, Report):
    _class.__module__ = __name__


def __getattr__(name: str) -> Any:
    """Training and the adapters load on first use, so a process that only predicts skips them."""
    if name in ("datasets", "plot", "sklearn"):
        return import_module(f"fastelm.{name}")
    if name not in ("evaluate", "fit"):
        raise AttributeError(f"module 'fastelm' has no attribute {name!r}")
    with no_fork:
        return globals().setdefault(name, getattr(import_module(f"fastelm._api.{name}"), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
