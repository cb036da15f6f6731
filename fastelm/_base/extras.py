"""Import optional dependencies, naming the extra that installs a missing one."""

from importlib import import_module
from types import ModuleType

from .forking import no_fork


def missing_extra(what: str, extra: str) -> ImportError:
    return ImportError(
        f"{what} is not installed. It comes with fastelm's '{extra}' extra: "
        f'run `pip install ".[{extra}]"` in a clone of fastelm.'
    )


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        with no_fork:
            return import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(module.partition(".")[0], extra) from error
