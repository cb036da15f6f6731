"""Check `fit`'s options, and fill in what the method presets."""

from typing import Any

from fastelm._base.errors import ParameterError, named
from fastelm._base.parameters import check
from fastelm._training.method import Options
from fastelm._training.train import METHODS

_PRESETTABLE = "n_hidden", "n_networks", "combine", "class_weight", "alpha"


def check_options(*, method: Any, cv: Any, **given: Any) -> Options:
    """Takes a value for each field of `Options`. `cv` is checked later, against the rows."""
    chosen = METHODS[check("method", method)]
    checked: dict[str, Any] = {}
    for name, value in given.items():
        value = chosen.presets.get(name) if value is None else value
        checked[name] = None if value is None and name in _PRESETTABLE else check(name, value)
    options = Options(method=chosen, cv=cv, **checked)
    if options.updatable and options.alpha and min(options.alpha) == 0:
        problem = f"pass an {named('alpha')} above 0, such as 1e-6"
        raise ParameterError(f"updatable=True needs a ridge solve: {problem}.")
    return options
