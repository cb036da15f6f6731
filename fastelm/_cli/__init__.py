"""The `fastelm` command."""

import os
from collections.abc import Sequence

from .exits import Exit, leaving_at_once_on_interrupt, run_guarded


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    if argv is None:  # the process is ours
        # Arrow's own allocator reserves address space by the gigabyte, which a memory cap refuses.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        return run_guarded(lambda: _run(argv))
    except SystemExit as stop:  # how argparse ends after --help or --version
        return int(stop.code or Exit.OK)


def _run(argv: Sequence[str] | None) -> None:
    with leaving_at_once_on_interrupt(argv is None):
        from . import commands
        from .arguments import parse_arguments

    arguments = parse_arguments(argv)
    getattr(commands, arguments.command)(arguments)
