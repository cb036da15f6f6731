"""The `fastelm` command."""

import os
from collections.abc import Sequence

from . import commands
from .arguments import parse_arguments
from .exits import run_guarded


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    if argv is None:  # the process is ours
        # Arrow's own allocator reserves address space by the gigabyte, which a memory cap refuses.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        arguments = parse_arguments(argv)
    except SystemExit as stop:  # how argparse ends after --help or a usage error
        return int(stop.code or 0)
    return run_guarded(lambda: getattr(commands, arguments.command)(arguments))
