"""The flag that stands for each of the library's parameters."""

from fastelm._base.errors import NamesParameters

_RENAMED = {
    "n_hidden": "nodes",
    "n_networks": "networks",
    "n_jobs": "jobs",
    "n_repeats": "repeats",
    "random_state": "seed",
    "sample_weight": "weight",
    "groups": "group",
    "y": "target",
}


def flag(parameter: str) -> str:
    return "--" + _RENAMED.get(parameter, parameter).replace("_", "-")


def with_flags(message: object) -> str:
    """An error's text in the terms that the user typed."""
    return message.reworded(flag) if isinstance(message, NamesParameters) else str(message)
