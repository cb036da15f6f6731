"""Fast imbalanced classification, and regression, with ensembles of extreme learning machines.

The names below, `fastelm.datasets`, `fastelm.plot` and `fastelm.sklearn` are public. The rest,
`fastelm.kernels` included, may change in any release.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._base.errors import DriftWarning
from ._base.forking import no_fork

if TYPE_CHECKING:
    from ._api.check import Check
    from ._api.evaluate import evaluate
    from ._api.explanation import Explanation, Reason
    from ._api.fit import fit, fit_regressor
    from ._api.metrics import confusion_matrix, gmean, stratified_folds
    from ._api.model import Model, MultiLabelModel, Network, RegressionModel, load
    from ._fitted.fitted import Report
    from ._review.results import (
        Assessment,
        Comparison,
        Evaluation,
        RegressionAssessment,
        RegressionEvaluation,
    )

__version__ = "0.1.0"
__all__ = [
    "Assessment",
    "Check",
    "Comparison",
    "DriftWarning",
    "Evaluation",
    "Explanation",
    "Model",
    "MultiLabelModel",
    "Network",
    "Reason",
    "RegressionAssessment",
    "RegressionEvaluation",
    "RegressionModel",
    "Report",
    "confusion_matrix",
    "evaluate",
    "fit",
    "fit_regressor",
    "gmean",
    "load",
    "stratified_folds",
]

# Each public class gives "fastelm" as its module, so its pickles outlast a move of its home.
_HOMES = {
    name: home
    for home, names in {
        "_api.check": "Check",
        "_api.evaluate": "evaluate",
        "_api.explanation": "Explanation Reason",
        "_api.fit": "fit fit_regressor",
        "_api.metrics": "confusion_matrix gmean stratified_folds",
        "_api.model": "Model MultiLabelModel Network RegressionModel load",
        "_fitted.fitted": "Report",
        "_review.results": (
            "Assessment Comparison Evaluation RegressionAssessment RegressionEvaluation"
        ),
    }.items()
    for name in names.split()
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so a process that only predicts skips training."""
    if name in ("datasets", "plot", "sklearn"):
        with no_fork:
            return import_module(f"fastelm.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastelm' has no attribute {name!r}")
    with no_fork:
        return globals().setdefault(name, getattr(import_module(f"fastelm.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


# Numba and BLAS load now, before a host forks or sets thread limits. The command line puts that
# off until it is ready for Ctrl-C. While Python looks for `-m fastelm`, the program is "-m".
if os.path.basename("".join(sys.argv[:1])) not in ("fastelm", "fastelm.exe", "-m"):
    __getattr__("Model")
