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
    from ._api.assessment import Assessment
    from ._api.check import Check
    from ._api.evaluate import evaluate
    from ._api.evaluation import Comparison, Evaluation
    from ._api.explanation import Explanation, Reason
    from ._api.fit import fit, fit_regressor
    from ._api.label_model import MultiLabelModel
    from ._api.load import load
    from ._api.metrics import confusion_matrix, gmean, stratified_folds
    from ._api.model import Model
    from ._api.network import Network
    from ._api.regression_assessment import RegressionAssessment
    from ._api.regression_evaluation import RegressionEvaluation
    from ._api.regression_model import RegressionModel
    from ._fitted.report import Report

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
    **dict.fromkeys(("Comparison", "Evaluation"), "_api.evaluation"),
    **dict.fromkeys(("confusion_matrix", "gmean", "stratified_folds"), "_api.metrics"),
    **dict.fromkeys(("fit", "fit_regressor"), "_api.fit"),
    **dict.fromkeys(("Explanation", "Reason"), "_api.explanation"),
    "Assessment": "_api.assessment",
    "Check": "_api.check",
    "Model": "_api.model",
    "MultiLabelModel": "_api.label_model",
    "Network": "_api.network",
    "RegressionAssessment": "_api.regression_assessment",
    "RegressionEvaluation": "_api.regression_evaluation",
    "RegressionModel": "_api.regression_model",
    "Report": "_fitted.report",
    "evaluate": "_api.evaluate",
    "load": "_api.load",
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
