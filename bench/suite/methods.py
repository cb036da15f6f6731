"""The ways of calling `fastelm.fit` that a benchmark of the default can be switched between."""

import argparse
from typing import Any

import fastelm

DEFAULT = "fastelm"
# The default names no method, so that a benchmark measures what a user gets.
OURS: dict[str, dict[str, Any]] = {
    DEFAULT: {},
    "effort=10": {"effort": 10},
    "balanced": {"method": "balanced"},
    "boosted": {"method": "boosted"},
}


def fit_ours(name: str, X: Any, y: Any, seed: int = 0, **options: Any) -> fastelm.Model:
    return fastelm.fit(X, y, random_state=seed, **OURS[name], **options)


def add_method_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--method",
        choices=[name for name in OURS if name != DEFAULT],
        default=DEFAULT,
        help="measure this method or effort in place of fastelm's default",
    )
