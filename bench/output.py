"""Markdown tables and the results folder."""

import platform
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from fastelm._base.resources import usable_cores


def result_path(name: str) -> Path:
    folder = Path(__file__).parent / "results"
    folder.mkdir(exist_ok=True)
    return folder / name


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]] = ()) -> None:
    print(f"\n## {title}\n")
    print_row(*header)
    print_row(*["---"] * len(header))
    for row in rows:
        print_row(*row)


def describe_machine(*packages: str) -> str:
    """The processor, and the versions of Python, our dependencies and the named packages."""
    processor = platform.machine()
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].splitlines()[0]
    versions = ", ".join(
        f"{name} {_version(name)}" for name in ("numba", "numpy", "scipy", *packages)
    )
    return f"{processor}, {usable_cores()} cores; Python {platform.python_version()}, {versions}"


def print_machine(*packages: str) -> None:
    print(describe_machine(*packages))


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:  # installed under another name, as xgboost is by xgboost-cpu
        return import_module(package).__version__
