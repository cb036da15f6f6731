"""The classifiers that fastelm is compared with. Each has its defaults, plus class weights."""

from collections.abc import Callable
from typing import Any

from imblearn.ensemble import BalancedRandomForestClassifier, EasyEnsembleClassifier
from imblearn.metrics import geometric_mean_score
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, StratifiedKFold, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

_GMEAN = make_scorer(geometric_mean_score)
_INNER = StratifiedKFold(3, shuffle=True, random_state=0)


def lightgbm(seed: int = 0, n_jobs: int = 1) -> Any:
    return LGBMClassifier(class_weight="balanced", random_state=seed, n_jobs=n_jobs, verbose=-1)


def forest(seed: int = 0, n_jobs: int = 1) -> Any:
    return BalancedRandomForestClassifier(random_state=seed, n_jobs=n_jobs)


def _svc() -> Any:
    return make_pipeline(StandardScaler(), SVC(class_weight="balanced"))


def _tuned_svc(seed: int) -> Any:
    grid = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.01, "scale", 1]}
    return GridSearchCV(_svc(), grid, scoring=_GMEAN, cv=_INNER)


def _logistic(seed: int) -> Any:
    return make_pipeline(
        StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=1000)
    )


def _self_paced(seed: int) -> Any:
    from imbens.ensemble import SelfPacedEnsembleClassifier

    return SelfPacedEnsembleClassifier(random_state=seed)


def _thresholded(peer: Any) -> Any:
    return TunedThresholdClassifierCV(peer, scoring=_GMEAN, cv=_INNER)


Factory = Callable[[int], Any]
ANY_CLASSES: dict[str, Factory] = {
    "BalancedRandomForest": forest,
    "EasyEnsemble": lambda seed: EasyEnsembleClassifier(random_state=seed),
    "SelfPacedEnsemble": _self_paced,
    "TunedSVC": _tuned_svc,
    "LogisticRegression": _logistic,
    "LightGBM": lightgbm,
}
TWO_CLASSES: dict[str, Factory] = {
    "ThresholdSVC": lambda seed: _thresholded(_svc()),
    "ThresholdLightGBM": lambda seed: _thresholded(lightgbm(seed)),
}
PEERS = ANY_CLASSES | TWO_CLASSES
