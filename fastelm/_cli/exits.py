"""Turn each way that a command can end into a message and an exit code."""

import gzip
import os
import signal
import sys
import threading
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import Any

from .flags import with_flags


class Exit(IntEnum):
    OK = 0
    USAGE = 2
    BAD_INPUT = 3
    FILE_SYSTEM = 4
    MISSING_EXTRA = 5
    OUT_OF_MEMORY = 6
    INTERRUPTED = 130  # the last three are what a shell reports for SIGINT, SIGPIPE and SIGTERM
    BROKEN_PIPE = 141
    TERMINATED = 143


class UsageError(Exception):
    """Flags that are wrong whatever the files hold."""


class _Terminated(BaseException):
    pass


def run_guarded(command: Callable[[], None]) -> int:
    """Any other exception is our own fault, and keeps its traceback and Python's exit code 1."""
    try:
        with _plain_warnings(), _unwinding_on_sigterm():
            command()
            sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()
        return Exit.BROKEN_PIPE
    except KeyboardInterrupt:
        return _fail(Exit.INTERRUPTED, "interrupted")
    except _Terminated:
        return _fail(Exit.TERMINATED, "terminated")
    except UsageError as error:
        return _fail(Exit.USAGE, error)
    except MemoryError as error:
        return _fail(Exit.OUT_OF_MEMORY, f"out of memory. {error}")
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        return _fail(Exit.BAD_INPUT, f"the input is damaged: {error}")
    except OSError as error:
        reason = error.strerror or error
        return _fail(Exit.FILE_SYSTEM, f"{error.filename}: {reason}" if error.filename else reason)
    except ImportError as error:
        return _fail(Exit.MISSING_EXTRA, error)
    except UnicodeError as error:
        return _fail(Exit.BAD_INPUT, f"{error}. Give the file's encoding with --encoding.")
    except (ValueError, TypeError) as error:
        return _fail(Exit.BAD_INPUT, error)
    return Exit.OK


def _fail(code: Exit, reason: object) -> Exit:
    _say("error", reason)
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()
    return code


def _say(level: str, message: object) -> None:
    with suppress(OSError):
        print(f"fastelm: {level}: {with_flags(message)}", file=sys.stderr)


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


@contextmanager
def _plain_warnings() -> Iterator[None]:
    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        _say("warning", message)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Let a scheduler's SIGTERM remove a half-written temporary file, as Ctrl-C does."""

    def unwind(*_: Any) -> None:
        raise _Terminated

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
