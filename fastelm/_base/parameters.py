"""What each public parameter may be. The library and the command line both check by this."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from .errors import ParameterError, ParameterTypeError, named

MAX_FOLDS = 10_000
MOST_EFFORT = 10_000
METHOD_NAMES = ("auto", "boosted", "balanced", "stratified", "kfold", "elm")
TASKS = ("classification", "regression")
ACTIVATION_NAMES = ("sigmoid", "tanh", "relu", "sine", "rbf")
COMBINES = ("best", "mean", "vote", "weighted")
LOSSES = ("squared", "poisson", "gamma", "tweedie", "quantile")
SCALES = ("score", "log_odds")
COSTS = ("miss_cost", "alert_cost")
DTYPES = ("float64", "float32")
PRIORS = ("decision", "observed")
PERIODS = ("day", "week", "month", "quarter", "year")
RATES = ("recall", "precision", "false_positive_rate", "flag_rate")


def check_choice(subject: str, value: Any, choices: tuple[str, ...], also: str = "") -> str:
    """`subject`, here and below, is what the message is about, with its parameter `named`."""
    if not isinstance(value, str) or value not in choices:
        listed = " or ".join(map(repr, choices))
        raise ParameterError(f"{subject} must be {listed}{also}, not {value!r}.")
    return str(value)


def check_count(subject: str, value: Any, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ParameterTypeError(f"{subject} must be a whole number, not {value!r}.")
    if not lowest <= (count := int(value)) <= highest:
        raise ParameterError(f"{subject} must be from {lowest:,} to {highest:,}, not {count:,}.")
    return count


def _number(subject: str, value: Any, highest: float, zero: bool = True, advice: str = "") -> float:
    """A number from 0, or from just above it, to `highest`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ParameterTypeError(f"{subject} must be a number, not {value!r}.")
    if not 0 <= (number := float(value)) <= highest or not (zero or number):
        rule = f"{'at least' if zero else 'above'} 0 and at most {highest:g}"
        raise ParameterError(f"{subject} must be {rule}, not {number!r}.{advice}")
    return number


def _flag(subject: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ParameterTypeError(f"{subject} must be True or False, not {value!r}.")
    return bool(value)


def _jobs(subject: str, value: Any) -> int | None:
    if value is not None and (value := check_count(subject, value, -1024, 1024)) == 0:
        raise ParameterError(f"{subject} can't be 0: give a thread count, or -1 for every core.")
    return value


def _seed(subject: str, value: Any) -> int:
    """One whole number that repeats the run. NumPy's global state is never touched."""
    if value is None:
        return secrets.randbits(32)
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return int.from_bytes(value.bytes(4), "little")
    return check_count(subject, value, 0, 2**128)


def _alphas(subject: str, value: Any) -> tuple[float, ...]:
    values = value.tolist() if isinstance(value, np.ndarray) else value
    values = values if isinstance(values, list | tuple) else [values]
    check_count(f"The number of values in {subject}", len(values), 1, 100)
    return tuple(_number(subject, alpha, 1e12) for alpha in values)


def _effort(subject: str, value: Any) -> float | tuple[float, ...]:
    """One number, or one for each label."""
    values = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(values, list | tuple):
        return _number(subject, values, MOST_EFFORT, zero=False)
    return tuple(_number(subject, own, MOST_EFFORT, zero=False) for own in values)


def _class_weight(subject: str, value: Any) -> str | dict[Any, float]:
    if not isinstance(value, Mapping):
        return check_choice(subject, value, ("balanced",), " or a dict keyed by label")
    return {
        label: _number(f"{subject}[{label!r}]", weight, 1e30, zero=False)
        for label, weight in value.items()
    }


def _between(subject: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ParameterTypeError(f"{subject} must be a number, not {value!r}.")
    if not low < (number := float(value)) < high:
        raise ParameterError(f"{subject} must be above {low:g} and below {high:g}, not {number!r}.")
    return number


def _listed(subject: str, value: Any, example: str) -> list[Any]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise ParameterTypeError(f"{subject} must be such as {example}, not {value!r:.80}.")
    return list(value)


def _columns(subject: str, value: Any) -> list[Any]:
    return [value] if isinstance(value, str) else _listed(subject, value, "['notes']")


def _signs(subject: str, value: Any) -> dict[Any, int] | list[int] | None:
    """None if they are all 0."""
    by_column = dict(value.items()) if hasattr(value, "items") else None
    signs = _listed(subject, value if by_column is None else by_column.values(), "{'income': -1}")
    for sign in signs:
        if isinstance(sign, bool) or not isinstance(sign, Real) or sign not in (-1, 0, 1):
            raise ParameterError(f"Each sign in {subject} must be 1, -1 or 0, not {sign!r:.40}.")
    if not any(signs := list(map(int, signs))):
        return None
    return signs if by_column is None else dict(zip(by_column, signs, strict=True))


def _groups(subject: str, value: Any) -> list[list[Any]] | None:
    """None if there are none, as in LightGBM."""
    example = "[['age', 'income'], ['region']]"
    groups = [_listed(subject, own, example) for own in _listed(subject, value, example)]
    if not all(groups):
        raise ParameterError(f"{subject} has a group with no column.")
    return groups or None


def _cost(subject: str, value: Any) -> float | str:
    """A number, or a column's name."""
    if isinstance(value, bool) or not isinstance(value, str | Real):
        raise ParameterTypeError(
            f"{subject} must be a number or a column's name, not a {type(value).__name__}."
        )
    return value if isinstance(value, str) else _number(subject, value, 1e100, zero=False)


def _dtype(subject: str, value: Any) -> str:
    try:
        return check_choice(subject, np.dtype(value).name, DTYPES)
    except TypeError:
        return check_choice(subject, value, DTYPES)


def _operating_point(subject: str, value: Any) -> dict[str, Any] | None:
    """The arguments of `Model.at_operating_point`, without those that are None."""
    if value is None:
        return None
    goals, others = (*RATES, "costs", "miss_cost"), ("alert_cost", "confidence", "positive")
    if not isinstance(value, Mapping) or not set(value) <= {*goals, *others}:
        problem = f"must be a dict with one of the keys {', '.join(goals)}"
        problem += f", and perhaps {', '.join(others)}"
        raise ParameterError(f"{subject} {problem}, such as {{'recall': 0.9}}, not {value!r:.80}.")
    given = {name: own for name, own in value.items() if own is not None}
    if ("miss_cost" in given) != ("alert_cost" in given):
        raise ParameterError(f"Give both {named('miss_cost')} and {named('alert_cost')}.")
    if (n_goals := len(given.keys() - set(others))) != 1:
        raise ValueError(f"Give exactly one of {', '.join(goals)}; got {n_goals}.")
    if "confidence" in given and given.keys().isdisjoint(RATES):
        raise ParameterError(f"{named('confidence')} needs a goal for a rate, and costs set none.")
    return {name: check(name, own) if name in CHECKS else own for name, own in given.items()}


_fold_count = partial(check_count, lowest=2, highest=MAX_FOLDS)
# Each takes a subject and a value, and returns the value in its plain form.
CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "method": partial(check_choice, choices=METHOD_NAMES),
    "task": partial(check_choice, choices=TASKS),
    "activation": partial(check_choice, choices=ACTIVATION_NAMES),
    "combine": partial(check_choice, choices=COMBINES),
    "loss": partial(check_choice, choices=LOSSES),
    "scale": partial(check_choice, choices=SCALES),
    "tweedie_power": partial(_between, low=1, high=2),
    **dict.fromkeys(("quantile", "confidence"), partial(_between, low=0, high=1)),
    **dict.fromkeys(COSTS, _cost),
    "text": _columns,
    "monotone_constraints": _signs,
    "interaction_constraints": _groups,
    "prior": partial(check_choice, choices=PRIORS),
    "period": partial(check_choice, choices=PERIODS),
    **dict.fromkeys(("reasons", "top"), partial(check_count, lowest=1, highest=10**7)),
    "n_hidden": partial(check_count, lowest=1, highest=20_000),
    "n_networks": partial(check_count, lowest=1, highest=10_000),
    "n_repeats": partial(check_count, lowest=1, highest=10_000),
    "max_rows": partial(check_count, lowest=2, highest=10**9),
    "effort": _effort,
    "time_limit": partial(_number, highest=1e9, zero=False, advice=" Give it in seconds."),
    "max_bytes": partial(check_count, lowest=1, highest=2**63),
    "forgetting": partial(_number, highest=1, zero=False),
    "n_jobs": _jobs,
    "random_state": _seed,
    "alpha": _alphas,
    "class_weight": _class_weight,
    "dtype": _dtype,
    "operating_point": _operating_point,
    **dict.fromkeys(("progress", "updatable"), _flag),
    **dict.fromkeys(("cv", "outer_cv", "n_folds"), _fold_count),
    **dict.fromkeys(RATES, partial(_number, highest=1, advice=" Give a share from 0 to 1.")),
}


def check(name: str, value: Any) -> Any:
    return CHECKS[name](named(name), value)
