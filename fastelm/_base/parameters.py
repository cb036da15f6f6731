"""What each public parameter may be. The library and the command line both check by this."""

import secrets
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from .errors import Parameter, ParameterError, ParameterTypeError

MAX_FOLDS = 10_000
MAX_ALPHAS = 100
METHOD_NAMES = ("balanced", "stratified", "kfold", "elm")
COMBINES = ("best", "mean", "vote", "weighted")
DTYPES = ("float64", "float32")
RATES = ("recall", "precision", "false_positive_rate", "flag_rate")

# What a message is about: a parameter's name, or phrases that hold a `Parameter`.
Subject = str | tuple[str, ...]


def _must_be(
    kind: type[Exception], subject: Subject, rule: str, value: Any, advice: str = ""
) -> Exception:
    phrases = [Parameter(subject)] if isinstance(subject, str) else subject
    return kind(*phrases, f" must be {rule}, not {value!r}.{advice}")


def check_choice(name: str, value: Any, choices: tuple[str, ...], also: str = "") -> str:
    if not isinstance(value, str) or value not in choices:
        raise _must_be(ParameterError, name, " or ".join(map(repr, choices)) + also, value)
    return str(value)


def check_count(subject: Subject, value: Any, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise _must_be(ParameterTypeError, subject, "a whole number", value)
    if not lowest <= int(value) <= highest:
        raise _must_be(ParameterError, subject, f"from {lowest:,} to {highest:,}", int(value))
    return int(value)


def _number(
    subject: Subject, value: Any, highest: float, zero: bool = True, advice: str = ""
) -> float:
    """A number from 0, or from just above it, to `highest`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise _must_be(ParameterTypeError, subject, "a number", value)
    number = float(value)
    if not 0 <= number <= highest or not (zero or number):
        rule = f"{'at least' if zero else 'above'} 0 and at most {highest:g}"
        raise _must_be(ParameterError, subject, rule, number, advice)
    return number


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _must_be(ParameterTypeError, name, "True or False", value)
    return bool(value)


def _jobs(name: str, value: Any) -> int | None:
    if value is not None and (value := check_count(name, value, -1024, 1024)) == 0:
        raise ParameterError(
            Parameter(name), " can't be 0: give a thread count, or -1 for every core."
        )
    return value


def _seed(name: str, value: Any) -> int:
    """One whole number that repeats the run. NumPy's global state is never touched."""
    if value is None:
        return secrets.randbits(32)
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return int.from_bytes(value.bytes(4), "little")
    return check_count(name, value, 0, 2**128)


def _alphas(name: str, value: Any) -> tuple[float, ...]:
    values = value.tolist() if isinstance(value, np.ndarray) else value
    values = values if isinstance(values, list | tuple) else [values]
    check_count(("The number of values in ", Parameter(name)), len(values), 1, MAX_ALPHAS)
    return tuple(_number(name, alpha, 1e12) for alpha in values)


def _class_weight(name: str, value: Any) -> str | dict[Any, float]:
    if not isinstance(value, Mapping):
        return check_choice(name, value, ("balanced",), " or a dict keyed by label")
    return {
        label: _number((Parameter(name), f"[{label!r}]"), weight, 1e30, zero=False)
        for label, weight in value.items()
    }


def _dtype(name: str, value: Any) -> str:
    try:
        return check_choice(name, np.dtype(value).name, DTYPES)
    except TypeError:
        return check_choice(name, value, DTYPES)


# Each takes the name and a value, and returns the value in its plain form.
CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "method": partial(check_choice, choices=METHOD_NAMES),
    "combine": partial(check_choice, choices=COMBINES),
    "prior": partial(check_choice, choices=("decision", "observed")),
    "n_hidden": partial(check_count, lowest=1, highest=20_000),
    "n_networks": partial(check_count, lowest=1, highest=10_000),
    "n_repeats": partial(check_count, lowest=1, highest=10_000),
    "max_bytes": partial(check_count, lowest=1, highest=2**63),
    "forgetting": partial(_number, highest=1, zero=False),
    "n_jobs": _jobs,
    "random_state": _seed,
    "alpha": _alphas,
    "class_weight": _class_weight,
    "dtype": _dtype,
    **dict.fromkeys(("progress", "updatable"), _flag),
    **dict.fromkeys(
        ("cv", "outer_cv", "n_folds"), partial(check_count, lowest=2, highest=MAX_FOLDS)
    ),
    **dict.fromkeys(RATES, partial(_number, highest=1, advice=" Give a share from 0 to 1.")),
}


def check(name: str, value: Any) -> Any:
    return CHECKS[name](name, value)
