"""The flags of an operating point."""

import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from fastelm import Model, MultiLabelModel
from fastelm._api.inspection import positive_position
from fastelm._base.labels import show
from fastelm._base.parameters import RATES
from .columns import find_label
from .exits import UsageError
from .flags import flag


def aim(arguments: Namespace) -> dict[str, Any]:
    """The rate that was asked for, by its name, if any was."""
    return {name: share for name in RATES if (share := getattr(arguments, name)) is not None}


def check_positive(arguments: Namespace) -> None:
    if arguments.positive is not None and not aim(arguments):
        raise UsageError(
            "--positive needs --recall, --precision, --false-positive-rate or --flag-rate."
        )


def refuse_flags(arguments: Namespace, names: Sequence[str], subject: str) -> None:
    for name in names:
        value = getattr(arguments, name)
        if value is not None and value is not False:  # a rate may be 0
            raise UsageError(f"{flag(name)} has no meaning for {subject}.")


def positive_label(arguments: Namespace, classes: list[Any]) -> Any:
    text = arguments.positive
    return None if text is None else find_label(text, classes, "--positive")


def operating_point(
    arguments: Namespace, classes: list[Any], n_targets: int = 1
) -> dict[str, Any] | None:
    """The arguments of `at_operating_point`, or None. For regression, `classes` is empty."""
    if not classes:
        refuse_flags(arguments, (*RATES, "positive"), "regression")
    elif n_targets > 1:
        refuse_flags(arguments, ["positive"], "several labels")
        return aim(arguments) or None
    point = aim(arguments)
    return point | {"positive": positive_label(arguments, classes)} if point else None


def moved(model: Any, arguments: Namespace) -> Any:
    """The model at the operating point of the flags, or as it is if they give none."""
    if not isinstance(model, Model):
        classes = [0, 1] if isinstance(model, MultiLabelModel) else []
        point = operating_point(arguments, classes, len(classes))
        return model.at_operating_point(**point) if point else model
    point = operating_point(arguments, model.classes.tolist())
    if not point:
        return model
    result = model.at_operating_point(**point)
    warn_of_switch(model, result, arguments)
    return result


def warn_of_switch(before: Model, after: Model, arguments: Namespace) -> None:
    old, new = (show(own.classes[[positive_position(own, None)]]) for own in (before, after))
    if arguments.positive is None and old != new:
        message = f"The model flags class {old}, but this rate is for the rarest, {new}."
        warnings.warn(f"{message} Name the class with --positive.", stacklevel=1)
