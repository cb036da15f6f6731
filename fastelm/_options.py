"""Check `fit`'s options, and fill in what each method presets."""

import math
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

MAX_NODES = 20_000
MAX_NETWORKS = 10_000
MAX_FOLDS = 10_000
MAX_CLASSES = 1_000
MAX_ALPHAS = 100
MAX_JOBS = 1_024
COMBINES = ("best", "mean", "vote", "weighted")


@dataclass(frozen=True)
class Preset:
    """A method. `balanced` switches on all that the default adds to the published algorithm."""

    balanced: bool
    stratified: bool
    n_folds: int
    combine: str
    n_hidden: int | None = None  # None: chosen from the data, as are the next two
    n_networks: int | None = None
    alphas: tuple[float, ...] | None = None


PRESETS = {
    "balanced": Preset(True, True, 5, "weighted"),
    "stratified": Preset(False, True, 10, "best", 50, 11, (0.0,)),
    "kfold": Preset(False, False, 10, "best", 50, 11, (0.0,)),
    "elm": Preset(False, True, 10, "best", 50, 1, (0.0,)),
}


@dataclass(frozen=True)
class Options:
    method: str
    n_hidden: int | None
    n_networks: int | None
    combine: str
    cv: Any
    class_weight: str | Mapping[Any, float] | None
    alphas: tuple[float, ...] | None
    seed: int
    dtype: str
    updatable: bool

    @property
    def preset(self) -> Preset:
        return PRESETS[self.method]


def check_options(
    *,
    method: Any,
    n_hidden: Any,
    n_networks: Any,
    combine: Any,
    cv: Any,
    class_weight: Any,
    alpha: Any,
    random_state: Any,
    dtype: Any,
    updatable: Any,
) -> Options:
    preset = PRESETS[check_choice("method", method, tuple(PRESETS))]
    alphas = preset.alphas if alpha is None else _check_alphas(alpha)
    if check_flag("updatable", updatable) and alphas is not None and min(alphas) == 0:
        raise ValueError("updatable=True needs a ridge solve: pass an alpha above 0, such as 1e-6.")
    if n_hidden is not None:
        n_hidden = check_count("n_hidden", n_hidden, 1, MAX_NODES)
    if n_networks is not None:
        n_networks = check_count("n_networks", n_networks, 1, MAX_NETWORKS)
    if class_weight is None:
        class_weight = "balanced" if preset.balanced else None
    elif not isinstance(class_weight, Mapping):
        check_choice("class_weight", class_weight, ("balanced",), " or a dict keyed by label")
    return Options(
        method=str(method),
        n_hidden=n_hidden or preset.n_hidden,
        n_networks=n_networks or preset.n_networks,
        combine=preset.combine if combine is None else check_choice("combine", combine, COMBINES),
        cv=cv,
        class_weight=class_weight,
        alphas=alphas,
        seed=check_seed(random_state),
        dtype=_check_dtype(dtype),
        updatable=bool(updatable),
    )


def check_choice(name: str, value: Any, choices: tuple[str, ...], also: str = "") -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}{also}, not {value!r}.")
    return str(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_count(name: str, value: Any, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not lowest <= int(value) <= highest:
        raise ValueError(f"{name} must be from {lowest:,} to {highest:,}, not {int(value):,}.")
    return int(value)


def check_number(name: str, value: Any, highest: float = math.inf, zero: bool = True) -> float:
    """A finite number from 0, or from just above it, to `highest`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    number = float(value)
    if not (math.isfinite(number) and 0 <= number <= highest and (zero or number > 0)):
        upper = "finite" if highest == math.inf else f"at most {highest:g}"
        raise ValueError(
            f"{name} must be {'at least' if zero else 'above'} 0 and {upper}, not {number!r}."
        )
    return number


def check_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and check_count("n_jobs", n_jobs, -MAX_JOBS, MAX_JOBS) == 0:
        raise ValueError("n_jobs can't be 0: give a thread count, -1 for every core, or None.")
    return None if n_jobs is None else int(n_jobs)


def check_seed(random_state: Any) -> int:
    """One whole number that repeats the run. NumPy's global state is never touched."""
    if random_state is None:
        return secrets.randbits(32)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(4), "little")
    return check_count("random_state", random_state, 0, 2**128)


def _check_alphas(alpha: Any) -> tuple[float, ...]:
    values = alpha.tolist() if isinstance(alpha, np.ndarray) else alpha
    values = values if isinstance(values, list | tuple) else [values]
    check_count("The number of values in alpha", len(values), 1, MAX_ALPHAS)
    return tuple(check_number("alpha", value, 1e12) for value in values)


def _check_dtype(dtype: Any) -> str:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = dtype
    return check_choice("dtype", name, ("float64", "float32"))
